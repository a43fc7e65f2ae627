"""A thread that runs blocking jobs in order, and hands each result back to the event loop."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """An executor costs two futures and a lock for each job. A write waits for six jobs, so this costs none."""

    def __init__(self, name: str, on_error: Callable[[BaseException], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_error = on_error
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Callable[[Any], None]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name)
        self._thread.start()

    def run(self, job: Callable[[], T], then: Callable[[T], None]) -> None:
        self._jobs.put((job, then))

    def _work(self) -> None:
        while item := self._jobs.get():
            try:
                self._loop.call_soon_threadsafe(item[1], item[0]())
            except BaseException as error:
                # Later jobs count on this one, so none of them runs.
                self._loop.call_soon_threadsafe(self._on_error, error)
                return

    async def stop(self) -> None:
        """Finish the jobs already queued."""
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)
