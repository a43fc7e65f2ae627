"""One client's link: many requests at once, answered in any order."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Raw

from wayseal_node.server.answers import answer
from wayseal_node.server.caller import Caller
from wayseal_node.server.chains import Chains
from wayseal_node.server.metrics import Metrics
from wayseal_node.server.rates import Rates
from wayseal_node.server.running import RunningChain
from wayseal_node.server.shares import Share
from wayseal_protocol.api import Answer, Asked, Failure, Request, Submit, take_frame
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.link import Link
from wayseal_protocol.wire import decode, encode

MAX_OPEN_REQUESTS = 1024
MAX_OPEN_BYTES = 12 << 20
"""Past either, the node stops reading the connection until it has written some answers."""
MAX_UNSENT_BYTES = 64 << 20
"""Over all of a member's sessions. Past it, answers are dropped until the member has read some."""
_NOTHING = Raw(encode(None))


def read_request(data: bytes | Raw) -> Request:
    return decode(data, Request, "request")  # type: ignore[arg-type]


class Session:
    def __init__(
        self,
        link: Link,
        caller: Caller,
        chains: Chains,
        rates: Rates,
        share: Share,
        metrics: Metrics,
    ) -> None:
        self._link = link
        self._caller = caller
        self._chains = chains
        self._rates = rates
        self._share = share
        self._unsent_bytes = 0
        self._metrics = metrics
        self._open = 0
        self._open_bytes = 0
        self._has_room = asyncio.Event()
        self._answers: list[Answer] = []
        self._has_answers = asyncio.Event()
        self._is_pinged = False
        """An empty frame asks for a sign of life."""

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._write())
                await self._read_requests(group)
        except* (ConnectionError, WaysealError):
            pass
        finally:
            self._count_unsent(-self._unsent_bytes)
            # Writes that are still on their way will be answered, to nobody.
            self._share = Share()

    async def _read_requests(self, group: asyncio.TaskGroup) -> None:
        count = 0
        while True:
            requests = decode(await self._link.receive(), list[Asked], "frame")
            if not requests:
                self._is_pinged = True
                self._has_answers.set()
                await asyncio.sleep(0)
            for asked in requests:
                while self._open >= MAX_OPEN_REQUESTS or self._open_bytes >= MAX_OPEN_BYTES:
                    self._has_room.clear()
                    await self._has_room.wait()
                self._start(group, asked)
                if (count := count + 1) % 64 == 0:
                    await asyncio.sleep(0)

    def _count_unsent(self, size: int) -> None:
        self._unsent_bytes += size
        self._share.unsent_bytes += size

    def _start(self, group: asyncio.TaskGroup, asked: Asked) -> None:
        self._open += 1
        self._open_bytes += len(asked.request)
        reply = partial(self._reply, asked.id, len(asked.request), time.monotonic())
        try:
            self._rates.spend(self._caller)
            request = read_request(asked.request)
            running = self._chains.get(request.chain)
            if isinstance(request, Submit):
                running.offer(request.transaction, partial(reply, running))
            else:
                group.create_task(self._read(partial(answer, running, self._caller, request), partial(reply, None)))
        except WaysealError as error:
            reply(None, error)

    async def _read(self, answering: Callable[[], Awaitable[object]], reply: Callable[[object], None]) -> None:
        try:
            reply(await answering())
        except WaysealError as error:
            reply(error)

    def _reply(self, id: int, size: int, started: float, written_to: RunningChain | None, result: object) -> None:
        self._open_bytes -= size
        if self._share.unsent_bytes > MAX_UNSENT_BYTES:
            result = Unavailable("busy", "this member has too many answers waiting to be read")
        self._metrics.answered(written_to is not None, result, time.monotonic() - started)
        if isinstance(result, WaysealError):
            self._answers.append(Answer(id, Failure.of(result), _NOTHING))
        else:
            self._answers.append(
                Answer(id, None, Raw(encode(result)), written_to.replica.raft.leader if written_to else None)
            )
        self._count_unsent(len(self._answers[-1].value))
        self._has_answers.set()

    async def _write(self) -> None:
        while True:
            await self._has_answers.wait()
            self._has_answers.clear()
            while self._answers or self._is_pinged:
                self._is_pinged = False
                frame, count, size = take_frame(self._answers)
                await self._link.send(frame)
                self._open -= count
                self._count_unsent(-size)
                self._has_room.set()
