"""`wayseal console`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group, profile, with_passphrase

if TYPE_CHECKING:
    from wayseal import Profile

app = group("")

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The console's port. 0 takes a free one.")]
Browser = Annotated[bool, typer.Option(help="Open the console in a browser, where there is a desktop.")]


def _unlock(path: Path, passphrase: str | None) -> "Profile":
    from wayseal import Profile

    return Profile(path, passphrase=passphrase)


@command(app)
async def console(
    also: Annotated[
        list[Path] | None, typer.Option("--also", metavar="DIR", help="Another profile to switch to. Repeatable.")
    ] = None,
    dir: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="A local cluster for the Lab page. Default: the profile's own."),
    ] = None,
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Serve the web console on this machine, until Ctrl-C."""
    from wayseal_cli.console.launch import stay_open
    from wayseal_cli.console.server import listening, serving
    from wayseal_lab.workbench import Workbench

    profiles = [profile(), *(with_passphrase(partial(_unlock, path)) for path in also or ())]
    workbench = Workbench(dir, profiles[0]) if dir else Workbench.beside(profiles[0])
    with listening(port) as listener:
        async with serving(listener, profiles, workbench) as link:
            await stay_open(link, browser=browser)
