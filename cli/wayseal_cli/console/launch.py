"""Telling the user the console's link, and keeping it open."""

import asyncio
import os
import sys
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from wayseal_cli.console.drawing import templates
from wayseal_cli.invocation import options
from wayseal_cli.output import say, to_json


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal and use the link up."""
    return sys.stdout.isatty() and (
        sys.platform == "darwin" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
    )


async def stay_open(link: str, *, browser: bool, **more: object) -> None:
    """Until Ctrl-C or SIGTERM, which is how a console ends and so is no failure."""
    if options.json:
        print(to_json({"url": link, **more}), flush=True)
        options.has_printed = True
    else:
        for line in ("", "The console is at this link, which works once:", "", f"    {link}", "", "Ctrl-C stops it."):
            say(line)
    with TemporaryDirectory(prefix="wayseal-") as folder:
        if browser and not options.json and _has_desktop():
            # Other users can read a command line, so the browser is given a private file that leads to the link.
            page = Path(folder, "console.html")
            page.write_text(templates().get_template("outside.html").render(message="opening the console", go=link))
            Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if task := asyncio.current_task():
                task.uncancel()
