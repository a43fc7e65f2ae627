"""A node that the lab can make misbehave: `python -m wayseal_lab.attacks.puppet FOLDER`.

It is the production node, with the patches that a file in its folder names. It watches that file, and logs each change.
"""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from threading import Thread

import msgspec
import structlog

from wayseal_lab.attacks import defences, lies  # noqa: F401
from wayseal_lab.attacks.patches import PATCHES, applied
from wayseal_node.server.run import run_node

CONDUCT_FILE = "conduct.json"


class Conduct(msgspec.Struct, frozen=True):
    number: int = 0
    patches: dict[str, list[str]] = {}
    """By name: its arguments."""


def _obey(file: Path) -> None:
    number, stack = 0, ExitStack()
    while True:
        time.sleep(0.02)
        conduct = msgspec.json.decode(file.read_bytes(), type=Conduct) if file.exists() else Conduct()
        if conduct.number != number:
            number = conduct.number
            stack.close()
            for name, arguments in conduct.patches.items():
                stack.enter_context(applied(PATCHES[name](*arguments)))
            structlog.get_logger().info("conduct_changed", number=number)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / CONDUCT_FILE).unlink(missing_ok=True)
    Thread(target=_obey, args=[folder / CONDUCT_FILE], daemon=True).start()
    run_node(folder)
