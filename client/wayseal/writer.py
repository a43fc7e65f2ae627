"""Submitting records to one order. Records that arrive together share a batch, and a lone one leaves at once."""

import asyncio
import os
import select
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO, FileIO
from itertools import chain
from stat import S_ISREG
from tempfile import TemporaryFile
from threading import Event
from typing import BinaryIO

from wayseal.ledger import Ledger
from wayseal.receipt import ProvedBatch, Receipt
from wayseal.stream import Item, Sealed, Stream, seal_file
from wayseal.transfers import Progress, Transfers, no_progress
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.limits import CHUNK_BYTES, KIB, MAX_BATCH_RECORDS, MAX_BATCH_SPAN_MS, MIB
from wayseal_protocol.payload import PayloadRef

MAX_INLINE_RECORD_BYTES = 3 * MIB // 2
"""A larger record is uploaded after its header."""

_BATCH_BYTES = 256 * KIB
_RECORD_OVERHEAD_BYTES = 80
_EAGER_BATCHES = 2
"""With this many under way, a batch that is not full waits for one of them, and grows meanwhile."""
_MAX_BATCHES = 8
_POLL_MS = 100


class PartlySubmitted(WaysealError):
    """Some records of one `submit_many` were recorded and others failed."""

    def __init__(self, cause: WaysealError, receipts: list[Receipt | None]) -> None:
        done = sum(receipt is not None for receipt in receipts)
        super().__init__(cause.code, f"{done:,} of {len(receipts):,} records have receipts; for the rest, {cause}")
        self.receipts = receipts
        """In the order given, with None for each record that has none."""


@dataclass(slots=True)
class _Draft:
    kind: str
    start_ms: int
    end_ms: int
    items: list[Item] = field(default_factory=list)
    size: int = 0
    waiters: list[asyncio.Future[ProvedBatch]] = field(default_factory=list)
    is_full: bool = False


