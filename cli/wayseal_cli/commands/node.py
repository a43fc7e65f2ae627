"""`wayseal node`"""

from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.invocation import command, group, with_passphrase
from wayseal_cli.output import Result

app = group("Run and look after one node.")

NodeDir = Annotated[Path, typer.Argument(metavar="NODE_DIR", help="The node's folder, or its node.toml.")]


@command(app)
def run(
    node_dir: NodeDir = Path(),
    config: Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The same as NODE_DIR.")] = None,
) -> Result:
    """Run a node in the foreground until SIGTERM or Ctrl-C. It logs to standard error."""
    from wayseal_node.server.run import run_node

    with_passphrase(lambda passphrase: run_node(config or node_dir, passphrase))
    return Result({"stopped": True}, [])
