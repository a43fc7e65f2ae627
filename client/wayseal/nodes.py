"""Reaching one node: its greeting, the check of its key, and sessions and HTTP requests pinned to that key."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TypeVar

import aiofastnet
import aiohttp

from wayseal.connection import MAX_ANSWER_BYTES, Connection
from wayseal.profile import Profile, save_trust
from wayseal_protocol.api import FAILURE_HEADER, Failure
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.handshake import CHALLENGE_LIFETIME_S, MAX_GREETING_BYTES, Ticket, answer_greeting, read_greeting
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.link import Link, Route, calling_context
from wayseal_protocol.wire import split_address

T = TypeVar("T")

_PATIENCE_S = 0.5
_MAX_PATIENCE_S = 30.0
_CALM_S = 30.0
_GREETING_FACTOR = 2
_SESSION_FACTOR = 4
"""Opening a session can include the node's wait for a leader."""

_pin = lru_cache(maxsize=256)(aiohttp.Fingerprint)
"""Connections are pooled by the pin's identity, so an equal but new one would open another each time."""


class Nodes:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.trust = profile.load_trust()
        self.named = list(profile.addresses)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=15),
            auto_decompress=False,
            read_bufsize=CHUNK_BYTES,
        )
        self._tickets: dict[str, tuple[float, Ticket]] = {}
        self._connections: dict[str, Connection] = {}
        self._opening: dict[str, asyncio.Task[Connection]] = {}
        self._tasks: set[asyncio.Task[object]] = set()
        self._patience = (_PATIENCE_S, 0.0)
        self.is_closed = False

    @property
    def patience_s(self) -> float:
        """How long silence may last. It grows while nodes seem silent, since the link may just be slow."""
        patience_s, since = self._patience
        return max(_PATIENCE_S, patience_s / 2 ** min(16, (time.monotonic() - since) // _CALM_S))

    def be_more_patient(self) -> None:
        self._patience = (min(2 * self.patience_s, _MAX_PATIENCE_S), time.monotonic())

    def _address(self, node: str) -> str:
        entry = self.trust.charter.node(node)
        address = self._profile.addresses.get(node) or (entry.address if entry else None)
        if address is None:
            raise Unavailable("unknown-node", f"{node} is not in the charter")
        return address

    def _url(self, node: str, path: str) -> str:
        return f"https://{self._address(node)}/v1/{path}"

    async def greet(self, node: str) -> Ticket:
        """Also learns what the node can prove about changes of the node set."""
        self._tickets.pop(node, None)
        url, known = self._url(node, "greeting"), self.trust.version
        timeout = aiohttp.ClientTimeout(300, connect=_GREETING_FACTOR * self.patience_s, sock_read=2 * self.patience_s)
        async with self._session.get(url, ssl=False, allow_redirects=False, timeout=timeout) as response:
            if response.status != 200 or not 0 < (response.content_length or 0) <= MAX_GREETING_BYTES:
                raise Unavailable("not-a-node", "it gave no greeting")
            data = await response.read()
        try:
            greeting = read_greeting(data, self.trust)
        except Refused as error:
            raise Unproved(error.code, error.message) from None
        if self.trust.version != known:
            save_trust(self._profile.path, self.trust)
        ticket = answer_greeting(greeting, self.trust.entries(node), self._profile.signer)
        self._tickets[node] = (time.monotonic() + CHALLENGE_LIFETIME_S / 2, ticket)
        return ticket

    def connected(self, node: str) -> Connection | None:
        connection = self._connections.get(node)
        return None if connection is None or connection.failure else connection

    def start_connecting(self, node: str) -> "asyncio.Task[Connection]":
        if self.is_closed:
            raise Refused("closed", "the client has been closed")
        if node not in self._opening:
            task = self._opening[node] = self._own(asyncio.create_task(self._open(node)))
            task.add_done_callback(lambda _: (self._opening.pop(node), task.cancelled() or task.exception()))
        return self._opening[node]

    async def connect(self, node: str) -> Connection:
        return self.connected(node) or await asyncio.shield(self.start_connecting(node))

    def _own(self, task: "asyncio.Task[T]") -> "asyncio.Task[T]":
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def link(self, node: str, ticket: Ticket, route: Route) -> Link:
        loop = asyncio.get_running_loop()
        link, address = Link(loop.create_future, MAX_ANSWER_BYTES), split_address(self._address(node))
        async with asyncio.timeout(_SESSION_FACTOR * self.patience_s):
            connecting = aiofastnet.create_connection(loop, link.as_protocol, *address, ssl=calling_context())
            return await link.open(connecting, ticket, route)

    async def _open(self, node: str) -> Connection:
        link = await self.link(node, await self.greet(node), "session")
        connection = self._connections[node] = Connection(link, self.patience_s)
        self._own(asyncio.create_task(connection.run())).add_done_callback(lambda _: link.close())
        return connection

    @asynccontextmanager
    async def request(
        self, node: str, method: str, path: str, body: AsyncIterable[bytes] | None = None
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
        except (aiohttp.ClientError, Unavailable):
            self._tickets.pop(node, None)
            raise

    async def close(self) -> None:
        self.is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()
