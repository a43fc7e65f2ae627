"""`wayseal receipt`, `audit` and `trust`"""

from enum import StrEnum
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.evidence import Output, RecordId
from wayseal_cli.invocation import command, connect, group, interruptible
from wayseal_cli.output import Result, progress_bar, table
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal_node.audit import Report

app = group("")
trust_app = group("Export what other people's verifiers need.")


class ChainName(StrEnum):
    key = "key"
    notary = "notary"


@command(app)
async def receipt(record: RecordId, output: Output) -> Result:
    """Export a record's receipt as a .tlog-proof, with its opening file beside it."""
    async with connect() as client:
        found = await client.receipt(record)
    if found.description.size and output.is_file() and output.stat().st_size == found.description.size:
        with output.open("rb") as file:
            if file_digest(file, "sha256").hexdigest() == found.description.sha256:
                raise Refused("bad-path", f"{output} is the record itself; name another file for its receipt")
    opening = found.export(output)
    return Result({"record": record, "proof": output, "opening": opening}, [f"Wrote {output} and {opening}"])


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


@command(trust_app)
async def export(
    output: Output,
    chain: Annotated[ChainName, typer.Option(help="Receipts for evidence are the notary chain's.")] = ChainName.notary,
    node_set: Annotated[int | None, typer.Option(metavar="N", help="An earlier node set, for older receipts.")] = None,
    genesis: Annotated[Path | None, typer.Option(metavar="FILE", help="Offline: the first node set's policy.")] = None,
) -> Result:
    """Write a chain's trust policy in the c2sp.org/tlog-policy format."""
    from wayseal.files import write_public
    from wayseal.profile import load_genesis
    from wayseal_protocol.tlog import write_policy
    from wayseal_protocol.trust import Trust

    if genesis:
        policy = write_policy(Trust(load_genesis(genesis)), chain.value, node_set)
    else:
        async with connect() as client:
            policy = await client.policy(chain.value, node_set)
    write_public(output, policy.encode())
    return Result({"policy": output, "chain": chain.value}, [f"Wrote {output}"])
