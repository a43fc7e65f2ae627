"""Changing a local cluster's nodes. The lab holds every admin's key, so it casts all the votes itself."""

from collections.abc import Iterable, Mapping

from wayseal.profile import save_trust
from wayseal_lab import founding
from wayseal_lab.cluster import Cluster, NodeStatus
from wayseal_lab.founding import ORGANISATIONS
from wayseal_node.enlist import add_keys, entry_of
from wayseal_protocol.amendment import Entry
from wayseal_protocol.charter import Node
from wayseal_protocol.wire import CHAINS, Chain


async def amend(
    cluster: Cluster,
    add: Iterable[Entry] = (),
    remove_nodes: Iterable[str] = (),
    limits: Mapping[str, int] | None = None,
) -> None:
    first, *others = ORGANISATIONS
    async with cluster.connect(f"{first}-admin") as admin:
        proposal = await admin.governance.propose(add, remove_nodes=remove_nodes, limits=limits)
        trust = admin.ledger.trust
    while not proposal.passed:
        async with cluster.connect(f"{others.pop(0)}-admin") as admin:
            proposal = await admin.governance.approve(proposal.id)
            trust = admin.ledger.trust
    # Members learn of a change from any node that they know. Here all of those may be gone before they next connect.
    for folder in (cluster.path / "profiles").iterdir():
        save_trust(folder, trust)


def new_node(cluster: Cluster, voting: Mapping[Chain, bool] | None = None) -> Node:
    """A folder and keys for a node that is not yet in the charter."""
    number = 1 + sum(len(list((cluster.path / place).glob("node-*"))) for place in ("nodes", "retired"))
    trust, (address,) = cluster.trust(), founding.free_addresses(1)
    peers = {node.name: node.address for node in trust.charter.nodes}
    file = founding.new_node(cluster.path, number, address, voting or dict.fromkeys(CHAINS, True), trust.genesis, peers)
    return entry_of(file.parent)


async def admit(cluster: Cluster, entry: Node) -> None:
    """Vote a node in and start it. Returns once it has caught up and has the votes that its seats give it."""
    await amend(cluster, [entry])
    await cluster.start(entry.name)

    def has_joined(statuses: list[NodeStatus]) -> bool:
        chains = next(status.chains for status in statuses if status.name == entry.name)
        return all(
            chain in chains and chains[chain].leader and (chains[chain].role != "learner") == seat.voting
            for chain, seat in entry.seats.items()
        )

    await cluster.until(has_joined, f"{entry.name} to catch up")


async def retire(cluster: Cluster, name: str) -> None:
    """Vote a node out, stop it and set its folder aside."""
    await amend(cluster, remove_nodes=[cluster.node(name).name])
    await set_aside(cluster, name)


async def set_aside(cluster: Cluster, name: str) -> None:
    node = cluster.node(name)
    await node.stop()
    (cluster.path / "retired").mkdir(exist_ok=True)
    node.folder.rename(cluster.path / "retired" / name)


async def rotate_keys(cluster: Cluster, name: str) -> None:
    folder = cluster.node(name).folder
    add_keys(folder, None)
    await amend(cluster, [entry_of(folder)])
