"""`wayseal demo`"""

from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, say

app = group("")


@command(app)
async def demo(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A file of yours to notarise.")] = None,
) -> Result:
    """See the whole flow on a temporary four-node cluster."""
    from wayseal_lab.demo import run_demo

    def tell(line: str, is_heading: bool) -> None:
        for each in ("", line) if is_heading else (f"   {line}",):
            say(each, error=options.json)

    return Result(await run_demo(file, tell), [])
