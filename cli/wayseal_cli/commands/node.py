"""`wayseal node`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.audit import audit_result
from wayseal_cli.commands.governance import entry_line
from wayseal_cli.invocation import PassphraseOption, command, group, interruptible, new_passphrase, with_passphrase
from wayseal_cli.output import Result, progress_bar, table
from wayseal_cli.parameters import ChainName, GenesisToJoin, NodeDir

if TYPE_CHECKING:
    from wayseal_protocol.wire import Chain

app = group("Set up, run and look after one node.")


@command(app)
def init(
    node_dir: Annotated[Path, typer.Argument(metavar="NODE_DIR", help="A new folder.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Never used before in this network.")],
    organisation: Annotated[str, typer.Option(metavar="NAME", help="Who runs it.")],
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where others reach it.")],
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where it listens, if not there.")] = None,
    chain: Annotated[list[ChainName] | None, typer.Option(help="Host only this chain.")] = None,
    archive: Annotated[bool, typer.Option("--archive", help="Keep a copy, and never vote.")] = False,
    genesis: GenesisToJoin = None,
    passphrase: PassphraseOption = False,
) -> Result:
    """Make a node's keys and configuration, and its public entry for the charter."""
    from wayseal.profile import load_genesis
    from wayseal_node.enlist import init_node

    voting: dict[Chain, bool] = {each.value: not archive for each in chain or ChainName}
    founding = load_genesis(genesis) if genesis else None
    entry = init_node(
        node_dir, name, organisation, address, listen or address, voting, founding, new_passphrase(passphrase)
    )
    return Result({"dir": node_dir, "entry": entry}, [f"Made {node_dir}.", entry_line(entry)])


@command(app)
def run(node_dir: NodeDir = Path()) -> Result:
    """Run a node in the foreground until SIGTERM or Ctrl-C. It logs to standard error."""
    from wayseal_node.server.run import run_node

    with_passphrase(lambda passphrase: run_node(node_dir, passphrase))
    return Result({"stopped": True}, [])


@command(app)
async def status(node_dir: NodeDir = Path()) -> Result:
    """Show a running node's view of its chains. Fails unless the node is ready to serve."""
    from wayseal_cli.commands.cluster import chain_data
    from wayseal_node.control import ask_node
    from wayseal_protocol.api import ChainStatus
    from wayseal_protocol.errors import Unavailable
    from wayseal_protocol.wire import decode_json

    chains = decode_json(await ask_node(node_dir, "GET", "/v1/operator/status"), dict[str, ChainStatus], "status")
    failure = None
    try:
        await ask_node(node_dir, "GET", "/v1/ready")
    except Unavailable as error:
        failure = f"the node is not ready: {error}"
    rows = [
        (name, c.role, c.leader or "-", c.height, c.missing_payloads, c.root.hex()[:16]) for name, c in chains.items()
    ]
    data = {"ready": failure is None, "chains": {name: chain_data(each, "") for name, each in chains.items()}}
    return Result(data, table(rows, ("CHAIN", "ROLE", "LEADER", "HEIGHT", "MISSING PAYLOADS", "ROOT")), failure)


@command(app)
async def metrics(node_dir: NodeDir = Path()) -> Result:
    """Print what Prometheus would scrape."""
    from wayseal_node.control import ask_node

    text = (await ask_node(node_dir, "GET", "/metrics")).decode()
    return Result({"metrics": text}, text.splitlines())


@command(app, "step-down")
async def step_down(
    node_dir: NodeDir = Path(), to: Annotated[str | None, typer.Option(metavar="NODE", help="Who takes over.")] = None
) -> Result:
    """Hand the lead of each chain to another node. SIGTERM does this too."""
    from wayseal_node.control import ask_node
    from wayseal_node.home import Home
    from wayseal_protocol.wire import decode_json

    answer = await ask_node(node_dir, "POST", "/v1/operator/step-down", **({"to": to} if to else {}))
    leaders = decode_json(answer, dict[str, str | None], "answer")
    kept = Home(node_dir).config().name in leaders.values()
    lines = [f"The {chain} chain is led by {leader or 'nobody yet'}" for chain, leader in leaders.items()]
    return Result({"leaders": leaders}, lines, "no other node took over" if kept else None)


@command(app)
async def scrub(node_dir: NodeDir = Path()) -> Result:
    """Have a running node read all that it stores now, and repair what is damaged."""
    from wayseal_node.control import ask_node

    found = int(await ask_node(node_dir, "POST", "/v1/operator/scrub"))
    return Result({"damage_found": found}, [f"Damage in {found} places is being repaired." if found else "No damage."])


@command(app, "new-keys")
def new_keys(node_dir: NodeDir = Path()) -> Result:
    """Make the node's next keys and put them in its entry. It uses them once that entry is approved."""
    from wayseal_node.enlist import add_keys

    entry = with_passphrase(lambda passphrase: add_keys(node_dir, passphrase))
    return Result({"entry": entry}, [entry_line(entry), f"Now run: wayseal governance propose --add {entry}"])


@command(app)
async def backup(
    node_dir: NodeDir, output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")]
) -> Result:
    """Copy a running node's chains and payloads. The copy holds no key."""
    from wayseal_node.control import ask_node
    from wayseal_protocol.wire import decode_json

    heights = decode_json(
        await ask_node(node_dir, "POST", "/v1/operator/backup", to=str(output.resolve())), dict[str, int], "answer"
    )
    return Result(
        {"backup": output, "heights": heights}, [f"Backed up the {c} chain to block {h:,}" for c, h in heights.items()]
    )


@command(app)
def restore(
    source: Annotated[Path, typer.Argument(metavar="BACKUP", help="From `wayseal node backup`.")], node_dir: NodeDir
) -> Result:
    """Fill a new node from a backup, and audit it from genesis."""
    from wayseal_node.backup import restore

    with interruptible(), progress_bar(in_bytes=False) as progress:
        return audit_result(restore(source, node_dir, progress))
