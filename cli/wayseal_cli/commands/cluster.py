"""`wayseal cluster`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, table
from wayseal_cli.parameters import ClusterDir

if TYPE_CHECKING:
    from wayseal_lab.cluster import Cluster
    from wayseal_protocol.api import ChainStatus

app = group("Run a cluster of nodes on this machine.")

NodeName = Annotated[str, typer.Argument(metavar="NAME", help="A node, such as node-1.")]


def open_cluster(path: Path) -> "Cluster":
    from wayseal_lab.cluster import Cluster

    return Cluster(path)


def chain_data(status: "ChainStatus | None", silence: str) -> dict[str, object]:
    if status is None:
        return {"role": silence, "height": None, "root": None}
    return {
        "role": status.role,
        "height": status.height,
        "root": status.root.hex(),
        "term": status.term,
        "missing_payloads": status.missing_payloads,
        "pending_erasures": status.pending_erasures,
        "repairing": status.repairing,
    }


async def _status(cluster: "Cluster") -> Result:
    from wayseal_lab.chaos.faults import Present

    faults = Present.read(cluster.path).faults
    statuses, trust = await cluster.status(), cluster.trust()
    nodes, rows = [], []
    for node in statuses:
        entry, silence = trust.charter.node(node.name), "unreachable" if node.pid else "stopped"
        chains = {chain: chain_data(node.chains.get(chain), silence) for chain in (entry.seats if entry else ())}
        address = entry.address if entry else None
        nodes.append({"name": node.name, "pid": node.pid, "dir": node.dir, "address": address, "chains": chains})
        for chain, each in chains.items():
            height, root = "-" if each["height"] is None else each["height"], str(each["root"] or "-")[:16]
            rows.append((node.name, node.pid or "-", address, chain, each["role"], height, root))
    tolerance = {
        chain: {"crashes": eras[-1].crashes_tolerated, "liars": eras[-1].liars_tolerated}
        for chain, eras in trust.eras.items()
    }
    lines = table(rows, ("NODE", "PID", "ADDRESS", "CHAIN", "ROLE", "HEIGHT", "ROOT"))
    lines += [
        f"The {chain} chain tolerates {t['crashes']} crashed and {t['liars']} lying nodes."
        for chain, t in tolerance.items()
    ]
    lines += [f"Injected fault: {fault}" for fault in faults]
    lines.append(f"Profiles are in {cluster.path / 'profiles'}")
    return Result({"nodes": nodes, "tolerates": tolerance, "genesis": cluster.genesis_file, "faults": faults}, lines)


@command(app)
async def up(
    dir: ClusterDir,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", help="How many nodes a new cluster has. Default: 4.")
    ] = None,
    vehicles: Annotated[int | None, typer.Option(metavar="N", help="How many vehicles to enrol. Default: 2.")] = None,
) -> Result:
    """Start a cluster on free loopback ports, or start again the one in DIR. Returns when it is ready."""
    from wayseal_lab.cluster import Cluster

    return await _status(await Cluster.up(dir, nodes, vehicles))


@command(app)
async def status(dir: ClusterDir) -> Result:
    """Show each node's role, height and root."""
    return await _status(open_cluster(dir))


@command(app)
async def start(dir: ClusterDir, name: NodeName) -> Result:
    """Start one node."""
    cluster = open_cluster(dir)
    await cluster.start(name)
    return Result({"name": name, "pid": cluster.node(name).pid}, [f"{name} is running"])


@command(app)
async def stop(
    dir: ClusterDir,
    name: NodeName,
    kill: Annotated[bool, typer.Option("--kill", help="Send SIGKILL, as a crash.")] = False,
) -> Result:
    """Stop one node."""
    await open_cluster(dir).node(name).stop(kill=kill)
    return Result({"name": name, "pid": None}, [f"{name} is stopped"])


@command(app)
async def down(dir: ClusterDir) -> Result:
    """Stop every node. The data stays in DIR, and `up` starts the cluster again."""
    cluster = open_cluster(dir)
    await cluster.down()
    return Result({"stopped": [node.name for node in cluster.nodes]}, [f"Stopped. The data stays in {cluster.path}"])


@command(app)
async def add(
    dir: ClusterDir, archive: Annotated[bool, typer.Option("--archive", help="Never vote.")] = False
) -> Result:
    """Add a node, with every organisation's approval. Returns once it has caught up."""
    from wayseal_lab.membership import admit, new_node

    cluster = open_cluster(dir)
    await cluster.ready()
    await admit(cluster, new_node(cluster, {"key": not archive, "notary": not archive}))
    return await _status(cluster)


@command(app)
async def remove(dir: ClusterDir, name: NodeName) -> Result:
    """Vote a node out and stop it. Its folder moves to DIR/retired."""
    from wayseal_lab.membership import retire

    cluster = open_cluster(dir)
    await retire(cluster, name)
    return await _status(cluster)
