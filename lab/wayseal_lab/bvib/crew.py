"""The processes of a run's servers and vehicles, forked from one that has imported torch."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing import forkserver, get_context, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Literal
from unittest.mock import patch

from wayseal_protocol.api import Failure
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.wire import Wire, decode, encode

_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONSAFEPATH"), "1")
"""One thread each, and no imports from the current folder."""
_STOP_S = 20.0


class Job(Wire, frozen=True):
    role: Literal["server", "vehicle", "alone"]
    profile: str
    run: str
    folder: str


class Cost(Wire, frozen=True):
    cpu_s: float = 0
    training_bytes: int = 0
    use_bytes: int = 0


class Farewell(Wire, frozen=True):
    cost: Cost
    failure: Failure | None


def _take_part(job: bytes, pipe: Connection) -> None:
    from wayseal_lab.bvib.participant import main

    main(job, pipe)


def warm_up() -> None:
    """Returns at once, so that torch loads while the cluster starts."""
    if find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    # Each child imports this process's main module again, and so whatever of ours that has imported.
    ours = [name for name in sys.modules if name.startswith("wayseal")]
    forkserver.set_forkserver_preload([*ours, "wayseal_lab.bvib.participant"])
    resource_tracker.ensure_running()
    # The fork server inherits the mask, so that Ctrl-C leaves the clean-up to this process.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with patch.dict(os.environ, _ENVIRONMENT):
            forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Crew:
    def __init__(self) -> None:
        self._running: dict[str, tuple[BaseProcess, Connection]] = {}
        self._costs: dict[str, Cost] = {}

    async def start(self, name: str, job: Job) -> None:
        warm_up()
        context = get_context("forkserver")
        ours, theirs = context.Pipe()
        process = context.Process(target=_take_part, args=(encode(job), theirs), name=name, daemon=True)
        with theirs:
            await asyncio.to_thread(process.start)
        self._running[name] = (process, ours)

    def pid(self, name: str) -> int | None:
        return self._running[name][0].pid if name in self._running else None

    def kill(self, name: str) -> None:
        """With SIGKILL."""
        process, pipe = self._running.pop(name)
        process.kill()
        process.join()
        pipe.close()

    def reap(self) -> list[str]:
        """Names those that a signal has ended. Raises the error of one that failed by itself."""
        killed = []
        for name, (process, pipe) in list(self._running.items()):
            if process.exitcode is None:
                continue
            del self._running[name]
            with pipe:
                if process.exitcode < 0:
                    killed.append(name)
                    continue
                if process.exitcode:
                    raise Unavailable("crashed", f"{name} exited with status {process.exitcode}")
                farewell = decode(pipe.recv_bytes(), Farewell, "farewell")
            self._costs[name] = farewell.cost
            if failure := farewell.failure:
                raise Failure(failure.code, f"{name}: {failure.message}", failure.retry).error()
        return killed

    async def stop(self) -> None:
        running, self._running = self._running, {}
        for _, pipe in running.values():
            with suppress(OSError):
                pipe.send_bytes(b"")
        deadline = asyncio.get_running_loop().time() + _STOP_S
        for name, (process, pipe) in running.items():
            with pipe, suppress(OSError, EOFError):
                if await asyncio.to_thread(pipe.poll, max(0, deadline - asyncio.get_running_loop().time())):
                    self._costs[name] = decode(pipe.recv_bytes(), Farewell, "farewell").cost
            process.kill()
            process.join()

    def cost(self, names: Iterable[str]) -> Cost:
        """Summed over those of them that have ended in good order."""
        costs = [self._costs[name] for name in names if name in self._costs]
        return Cost(
            sum(each.cpu_s for each in costs),
            sum(each.training_bytes for each in costs),
            sum(each.use_bytes for each in costs),
        )
