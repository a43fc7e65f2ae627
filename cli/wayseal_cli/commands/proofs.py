"""`wayseal receipt` and `wayseal trust`"""

from hashlib import file_digest
from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result
from wayseal_cli.parameters import ChainName, Output, RecordId
from wayseal_protocol.errors import Refused

app = group("")
trust_app = group("Export what other people's verifiers need.")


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
