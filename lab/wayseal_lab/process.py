"""One node's process. It is known by its id and its command line, so that a reused id is never signalled."""

import asyncio
import subprocess
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from wayseal.files import write_public

LAUNCHER = "wayseal_lab.chaos.launcher"
LAUNCHER_MARK = Path("chaos", "launcher")
"""While a cluster's folder has this file, its nodes start under the launcher that gives them faults."""
PID_FILE = "node.pid"

_STOP_S = 20.0


class NodeProcess:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.log_file = folder / "node.log"
        self._pid_file = folder / PID_FILE

    def find(self) -> psutil.Process | None:
        try:
            process = psutil.Process(int(self._pid_file.read_text()))
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            return process if process.cmdline()[-1:] == [str(self.folder)] else None
        except (FileNotFoundError, ValueError, psutil.Error):
            return None

    @property
    def pid(self) -> int | None:
        process = self.find()
        return process.pid if process else None

    def start(self, module: str | None = None, arguments: Sequence[str] = ()) -> None:
        """Run `python -m MODULE ARGUMENTS FOLDER`. The node outlives this process, in a session of its own."""
        if self.find():
            return
        module = module or (LAUNCHER if (self.folder.parent.parent / LAUNCHER_MARK).exists() else "wayseal_node")
        with self.log_file.open("ab") as log, warnings.catch_warnings(action="ignore", category=ResourceWarning):
            command = [sys.executable, "-P", "-m", module, *arguments, str(self.folder)]
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
            write_public(self._pid_file, b"%d\n" % child.pid)
            # For a moment after exec, Linux shows no command line, and the node would pass for stopped.
            while not self.find() and child.poll() is None:
                time.sleep(0.001)
            del child  # Here, where its warning that the process still runs is ignored.

    async def stop(self, *, kill: bool = False) -> None:
        process = self.find()
        if process is None:
            return
        loop = asyncio.get_running_loop()
        deadline = loop.time() + (0 if kill else _STOP_S)
        with suppress(psutil.NoSuchProcess):
            if not kill:
                process.terminate()
                process.resume()
            # A process's files are closed only once its last thread has gone.
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                if loop.time() >= deadline:
                    process.kill()
                await asyncio.sleep(0.005)
            with suppress(psutil.TimeoutExpired):
                process.wait(0)
        self._pid_file.unlink(missing_ok=True)

    def last_words(self) -> str:
        with self.log_file.open("rb") as log:
            log.seek(max(0, self.log_file.stat().st_size - 2000))
            return log.read().decode(errors="replace").strip().rpartition("\n")[2]
