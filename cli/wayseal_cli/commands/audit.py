"""`wayseal audit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group, interruptible
from wayseal_cli.output import Result, progress_bar, table

if TYPE_CHECKING:
    from wayseal_node.audit import Report

app = group("")


@command(app)
def audit(
    node_dir: Annotated[Path, typer.Argument(metavar="NODE_DIR", help="A stopped node's folder.")],
    genesis: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own copy. Default: the node's.")] = None,
) -> Result:
    """Re-verify a stopped node's whole store from genesis, and name the first damaged block or payload."""
    from wayseal.profile import load_genesis
    from wayseal_node.audit import audit

    with interruptible(), progress_bar(in_bytes=False) as progress:
        return audit_result(audit(node_dir, load_genesis(genesis) if genesis else None, progress))


def audit_result(report: "Report") -> Result:
    damaged = {finding.chain for finding in report.damage}
    rows = [
        (
            name,
            "DAMAGED" if name in damaged else "sound",
            c.height,
            c.transactions,
            c.checkpoints,
            c.payloads,
            c.root[:16],
        )
        for name, c in report.chains.items()
    ]
    lines = table(rows, ("CHAIN", "STATE", "HEIGHT", "TRANSACTIONS", "CHECKPOINTS", "PAYLOADS", "ROOT"))
    for name, each in report.chains.items():
        if each.payloads_awaited:
            lines.append(f"The {name} chain awaits {each.payloads_awaited:,} payloads.")
        if each.forks_witnessed:
            lines.append(f"The {name} chain holds {each.forks_witnessed} proofs that a leader signed another history.")
    data = {"ok": not report.damage, "chains": report.chains, "damage": report.damage}
    return Result(data, lines, "; ".join(map(str, report.damage)) or None)
