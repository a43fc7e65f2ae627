"""`wayseal verify`"""

from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.commands.evidence import description_data
from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, table, when

app = group("")


@command(app)
def verify(
    proof: Annotated[Path, typer.Argument(metavar="PROOF", help="A .tlog-proof, with its opening file beside it.")],
    genesis: Annotated[Path, typer.Option(metavar="FILE", help="Your own copy of the network's genesis file.")],
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="The file said to be the record.")] = None,
) -> Result:
    """Check offline that a file is a notarised record."""
    import wayseal

    verified = wayseal.verify(proof, genesis, file)
    described = verified.description
    facts = {name: getattr(verified, name) for name in verified.__slots__ if name != "description"}
    rows = [
        ("record", verified.record),
        ("order", verified.order),
        ("vehicle", verified.vehicle),
        ("content", f"{verified.kind} {described.name}, {described.size:,} bytes, SHA-256 {described.sha256}"),
        ("captured", f"{when(described.captured)}, by the vehicle's own claim"),
        ("signed after", when(verified.signed_after) if verified.signed_after else "not proved"),
        ("signed before", when(verified.signed_before)),
        ("cosigned by", ", ".join(verified.cosigners)),
        ("network", verified.network),
    ]
    if verified.conflicts_with:
        rows.append(("WARNING", f"the vehicle signed a conflicting batch, {verified.conflicts_with}"))
    verdict = f"Verified: {file} is this record." if file else "The receipt is valid. No file was checked: see --file."
    return Result({"verified": True} | facts | description_data(described), [verdict, *table(rows)])
