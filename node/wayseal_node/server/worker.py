"""Runs a store's jobs one at a time, in order, and hands each result back on the event loop.

A job goes to a thread, so that heartbeats go on while it waits for the disk. But passing a job there and back, and
sharing the interpreter's lock meanwhile, costs more than a light job itself. So a light one runs on the loop, unless
some job has lately been slow.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[Callable[[], Any], Callable[[Any], None], bool]

_SLOW_S = 0.2
_WARY_S = 10.0


class Worker:
    def __init__(self, name: str, on_free: Callable[[], None], on_error: Callable[[BaseException], None]) -> None:
        """`on_free` follows each result from the thread. No further job starts until `advance` is called."""
        self._loop = asyncio.get_running_loop()
        self._on_free = on_free
        self._on_error = on_error
        self._waiting: deque[_Job] = deque()
        self._is_busy = False
        """A job is on the thread."""
        self._wary_until = 0.0
        self._for_thread: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name)
        self._thread.start()

    def add(self, job: Callable[[], T], then: Callable[[T], None], light: bool) -> None:
        self._waiting.append((job, then, light))

    def _timed(self, job: Callable[[], T]) -> T:
        start = time.monotonic()
        result = job()
        if (end := time.monotonic()) - start > _SLOW_S:
            self._wary_until = end + _WARY_S
        return result

    def advance(self) -> None:
        """Run the light jobs that are next, and start the one after them."""
        while self._waiting and not self._is_busy:
            item = job, then, light = self._waiting.popleft()
            if not light or time.monotonic() < self._wary_until:
                self._is_busy = True
                self._for_thread.put(item)
                return
            try:
                result = self._timed(job)
            except Exception as error:
                self._fail(error)
                return
            then(result)

    def _work(self) -> None:
        while item := self._for_thread.get():
            try:
                self._loop.call_soon_threadsafe(self._done, item[1], self._timed(item[0]))
            except BaseException as error:
                self._loop.call_soon_threadsafe(self._fail, error)
                return

    def _done(self, then: Callable[[T], None], result: T) -> None:
        self._is_busy = False
        then(result)
        self._on_free()

    def _fail(self, error: BaseException) -> None:
        """Later jobs count on this one, so none of them runs."""
        self._waiting = deque(maxlen=0)
        self._on_error(error)

    async def stop(self) -> None:
        """Finish the jobs already queued."""
        while self._waiting:
            self._for_thread.put(self._waiting.popleft())
        self._for_thread.put(None)
        await asyncio.to_thread(self._thread.join)
