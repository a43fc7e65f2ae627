"""Accepting connections, and closing those that do nothing.

A connection is idle from the moment it is accepted, through its TLS handshake, and between requests. Anyone can open
such connections, so their number and their age are bounded here. A request that lasts has been authenticated, and
counts against its member's share instead.
"""

import asyncio
import resource
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from wayseal_protocol.errors import Refused

MAX_IDLE = 2048
IDLE_S = 60.0
_SWEEP_S = 1.0

log = structlog.get_logger()


def allow_most_files() -> None:
    """Each connection is an open file, and a process often starts with leave for only 1,024."""
    with suppress(ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextmanager
def listening(address: str) -> Iterator[list[socket.socket]]:
    host, _, port = address.rpartition(":")
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
            listeners = [
                stack.enter_context(socket.create_server((ip, int(port)), family=family, backlog=1024))
                for family, ip in {(family, str(place[0])) for family, _, _, _, place in found}
            ]
        except (OSError, OverflowError) as error:
            raise Refused("cannot-listen", f"cannot listen on {address}: {error}") from None
        for listener in listeners:
            listener.setblocking(False)
        yield listeners


@dataclass(slots=True)
class _Idle:
    host: str
    since: float
    handshake: "asyncio.Task[None] | None" = None


class Door:
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._idle: dict[web.RequestHandler, _Idle] = {}
        """The oldest first."""
        self._files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def middleware(self) -> Middleware:
        @web.middleware
        async def while_serving(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._idle.pop(request.protocol, None)
            try:
                return await handler(request)
            finally:
                self._idle[request.protocol] = _Idle(request.remote or "", time.monotonic())

        return while_serving

    async def run(self, listeners: list[socket.socket], server: Callable[[], web.RequestHandler]) -> None:
        async with asyncio.TaskGroup() as group:
            for listener in listeners:
                group.create_task(self._accept(listener, server, group))
            while True:
                await asyncio.sleep(_SWEEP_S)
                self._sweep()

    async def _accept(
        self, listener: socket.socket, server: Callable[[], web.RequestHandler], group: asyncio.TaskGroup
    ) -> None:
        while True:
            try:
                connection, address = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                log.warning("accept_failed", reason=str(error))
                await asyncio.sleep(0.1)
                continue
            if len(self._idle) >= self._room():
                self._make_room()
            protocol = server()
            idle = self._idle[protocol] = _Idle(address[0], time.monotonic())
            idle.handshake = group.create_task(self._shake_hands(connection, protocol, idle))

    async def _shake_hands(self, connection: socket.socket, protocol: web.RequestHandler, idle: _Idle) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, connection, ssl=self._tls)
        idle.handshake = None

    def _room(self) -> int:
        """The store must never run out of descriptors for the sake of strangers."""
        return MAX_IDLE if self._files < 0 else min(MAX_IDLE, self._files // 4)

    def _close(self, protocol: web.RequestHandler) -> None:
        handshake = self._idle.pop(protocol).handshake
        if protocol.transport:
            protocol.transport.abort()
        elif handshake:
            handshake.cancel()

    def _sweep(self) -> None:
        oldest = time.monotonic() - IDLE_S
        for protocol, idle in list(self._idle.items()):
            if idle.since < oldest or not (protocol.transport or idle.handshake):
                self._close(protocol)

    def _make_room(self) -> None:
        """Close the oldest of the hosts that have most, so that a flood from one place ends only its own."""
        self._sweep()
        rank, counts = {}, Counter[str]()
        for protocol, idle in reversed(self._idle.items()):
            rank[protocol] = counts[idle.host] = counts[idle.host] + 1
        for protocol in sorted(rank, key=rank.__getitem__)[self._room() * 3 // 4 :]:
            self._close(protocol)
