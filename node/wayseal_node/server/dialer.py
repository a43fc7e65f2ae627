"""Authenticated calls from this node to another."""

import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache

import aiohttp

from wayseal_node.server.standing import Standing
from wayseal_protocol.api import FAILURE_HEADER, Failure
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.handshake import CHALLENGE_LIFETIME_S, MAX_GREETING_BYTES, Ticket, answer_greeting, read_greeting
from wayseal_protocol.limits import CHUNK_BYTES

UNREACHABLE = (aiohttp.ClientError, OSError, TimeoutError, WaysealError)
"""What a call to a peer may raise."""

_UNACKNOWLEDGED_MS = 5000

_pin = lru_cache(maxsize=256)(aiohttp.Fingerprint)
"""Connections are pooled by the pin's identity."""


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    # TCP alone backs off for minutes after a partition, and a ping could not overtake a slow link's queue.
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
    return connection


class Dialer:
    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._tickets: dict[str, tuple[float, Ticket]] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_new_socket),
            timeout=aiohttp.ClientTimeout(connect=3, sock_read=15),
            auto_decompress=False,
            read_bufsize=CHUNK_BYTES,
        )

    async def close(self) -> None:
        await self._session.close()

    def _url(self, node: str, path: str) -> str:
        address = self._standing.address(node)
        if address is None:
            raise Unavailable("unknown-node", f"{node} is not in the charter")
        return f"https://{address}/v1/{path}"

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

    async def socket(self, node: str, path: str) -> aiohttp.ClientWebSocketResponse:
        ticket = await self.greet(node)
        pin = _pin(ticket.certificate_sha256)
        timeout = aiohttp.ClientWSTimeout(ws_close=0.2)
        return await self._session.ws_connect(self._url(node, path), ssl=pin, headers=ticket.headers, timeout=timeout)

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
