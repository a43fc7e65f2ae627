"""Threads that run jobs on snapshots of a ledger."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from wayseal_node.server.signals import settle
from wayseal_node.store.ledger import Ledger
from wayseal_node.store.reader import Reader

T = TypeVar("T")
_Job = tuple[Callable[[Reader], Any], "asyncio.Future[Any]"]

_THREADS = 4
_GROUP = 16


class Readers:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(_THREADS, f"{ledger.chain}-read")
        self._gathered: list[_Job] = []

    def read(self, job: Callable[[Reader], T], light: bool) -> "asyncio.Future[T]":
        """The way to a thread costs more than a light job, so those of one turn of the loop share it."""
        future: asyncio.Future[T] = self._loop.create_future()
        if not light:
            self._threads.submit(self._run, [(job, future)])
            return future
        if not self._gathered:
            self._loop.call_soon(self._start_gathered)
        self._gathered.append((job, future))
        return future

    def _start_gathered(self) -> None:
        jobs, self._gathered = self._gathered, []
        for start in range(0, len(jobs), _GROUP):
            self._threads.submit(self._run, jobs[start : start + _GROUP])

    def _run(self, jobs: list[_Job]) -> None:
        ledger, results = self._ledger, list[object]()
        with ledger.database.snapshot() as snapshot:
            reader = Reader(snapshot, ledger.network, ledger.chain)
            for job, future in jobs:
                try:
                    results.append(None if future.cancelled() else job(reader))
                except Exception as error:
                    results.append(error)
        self._loop.call_soon_threadsafe(_deliver, jobs, results)

    async def stop(self) -> None:
        """Finish the jobs already given."""
        self._start_gathered()
        await asyncio.to_thread(self._threads.shutdown)


def _deliver(jobs: list[_Job], results: list[object]) -> None:
    for (_, future), result in zip(jobs, results, strict=True):
        settle(future, result)
