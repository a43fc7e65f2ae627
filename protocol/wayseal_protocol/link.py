"""A link: frames in both directions on one TLS connection, each being its length in four bytes and then its bytes.

The caller's first frame is a `Hello`, and the node's first is nil or the `Failure` that ends the link. A large frame is
decrypted straight into its own buffer; a WebSocket would mask it, and copy it several times more.

Nothing here touches a socket. `Link` has the methods by which an event loop drives a buffered protocol.
"""

import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from functools import cache
from hashlib import sha256
from typing import Any, Literal

from wayseal_protocol.api import Failure
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.handshake import Ticket
from wayseal_protocol.limits import KIB, MIB
from wayseal_protocol.wire import Bytes, Wire, decode, encode

ALPN = "wayseal/1"
"""Asked for in the TLS handshake. Without it, a node speaks HTTP."""

Lane = Literal["control", "bulk"]
Route = Literal["session"] | Lane

_HEAD_BYTES = 4
_SMALL_BYTES = 16 * KIB
_GROWTH = 256
"""A frame's buffer is at most this many times what has arrived of it."""
_UNREAD_BYTES = MIB
_FRAME_OVERHEAD_BYTES = 256
_MAX_HELLO_BYTES = 4 * KIB


class Hello(Wire, frozen=True):
    route: Route
    authorization: str


@cache
def calling_context(protocols: tuple[str, ...] = (ALPN,)) -> ssl.SSLContext:
    """It accepts any certificate, so the caller must check it before sending, as `Link.open` does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_alpn_protocols(protocols)
    return context


class Link:
    """For one task that receives and one that sends. Leaving its `with` block drops whatever is still unsent."""

    def __init__(self, new_future: Callable[[], Any], max_bytes: int = _MAX_HELLO_BYTES) -> None:
        self.max_bytes = max_bytes
        """Of a frame that comes in."""
        self.transport: Any = None
        self._new_future = new_future
        self._buffer = self._small = memoryview(bytearray(_SMALL_BYTES))
        self._filled = 0
        self._frames: deque[Bytes] = deque()
        self._unread_bytes = 0
        self._arrival: Any = None
        self._room: Any = None
        self.is_full = False
        self._failure: Exception | None = None

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, failure: Exception | None = None) -> None:
        self._failure = self._failure or failure or ConnectionResetError("the connection was closed")
        if transport := self.transport:
            self.transport = None
            transport.abort()
        _wake(self._arrival)
        _wake(self._room)

    async def open(self, connecting: Awaitable[object], ticket: Ticket, route: Route) -> "Link":
        """As the caller. Nothing is sent to a node that lacks the ticket's certificate."""
        try:
            try:
                await connecting
            except OSError as error:
                raise ConnectionError("cannot connect") from error
            tls = self._open_transport().get_extra_info("ssl_object")
            if sha256(tls.getpeercert(binary_form=True) or b"").digest() != ticket.certificate_sha256:
                raise Unproved("wrong-node", "its certificate is not the one in its greeting")
            await self.send(encode(Hello(route, ticket.headers["Authorization"])))
            if failure := decode(await self.receive(), Failure | None, "answer"):  # type: ignore[arg-type]
                raise failure.error()
        except BaseException:
            # Also if cancelled while connecting: aiofastnet would go on watching the descriptor that it has closed.
            self.close()
            raise
        return self

    def _open_transport(self) -> Any:
        if self._failure:
            raise self._failure
        return self.transport

    async def receive(self) -> Bytes:
        """Raises `ConnectionError` after the last frame, or `Refused` at one that is too large."""
        while not self._frames:
            self._open_transport().resume_reading()
            self._arrival = self._new_future()
            await self._arrival
        frame = self._frames.popleft()
        self._unread_bytes -= len(frame) + _FRAME_OVERHEAD_BYTES
        return frame

    def write(self, frame: bytes) -> None:
        """Does not wait for room. On a closed link, the frame is lost."""
        if self.transport and not self.transport.is_closing():
            head = len(frame).to_bytes(_HEAD_BYTES)
            self.transport.writelines((head + frame,) if len(frame) < _SMALL_BYTES else (head, frame))

    async def room(self) -> None:
        while self._open_transport() and self.is_full:
            self._room = self._new_future()
            await self._room

    async def send(self, frame: bytes) -> None:
        self.write(frame)
        await self.room()

    # What the event loop calls.

    def as_protocol(self) -> Any:
        return self

    def is_buffered_protocol(self) -> bool:
        return True

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self.transport = None
        self.close(ConnectionResetError(str(error)) if error else None)

    def eof_received(self) -> None:
        pass

    def pause_writing(self) -> None:
        self.is_full = True

    def resume_writing(self) -> None:
        self.is_full = False
        _wake(self._room)

    def get_buffer(self, _: int) -> memoryview:
        return self._buffer[self._filled :] if self.transport else self._small

    def buffer_updated(self, count: int) -> None:
        if self._failure:
            return None
        buffer, start, end, filled = self._buffer, 0, 0, self._filled + count
        while filled - start >= _HEAD_BYTES:
            if (size := int.from_bytes(buffer[start : start + _HEAD_BYTES])) > self.max_bytes:
                return self.close(Refused("too-large", f"a frame has {size:,} bytes; the limit is {self.max_bytes:,}"))
            if (end := start + _HEAD_BYTES + size) > filled:
                break
            frame, start = buffer[end - size : end], end
            self._frames.append(bytes(frame) if buffer is self._small else frame)
            self._unread_bytes += size + _FRAME_OVERHEAD_BYTES
        self._filled = filled - start
        if start:
            self._buffer = self._small
            self._small[: self._filled] = buffer[start:filled]
            _wake(self._arrival)
            if self._unread_bytes > _UNREAD_BYTES and len(self._frames) > 1:
                self.transport.pause_reading()
        elif filled == len(buffer):
            self._buffer = memoryview(bytearray(min(end, _GROWTH * filled)))
            self._buffer[:filled] = buffer
        return None


def _wake(future: Any) -> None:
    if future and not future.done():
        future.set_result(None)
