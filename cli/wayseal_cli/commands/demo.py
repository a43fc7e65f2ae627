"""`wayseal demo`"""

from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.commands.console import Browser, Port
from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, say

app = group("")


def _tell(line: str, is_heading: bool) -> None:
    for each in ("", line) if is_heading else (f"   {line}",):
        say(each, error=options.json)


async def _show_trip(file: Path | None, port: int, browser: bool) -> None:
    from wayseal import Profile
    from wayseal_cli.console.launch import stay_open
    from wayseal_cli.console.server import listening, serving
    from wayseal_lab.demo.trip import PROFILES, staged_trip
    from wayseal_lab.workbench import Workbench

    with listening(port) as listener:
        async with staged_trip(file, _tell) as trip:
            profiles = [Profile(trip.cluster.profile(name)) for name in PROFILES]
            workbench = Workbench(trip.cluster.path, profiles[0])
            async with serving(listener, profiles, workbench, f"incidents/{trip.accident}") as link:
                await stay_open(link, browser=browser, order=trip.order, accident=trip.accident, left_out=trip.left_out)
    _tell("The cluster and its files have been removed.", True)


@command(app)
async def demo(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A file of yours to notarise.")] = None,
    console: Annotated[
        bool, typer.Option("--console", help="Open the web console on a synthetic trip that ends in an accident.")
    ] = False,
    port: Port = 0,
    browser: Browser = True,
) -> Result | None:
    """See the whole flow on a temporary four-node cluster."""
    from wayseal_lab.demo.flow import run_demo

    if not console:
        return Result(await run_demo(file, _tell), [])
    await _show_trip(file, port, browser)
    return None
