"""A temporary folder for a cluster. Nodes outlive whoever starts them, so a watcher clears up if that one is killed."""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

from wayseal_lab.process import PID_FILE, NodeProcess

_PREFIX = "wayseal-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The caller stops the nodes in it before leaving."""
    with TemporaryDirectory(prefix=_PREFIX) as name:
        # The shell waits for a line that never comes: its input ends only when this process does.
        command = ["/bin/sh", "-c", 'read -r line; exec "$@"', "sh", sys.executable, "-P", "-m", __name__, name]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as watcher:
            try:
                yield Path(name)
            finally:
                watcher.kill()


async def _clear(folder: Path) -> None:
    await asyncio.gather(*(NodeProcess(file.parent).stop(kill=True) for file in folder.resolve().rglob(PID_FILE)))
    rmtree(folder, ignore_errors=True)


if __name__ == "__main__" and (abandoned := Path(sys.argv[1])).name.startswith(_PREFIX):
    asyncio.run(_clear(abandoned))
