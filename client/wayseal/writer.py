"""Submitting records to one order. Records that arrive together share a batch, and a lone one leaves at once."""

import asyncio
import os
import select
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO, FileIO
from itertools import chain, repeat
from stat import S_ISREG
from tempfile import TemporaryFile
from threading import Event
from typing import Any, BinaryIO

from wayseal.ledger import Ledger
from wayseal.receipt import ProvedBatch, Receipt
from wayseal.stream import Sealed, Stream, seal_file
from wayseal.transfers import Progress, Transfers, no_progress
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.heap import reuse_large_buffers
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

Placed = tuple[asyncio.Future[ProvedBatch], int]
"""The batch that some records will be in, and the index there of the first."""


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
    datas: list[bytes] = field(default_factory=list)
    times_ms: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """In columns, since a tuple for each record would keep the garbage collector busy."""
    size: int = 0
    waiters: list[asyncio.Future[ProvedBatch]] = field(default_factory=list)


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
        reuse_large_buffers()

    def _draft_for(self, count: int, kind: str, size: int, start_ms: int, end_ms: int) -> tuple[_Draft, Placed]:
        """Book room for records that can share a batch. `size` and the times are those of them all."""
        draft = self._growing.get(kind)
        if draft and (
            draft.size + size > _BATCH_BYTES
            or len(draft.datas) + count > MAX_BATCH_RECORDS
            or end_ms - draft.start_ms > MAX_BATCH_SPAN_MS
            or draft.end_ms - start_ms > MAX_BATCH_SPAN_MS
        ):
            draft = None
        if draft is None:
            draft = self._growing[kind] = _Draft(kind, start_ms, end_ms)
            self._drafts.append(draft)
            if not self._dispatch_is_due:
                self._dispatch_is_due = True
                self._loop.call_soon(self._dispatch)
        future = self._loop.create_future()
        draft.size += size
        draft.waiters.append(future)
        if end_ms > draft.end_ms:
            draft.end_ms = end_ms
        if start_ms < draft.start_ms:
            draft.start_ms = start_ms
        return draft, (future, len(draft.datas))

    def add(self, data: bytes, time_ms: int, name: str, kind: str) -> Placed:
        size = len(data) + _RECORD_OVERHEAD_BYTES + 4 * len(name)
        draft, placed = self._draft_for(1, kind, size, time_ms, time_ms)
        draft.datas.append(data)
        draft.times_ms.append(time_ms)
        draft.names.append(name)
        return placed

    def _place_many(self, datas: list[bytes], times_ms: list[int], kind: str) -> Iterator[tuple[int, Placed | None]]:
        """Runs of records that can share a batch, each with its length. A record too large for one is not placed."""
        count, start_ms, end_ms = len(datas), min(times_ms), max(times_ms)
        size = sum(map(len, datas)) + _RECORD_OVERHEAD_BYTES * count
        if count > 1 and (size > _BATCH_BYTES or end_ms - start_ms > MAX_BATCH_SPAN_MS):
            for half in (slice(count // 2), slice(count // 2, count)):
                yield from self._place_many(datas[half], times_ms[half], kind)
        elif len(datas[0]) > MAX_INLINE_RECORD_BYTES:
            yield 1, None
        else:
            draft, placed = self._draft_for(count, kind, size, start_ms, end_ms)
            draft.datas += datas
            draft.times_ms += times_ms
            draft.names += [""] * count
            yield count, placed

    async def add_many(self, datas: list[bytes], times_ms: list[int], kind: str) -> list[Receipt]:
        runs = list(self._place_many(datas, times_ms, kind)) if datas else []
        receipts: list[Any] = []
        failure = None
        try:
            for count, placed in runs:
                try:
                    if placed:
                        receipts += map(Receipt, repeat(await placed[0]), range(placed[1], placed[1] + count))
                    else:
                        data, time_ms = datas[len(receipts)], times_ms[len(receipts)]
                        receipts.append(await self.add_file(BytesIO(data), len(data), time_ms, "", kind, no_progress))
                except WaysealError as error:
                    failure = failure or error
                    receipts += [None] * count
        except BaseException:
            for future in (placed[0] for _, placed in runs if placed):
                future.cancel()
            raise
        if failure:
            raise PartlySubmitted(failure, receipts) if any(receipts) else failure
        return receipts

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        while self._drafts:
            draft = self._drafts[0]
            is_full = draft.size >= _BATCH_BYTES or len(self._drafts) > 1
            if len(self._sending) >= (_MAX_BATCHES if is_full else _EAGER_BATCHES):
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
            sealed = self._stream.seal_columns(draft.datas, draft.times_ms, draft.names)
            batch = await self._notarise(sealed, draft.kind)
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
