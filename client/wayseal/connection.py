"""One authenticated session with one node."""

import asyncio

from msgspec import Raw

from wayseal_protocol.api import Answer, Asked, take_frame
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.limits import MIB
from wayseal_protocol.link import Link
from wayseal_protocol.wire import decode, encode

MAX_ANSWER_BYTES = 128 * MIB
_PING = encode([])
_WATCH_S = 0.15
_ANSWER_S = 20.0
"""Longer than a node ever takes to answer or to give up."""
_WAITING_FACTOR = 4
"""How much longer silence may last when the only open requests are subscriptions."""


class Connection:
    """Requests made in one turn of the event loop leave in one frame."""

    def __init__(self, link: Link, patience_s: float) -> None:
        self._link = link
        self._patience_s = patience_s
        self._next_id = 0
        self._open: dict[int, tuple[asyncio.Future[Answer], float, bool]] = {}
        self._outbox: list[Asked] = []
        self._has_outbox = asyncio.Event()
        self._silent_s = 0.0
        self._watched_s = 0.0
        self._unheard_bytes = 0
        self._loop = asyncio.get_running_loop()
        self._watching: asyncio.TimerHandle | None = None
        self._is_suspect = asyncio.Event()
        self.failure: Unavailable | None = None

    def ask(self, request: Raw, waits: bool) -> "asyncio.Future[Answer]":
        if self.failure:
            raise self.failure
        self._next_id += 1
        future: asyncio.Future[Answer] = self._loop.create_future()
        self._open[self._next_id] = (future, self._watched_s, waits)
        self._outbox.append(Asked(self._next_id, request))
        self._has_outbox.set()
        self._watching = self._watching or self._loop.call_later(_WATCH_S, self._watch)
        return future

    async def run(self) -> None:
        """Until the connection fails, which then fails every open request."""
        failure = Unavailable("disconnected", "the connection was closed")
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._write())
                group.create_task(self._probe())
                await self._read()
        except* (OSError, WaysealError) as errors:
            error = errors.exceptions[0]
            failure = error if isinstance(error, Unavailable) else Unavailable("disconnected", str(error))
        finally:
            self.failure = failure
            for future, _, _ in self._open.values():
                if not future.done():
                    future.set_exception(Unavailable(failure.code, failure.message))
            self._open.clear()

    async def _read(self) -> None:
        while True:
            frame = await self._link.receive()
            self._silent_s, self._unheard_bytes = 0.0, 0
            for answer in decode(frame, list[Answer], "answer"):
                if (entry := self._open.pop(answer.id, None)) and not entry[0].done():
                    entry[0].set_result(answer)

    async def _write(self) -> None:
        while True:
            await self._has_outbox.wait()
            self._has_outbox.clear()
            while self._outbox:
                frame, _, size = take_frame(self._outbox)
                self._unheard_bytes += size
                await self._link.send(frame)

    def _watch(self) -> None:
        """Counts its own turns, not the clock, so that a stall of this process is not blamed on the node."""
        if not self._open:
            self._silent_s, self._watching = 0.0, None
            return
        self._watching = self._loop.call_later(_WATCH_S, self._watch)
        self._watched_s += _WATCH_S
        self._silent_s += _WATCH_S
        if self._silent_s >= self._patience_s or self._oldest_s() > _ANSWER_S:
            self._is_suspect.set()

    def _oldest_s(self) -> float:
        return self._watched_s - next(iter(self._open.values()))[1] if self._open else 0.0

    async def _probe(self) -> None:
        while True:
            await self._is_suspect.wait()
            self._is_suspect.clear()
            patience_s = self._patience_s * (_WAITING_FACTOR if all(each[2] for each in self._open.values()) else 1)
            if self._silent_s - _WATCH_S < patience_s <= self._silent_s:
                self._link.write(_PING)
            if (
                self._silent_s > 2 * patience_s + self._unheard_bytes / (4 * MIB)
                or self._oldest_s() > _ANSWER_S + 4 * patience_s
            ):
                raise Unavailable("silent", "the node has stopped answering")
