"""Payloads to and from the nodes, resuming where a broken transfer stopped."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from typing import Any, Protocol, TypeVar

from wayseal.ledger import Ledger
from wayseal_protocol.api import MAX_SMALL_PAYLOAD_BYTES, Find, SmallPayload
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Unavailable, Unproved, WaysealError
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import CHUNK_BYTES, KIB
from wayseal_protocol.payload import PayloadHasher, PayloadRef
from wayseal_protocol.wire import Chain, Count, decode, encode

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with a stage ("sealing", "uploading", "replicating" or "downloading"), the bytes done and the total."""

PACED_BYTES = 16 * KIB
_BYTES_OR_NONE: Any = bytes | None
_SILENCE_S = 10.0
_SLOWEST_REPLICATION = 1 << 20
"""Bytes a second. The wait for a quorum to hold a payload is the timeout, and its size at this rate."""


def no_progress(stage: str, done: int, total: int) -> None:
    pass


class Consumer(Protocol):
    def restart(self) -> None: ...

    def feed(self, data: bytes) -> None: ...


class Transfers:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._link_seems_slow = False

    def _silence_s(self) -> float:
        return _SILENCE_S + 2 * self._ledger.nodes.patience_s

    async def stored(self, transaction: bytes, order: str, *, wait: bool = False) -> Proved | None:
        """The receipt for a quorum of nodes having synced an uploaded payload."""

        def check(leaves: list[Proved]) -> None:
            if any(each.leaf.outcome.event("payloads", "stored", bytes) != transaction for each in leaves):
                raise Unproved("bad-answer", "the receipt is for another payload")

        request = Find("notary", "payloads", "stored", encode((transaction,)), order_topic(order) if wait else None)
        leaves, _ = await self._ledger.find(request, check)
        return leaves[0] if leaves else None

    async def upload(
        self,
        transaction: bytes,
        order: str,
        ref: PayloadRef,
        read: Callable[[int, int], bytes],
        progress: Progress,
        *,
        first_node: str | None = None,
        pace: Callable[[int], Awaitable[None]] | None = None,
    ) -> Proved:
        """Send a pending payload, which `read` gives by offset and size. Returns once it is stored.

        `pace` is awaited with the size of each piece before it leaves.
        """
        ledger, path, furthest, holder = self._ledger, f"notary/payloads/{transaction.hex()}", 0, None
        step = PACED_BYTES if pace else CHUNK_BYTES

        async def send(node: str) -> str:
            async with asyncio.timeout(self._silence_s()) as silence:
                async with ledger.nodes.request(node, "GET", path + "/received") as response:
                    offset = decode(await response.content.read(16), Count, "answer")

                async def body() -> AsyncIterator[bytes]:
                    nonlocal furthest
                    for start in range(offset, ref.size, step):
                        # A chunk can take long on a weak link, and the node may first have to hash what it has.
                        silence.reschedule(asyncio.get_running_loop().time() + 6 * self._silence_s())
                        if pace:
                            await pace(min(step, ref.size - start))
                        yield await asyncio.to_thread(read, start, step)
                        furthest = max(furthest, start)
                        progress("uploading", min(start + step, ref.size), ref.size)

                async with ledger.nodes.request(node, "PUT", f"{path}?offset={offset}", body()):
                    return node

        loop = asyncio.get_running_loop()
        deadline = None
        while deadline is None or loop.time() < deadline:
            # Sending again costs nothing while the holder lives, and is needed if it died before any peer had a copy.
            sent_to = await ledger.failover.attempt(
                "notary", send, node=holder or first_node, progress=lambda: furthest
            )
            if sent_to != holder:
                holder, deadline = sent_to, loop.time() + ledger.failover.timeout_s + ref.size / _SLOWEST_REPLICATION
            progress("replicating", ref.size, ref.size)
            if stored := await self.stored(transaction, order, wait=True):
                return stored
        raise Unavailable("pending", f"payload {transaction.hex()} is uploaded, but too few nodes hold it yet")

    async def _stream(
        self, node: str, chain: Chain, transaction: bytes, start: int, stop: int
    ) -> AsyncGenerator[bytes, None]:
        path = f"{chain}/payloads/{transaction.hex()}?offset={start}&length={stop - start}"
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(self._silence_s()):
                response = await stack.enter_async_context(self._ledger.nodes.request(node, "GET", path))
            while start < stop:
                async with asyncio.timeout(self._silence_s()):
                    data = await response.content.read(min(CHUNK_BYTES, stop - start))
                if not data:
                    raise Unavailable("cut-short", "the payload ended early")
                start += len(data)
                yield data

    async def read_range(self, node: str, chain: Chain, transaction: bytes, start: int, stop: int) -> bytes:
        """From one node, unchecked."""
        return b"".join([data async for data in self._stream(node, chain, transaction, start, stop)])

    async def _read_small(self, node: str, chain: Chain, transaction: bytes) -> bytes | None:
        """An answer is heard only once it is whole, so on a slow link it passes for silence. A download does not."""
        try:
            payload: bytes | None = await self._ledger.ask_only(node, SmallPayload(chain, transaction), _BYTES_OR_NONE)
        except Unavailable as error:
            self._link_seems_slow |= error.code == "silent"
            raise
        return payload

    async def read_whole(self, chain: Chain, transaction: bytes, ref: PayloadRef) -> bytes:
        async def read(node: str) -> bytes:
            payload = None
            if ref.size <= MAX_SMALL_PAYLOAD_BYTES and not self._link_seems_slow:
                payload = await self._read_small(node, chain, transaction)
            if payload is None:
                payload = await self.read_range(node, chain, transaction, 0, ref.size)
            if not ref.names(payload):
                raise _altered()
            return payload

        return await self._ledger.failover.attempt(chain, read)

    async def download(self, transaction: bytes, ref: PayloadRef, consumer: Consumer, progress: Progress) -> None:
        """Feed a payload to `consumer`, from a thread. What it was fed is sound only if this returns."""
        hasher = PayloadHasher()
        complaint: WaysealError | None = None

        def take(data: bytes) -> None:
            nonlocal complaint
            hasher.update(data)
            try:
                if complaint is None:
                    consumer.feed(data)
            except WaysealError as error:
                # Only the digest can tell whether the node altered the bytes or the vehicle signed them so.
                complaint = error

        async def read(node: str) -> None:
            nonlocal hasher, complaint
            async with aclosing(self._stream(node, "notary", transaction, hasher.size, ref.size)) as stream:
                async for data in stream:
                    await asyncio.to_thread(take, data)
                    progress("downloading", hasher.size, ref.size)
            if hasher.finish() != ref.digest:
                hasher, complaint = PayloadHasher(), None
                consumer.restart()
                raise _altered()

        await self._ledger.failover.attempt("notary", read, progress=lambda: hasher.size)
        if complaint:
            raise complaint


def _altered() -> Unproved:
    return Unproved("altered", "the payload does not match the digest that was signed")
