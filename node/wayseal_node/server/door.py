"""Accepting connections, and closing those that do nothing.

A connection is idle from the moment it is accepted, through its TLS handshake, and between requests. Anyone can open
such connections, so their number and their age are bounded here. A request or a link that lasts has been
authenticated, and counts against its member's share instead.
"""

import asyncio
import resource
import socket
import ssl
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import aiofastnet
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from wayseal_protocol.errors import Refused
from wayseal_protocol.link import ALPN, Link
from wayseal_protocol.wire import Bytes, split_address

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
    host, port = split_address(address)
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            listeners = [
                stack.enter_context(socket.create_server((ip, port), family=family, backlog=1024))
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


class _Undecided(asyncio.Protocol):
    """A connection until its TLS handshake has said what it speaks."""

    transport = None

    def __init__(self, decide: "Callable[[_Undecided, bool], _Protocol]") -> None:
        self._decide = decide

    def connection_made(self, transport: Any) -> None:
        protocol = self._decide(self, transport.get_extra_info("ssl_object").selected_alpn_protocol() == ALPN)
        transport.set_protocol(protocol)
        protocol.connection_made(transport)


_Protocol = _Undecided | web.RequestHandler | Link


class Door:
    def __init__(self, tls: ssl.SSLContext, serve_link: Callable[[Link, Bytes], Awaitable[None]]) -> None:
        """`serve_link` gets each link with its first frame."""
        self._tls = tls
        self._serve_link = serve_link
        self._idle: dict[_Protocol, _Idle] = {}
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
        def decide(undecided: _Undecided, is_link: bool) -> _Protocol:
            protocol = Link(asyncio.get_running_loop().create_future) if is_link else server()
            self._idle[protocol] = self._idle.pop(undecided, _Idle("", time.monotonic()))
            return protocol

        async with asyncio.TaskGroup() as group:
            for listener in listeners:
                group.create_task(self._accept(listener, lambda: _Undecided(decide), group))
            while True:
                await asyncio.sleep(_SWEEP_S)
                self._sweep()

    async def _accept(self, listener: socket.socket, new: Callable[[], _Undecided], group: asyncio.TaskGroup) -> None:
        while True:
            try:
                connection, address = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                log.warning("accept_failed", reason=str(error))
                await asyncio.sleep(0.1)
                continue
            if len(self._idle) >= self._room():
                self._make_room()
            protocol = new()
            idle = self._idle[protocol] = _Idle(address[0], time.monotonic())
            idle.handshake = group.create_task(self._receive(connection, protocol, idle))

    async def _receive(self, connection: socket.socket, protocol: _Undecided, idle: _Idle) -> None:
        try:
            loop = asyncio.get_running_loop()
            transport, _ = await aiofastnet.connect_accepted_socket(loop, lambda: protocol, connection, ssl=self._tls)
            idle.handshake = None
            if isinstance(link := transport.get_protocol(), Link):
                with link:
                    first_frame = await link.receive()
                    self._idle.pop(link, None)
                    await self._serve_link(link, first_frame)
        except (OSError, Refused):
            pass
        except Exception:
            # As with a request, a fault in serving one caller must not stop the node.
            log.exception("connection_failed")
        finally:
            idle.handshake = None

    def _room(self) -> int:
        """The store must never run out of descriptors for the sake of strangers."""
        return MAX_IDLE if self._files < 0 else min(MAX_IDLE, self._files // 4)

    def _close(self, protocol: _Protocol) -> None:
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
