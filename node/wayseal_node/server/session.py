"""One client's WebSocket: many requests at once, answered in any order."""

import asyncio
from functools import partial

from aiohttp import WSMsgType, web
from msgspec import Raw

from wayseal_node.server.answers import answer
from wayseal_node.server.chains import Chains
from wayseal_node.server.gate import Caller
from wayseal_protocol.api import Answer, Asked, Failure, Request, Submit
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.wire import Chain, decode, encode

MAX_OPEN_REQUESTS = 1024
"""Past this, the node stops reading the connection until it has written some answers."""
_FRAME_BYTES = 1 << 20
_NOTHING = Raw(encode(None))


def read_request(data: bytes | Raw) -> Request:
    return decode(data, Request, "request")  # type: ignore[arg-type]


class Session:
    def __init__(self, socket: web.WebSocketResponse, caller: Caller, chains: Chains) -> None:
        self._socket = socket
        self._caller = caller
        self._chains = chains
        self._open = 0
        self._has_room = asyncio.Event()
        self._answers: list[Answer] = []
        self._has_answers = asyncio.Event()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._write())
                async for message in self._socket:
                    if message.type is not WSMsgType.BINARY:
                        break
                    for count, asked in enumerate(decode(message.data, list[Asked], "frame"), 1):
                        while self._open >= MAX_OPEN_REQUESTS:
                            self._has_room.clear()
                            await self._has_room.wait()
                        self._start(group, asked)
                        if count % 64 == 0:
                            await asyncio.sleep(0)
                raise ConnectionResetError
        except* ConnectionError:
            pass
        except* WaysealError as errors:
            await self._socket.close(code=1007, message=str(errors.exceptions[0]).encode("ascii", "replace")[:120])

    def _start(self, group: asyncio.TaskGroup, asked: Asked) -> None:
        self._open += 1
        try:
            request = read_request(asked.request)
            running = self._chains.get(request.chain)
            if isinstance(request, Submit):
                running.offer(request.transaction, partial(self._reply, asked.id, request.chain))
            else:
                group.create_task(self._read(asked.id, request))
        except WaysealError as error:
            self._reply(asked.id, None, error)

    async def _read(self, id: int, request: Request) -> None:
        assert not isinstance(request, Submit)
        try:
            result = await answer(self._chains.get(request.chain), self._caller, request)
        except WaysealError as error:
            result = error
        self._reply(id, None, result)

    def _reply(self, id: int, chain: Chain | None, result: object) -> None:
        if isinstance(result, WaysealError):
            self._answers.append(Answer(id, Failure.of(result), _NOTHING))
        else:
            running = self._chains.running.get(chain) if chain else None
            self._answers.append(
                Answer(id, None, Raw(encode(result)), running.replica.raft.leader if running else None)
            )
        self._has_answers.set()

    async def _write(self) -> None:
        while True:
            await self._has_answers.wait()
            self._has_answers.clear()
            while self._answers:
                count = size = 0
                while count < len(self._answers) and size < _FRAME_BYTES:
                    size += len(self._answers[count].value)
                    count += 1
                frame = encode(self._answers[:count])
                del self._answers[:count]
                await self._socket.send_bytes(frame)
                self._open -= count
                self._has_room.set()