class Writer:
    def __init__(self, ledger: Ledger, transfers: Transfers, order: str, order_key: bytes) -> None:
        self._ledger = ledger
        self._transfers = transfers
        self._order = order
        self._stream = Stream(ledger.network, ledger.profile.signer, order, order_key)
        self._loop = asyncio.get_running_loop()
        self._drafts: deque[_Draft] = deque()
        self._growing: dict[str, _Draft] = {}
        self._sending: set[asyncio.Task[None]] = set()
        self._dispatch_is_due = False

    def _place(self, item: Item, kind: str) -> _Draft:
        """Add a record to a draft, of which it is then the last."""
        data, time_ms, name = item
        size = len(data) + _RECORD_OVERHEAD_BYTES + 4 * len(name)
        draft = self._growing.get(kind)
        if draft and (
            draft.size + size > _BATCH_BYTES
            or not draft.end_ms - MAX_BATCH_SPAN_MS <= time_ms <= draft.start_ms + MAX_BATCH_SPAN_MS
        ):
            draft.is_full = True
        if draft is None or draft.is_full:
            draft = self._growing[kind] = _Draft(kind, time_ms, time_ms)
            self._drafts.append(draft)
        draft.items.append(item)
        draft.size += size
        if time_ms > draft.end_ms:
            draft.end_ms = time_ms
        elif time_ms < draft.start_ms:
            draft.start_ms = time_ms
        if draft.size >= _BATCH_BYTES or len(draft.items) >= MAX_BATCH_RECORDS:
            draft.is_full = True
        return draft

    def _wait_for(self, draft: _Draft) -> "asyncio.Future[ProvedBatch]":
        future = self._loop.create_future()
        draft.waiters.append(future)
        if not self._dispatch_is_due:
            self._dispatch_is_due = True
            self._loop.call_soon(self._dispatch)
        return future

    def add(self, item: Item, kind: str) -> tuple["asyncio.Future[ProvedBatch]", int]:
        """The batch that the record will be in, and its index there."""
        draft = self._place(item, kind)
        return self._wait_for(draft), len(draft.items) - 1

    async def add_many(self, items: Sequence[Item], kind: str) -> list[Receipt | WaysealError]:
        small = iter(await self._add_small([item for item in items if len(item[0]) <= MAX_INLINE_RECORD_BYTES], kind))
        return [
            next(small) if len(item[0]) <= MAX_INLINE_RECORD_BYTES else await self._add_large(item, kind)
            for item in items
        ]

    async def _add_large(self, item: Item, kind: str) -> Receipt | WaysealError:
        data, time_ms, name = item
        try:
            return await self.add_file(BytesIO(data), len(data), time_ms, name, kind, no_progress)
        except WaysealError as error:
            return error

    async def _add_small(self, items: list[Item], kind: str) -> list[Receipt | WaysealError]:
        runs: list[tuple[_Draft, int, int]] = []
        last, first = None, 0
        for item in items:
            draft = self._place(item, kind)
            if draft is not last:
                if last:
                    runs.append((last, first, len(last.items)))
                last, first = draft, len(draft.items) - 1
        if last:
            runs.append((last, first, len(last.items)))
        futures = [self._wait_for(draft) for draft, _, _ in runs]
        results: list[Receipt | WaysealError] = []
        for batch, (_, start, stop) in zip(await asyncio.gather(*futures, return_exceptions=True), runs, strict=True):
            if isinstance(batch, ProvedBatch):
                results += [Receipt(batch, index) for index in range(start, stop)]
            elif isinstance(batch, WaysealError):
                results += [batch] * (stop - start)
            else:
                raise batch
        return results

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        while self._drafts:
            draft = self._drafts[0]
            if len(self._sending) >= (_MAX_BATCHES if draft.is_full or len(self._drafts) > 1 else _EAGER_BATCHES):
                return
            self._drafts.popleft()
            if self._growing.get(draft.kind) is draft:
                del self._growing[draft.kind]
            task = self._loop.create_task(self._send(draft))
            self._sending.add(task)
            task.add_done_callback(self._sent)

    def _sent(self, task: "asyncio.Task[None]") -> None:
        self._sending.discard(task)
        self._dispatch()

    async def _send(self, draft: _Draft) -> None:
        try:
            batch = await self._notarise(self._stream.seal(draft.items), draft.kind)
        except BaseException as error:
            _fail(draft, error if isinstance(error, Exception) else _closed())
            if isinstance(error, Unavailable):
                # Those queued behind it have waited as long, and would each wait the whole timeout again.
                self._fail_queued(Unavailable(error.code, f"not sent, since an earlier batch failed: {error}"))
        else:
            for waiter in draft.waiters:
                if not waiter.done():
                    waiter.set_result(batch)

    async def _notarise(self, sealed: Sealed, kind: str) -> ProvedBatch:
        ledger, stream = self._ledger, self._stream.id
        id, transaction = self._stream.sign(sealed, kind, ledger.anchor)
        try:
            return ProvedBatch(id, await ledger.submit("notary", transaction), sealed.openings, ledger.trust)
        except WaysealError:
            if self._stream.id == stream:
                self._stream.restart()
            raise

    async def add_file(
        self, source: BinaryIO, size: int, time_ms: int, name: str, kind: str, progress: Progress
    ) -> Receipt:
        """`size` is only for `progress`."""
        abandoned = Event()
        try:
            start = await asyncio.to_thread(_read_fully, source, MAX_INLINE_RECORD_BYTES + 1, abandoned)
        except asyncio.CancelledError:
            abandoned.set()
            raise
        if len(start) <= MAX_INLINE_RECORD_BYTES:
            return Receipt(await self._notarise(self._stream.seal([(start, time_ms, name)]), kind), 0)
        pieces = chain([start], iter(partial(_read_fully, source, CHUNK_BYTES, abandoned), b""))

        def on_read(done: int) -> None:
            self._loop.call_soon_threadsafe(progress, "sealing", done, max(size, done))

        with TemporaryFile() as spool:
            try:
                key = self._stream.new_key()
                sealed, read = await asyncio.to_thread(seal_file, key, pieces, spool, time_ms, name, on_read)
            finally:
                abandoned.set()
            batch = await self._notarise(sealed, kind)
            assert isinstance(sealed.payload, PayloadRef)
            await self._transfers.upload(batch.id, self._order, sealed.payload, read, progress)
        return Receipt(batch, 0)

    def _fail_queued(self, error: Exception) -> None:
        self._growing.clear()
        while self._drafts:
            _fail(self._drafts.popleft(), error)

    async def close(self) -> None:
        self._fail_queued(_closed())
        await asyncio.sleep(0)
        for task in self._sending:
            task.cancel()
        await asyncio.gather(*self._sending, return_exceptions=True)


def _read_fully(source: BinaryIO, size: int, abandoned: Event) -> bytes:
    """A pipe gives what it has, which may be less than was asked for. A silent one must not outlast Ctrl-C."""
    read, ready, parts = source.read, None, []
    if isinstance(getattr(source, "raw", source), FileIO) and not S_ISREG(os.fstat(source.fileno()).st_mode):
        read, ready = getattr(source, "read1", read), select.poll()
        ready.register(source, select.POLLIN)
    while size and not abandoned.is_set():
        if ready is None or ready.poll(_POLL_MS):
            if not (more := read(size)):
                break
            parts.append(more)
            size -= len(more)
    if abandoned.is_set():
        raise _closed()
    return b"".join(parts)


def _closed() -> Refused:
    return Refused("closed", "the client was closed before the record had a receipt")


def _fail(draft: _Draft, error: Exception) -> None:
    for waiter in draft.waiters:
        if not waiter.done():
            waiter.set_exception(error)
