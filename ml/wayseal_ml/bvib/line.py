"""A TLS 1.3 connection to a server, with the handshake that nodes use.

A server posts its TLS key on the chain under its own signature. The caller checks that key before it sends anything,
then signs it together with the network and a challenge that is new for each connection.
"""

import asyncio
import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from msgspec import Raw

from wayseal.training import History, Run
from wayseal_ml.bvib.messages import Request
from wayseal_protocol.api import Answer, Failure
from wayseal_protocol.charter import Node
from wayseal_protocol.errors import Refused, Unavailable, Unproved, WaysealError
from wayseal_protocol.handshake import Credential, Greeting, answer_greeting, read_greeting
from wayseal_protocol.limits import KIB, MIB
from wayseal_protocol.link import calling_context
from wayseal_protocol.training import Post
from wayseal_protocol.wire import decode, encode, split_address

PATIENCE_S = 30.0
"""For any one message. Both ends speak far more often than that."""
MAX_MESSAGE_BYTES = 160 * MIB
_MAX_STRANGER_BYTES = 4 * KIB


@dataclass
class Traffic:
    """Bytes sent on lines, before TLS adds its own."""

    training: int = 0
    use: int = 0
    is_in_use: bool = False

    def add(self, count: int) -> None:
        if self.is_in_use:
            self.use += count
        else:
            self.training += count


@dataclass(frozen=True)
class Tls:
    """A server's side of TLS."""

    context: ssl.SSLContext
    certificate: bytes
    key: bytes


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError) as error:
        raise Unavailable("disconnected", f"the connection failed: {error or type(error).__name__}") from None


class Line:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, traffic: Traffic) -> None:
        self._reader, self._writer, self._traffic = reader, writer, traffic

    def close(self) -> None:
        self._writer.transport.abort()

    async def _send(self, message: object) -> None:
        data = encode(message)
        self._traffic.add(4 + len(data))
        with _as_unavailable():
            if self._writer.is_closing():
                raise ConnectionResetError("it is closed")
            self._writer.write(len(data).to_bytes(4, "big") + data)
            async with asyncio.timeout(PATIENCE_S):
                await self._writer.drain()

    async def _receive(self, limit: int = MAX_MESSAGE_BYTES) -> bytes:
        with _as_unavailable():
            async with asyncio.timeout(PATIENCE_S):
                if (size := int.from_bytes(await self._reader.readexactly(4), "big")) > limit:
                    raise Unavailable("too-large", f"a message of {size:,} bytes is past the limit of {limit:,}")
                return await self._reader.readexactly(size)

    async def request(self) -> Request:
        shape: Any = Request
        request: Request = decode(await self._receive(), shape, "request")
        return request

    async def answer(self, value: object) -> None:
        failure = Failure.of(value) if isinstance(value, WaysealError) else None
        await self._send(Answer(0, failure, Raw(encode(None if failure else value))))

    async def ask(self, request: Request | str, shape: Any) -> Any:
        await self._send(request)
        answer = decode(await self._receive(), Answer, "answer")
        if answer.failure:
            raise answer.failure.error()
        return decode(answer.value, shape, "answer")

    async def admit(self, tls: Tls, run: Run, history: History) -> str:
        """The name of the caller, who is a server or a vehicle of the run and has not been revoked."""
        network, challenge = run.ledger.network, secrets.token_bytes(32)
        await self._send(Greeting(1, network, tls.certificate, challenge, {}))
        credential = Credential.parse(decode(await self._receive(_MAX_STRANGER_BYTES), str, "credential"))
        credential.check(network, tls.key)
        if credential.challenge != challenge:
            raise Refused("unauthenticated", "the credential answers another challenge")
        names = [name for name, key in history.opened.keys.items() if key == credential.key]
        if not names:
            raise Refused("no-access", f"the key {credential.key.hex()} has no part in run {run.id}")
        await run.require_good_standing(names[0])
        await self.answer(None)
        return names[0]

    @classmethod
    async def dial(cls, post: Post, run: Run, traffic: Traffic) -> Self:
        # There is no authority to ask. The certificate's key is checked against the chain below.
        context = calling_context(protocols=())
        with _as_unavailable():
            async with asyncio.timeout(PATIENCE_S):
                reader, writer = await asyncio.open_connection(*split_address(post.address), ssl=context, limit=MIB)
        line = cls(reader, writer, traffic)
        try:
            tls = writer.get_extra_info("ssl_object")
            shown = (tls and tls.getpeercert(binary_form=True)) or b""
            greeting = read_greeting(await line._receive(_MAX_STRANGER_BYTES), run.ledger.trust)
            entry = Node(post.server, "", post.address, b"", post.tls_key, {})
            ticket = answer_greeting(greeting, [entry], run.ledger.profile.signer)
            if sha256(shown).digest() != ticket.certificate_sha256:
                raise Unproved("wrong-node", f"whoever answers for {post.server} does not hold its TLS key")
            await run.require_good_standing(post.server)
            await line.ask(ticket.headers["Authorization"], None)
        except BaseException:
            line.close()
            raise
        return line
