"""Authenticated calls from this node to another."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache

import aiofastnet
import aiohttp

from wayseal_node.server.standing import Standing
from wayseal_protocol.api import FAILURE_HEADER, Failure
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.handshake import CHALLENGE_LIFETIME_S, MAX_GREETING_BYTES, Ticket, answer_greeting, read_greeting
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.link import Lane, Link, calling_context
from wayseal_protocol.wire import split_address

UNREACHABLE = (aiohttp.ClientError, OSError, TimeoutError, WaysealError)
"""What a call to a peer may raise."""

_UNACKNOWLEDGED_MS = 5000
_CONNECT_S = 3

_pin = lru_cache(maxsize=256)(aiohttp.Fingerprint)
"""Connections are pooled by the pin's identity."""


def _fail_early(connection: socket.socket) -> socket.socket:
    """TCP alone backs off for minutes after a partition, and a ping could not overtake a slow link's queue."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
    return connection


class Dialer:
    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._tickets: dict[str, tuple[float, Ticket]] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=lambda at: _fail_early(socket.socket(*at[:3]))),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_S, sock_read=15),
            auto_decompress=False,
            read_bufsize=CHUNK_BYTES,
        )

    async def close(self) -> None:
        await self._session.close()

    def _address(self, node: str) -> str:
        address = self._standing.address(node)
        if address is None:
            raise Unavailable("unknown-node", f"{node} is not in the charter")
        return address

    def _url(self, node: str, path: str) -> str:
        return f"https://{self._address(node)}/v1/{path}"

    async def greet(self, node: str) -> Ticket:
        """Also learns what the node can prove about changes of the node set."""
        standing = self._standing
        self._tickets.pop(node, None)
        async with self._session.get(self._url(node, "greeting"), ssl=False, allow_redirects=False) as response:
            if response.status != 200 or not 0 < (response.content_length or 0) <= MAX_GREETING_BYTES:
                raise Unavailable("not-a-node", f"{node} gave no greeting")
            data = await response.read()
        try:
            greeting = read_greeting(data, standing.trust)
        finally:
            standing.refresh()
        ticket = answer_greeting(greeting, standing.entries(node), standing.keys.identity)
        self._tickets[node] = (time.monotonic() + CHALLENGE_LIFETIME_S / 2, ticket)
        return ticket

    async def link(self, node: str, lane: Lane) -> Link:
        ticket, loop = await self.greet(node), asyncio.get_running_loop()
        link, address = Link(loop.create_future), split_address(self._address(node))
        async with asyncio.timeout(2 * _CONNECT_S):
            connecting = aiofastnet.create_connection(loop, link.as_protocol, *address, ssl=calling_context())
            await link.open(connecting, ticket, lane)
        if link.transport:
            _fail_early(link.transport.get_extra_info("socket"))
        return link

    @asynccontextmanager
    async def request(
        self, node: str, method: str, path: str, body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        expiry, ticket = self._tickets.get(node, (0, None))
        if ticket is None or expiry < time.monotonic():
            ticket = await self.greet(node)
        pin = _pin(ticket.certificate_sha256)
        try:
            async with self._session.request(
                method, self._url(node, path), data=body, ssl=pin, headers=ticket.headers, allow_redirects=False
            ) as response:
                if response.status != 200:
                    raise Failure.from_header(response.headers.get(FAILURE_HEADER), response.status).error()
                yield response
        except UNREACHABLE:
            self._tickets.pop(node, None)
            raise
