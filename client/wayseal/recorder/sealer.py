"""From records to batches in the spool.

A batch for an order whose key the vehicle lacks is *held*: sealed to the vehicle's own key, and signed for an order
that cannot exist, so that nobody can slip records into the spool for the vehicle to sign later. Once the key is known
it is *released*: sealed and signed afresh for its real order.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import BinaryIO, NamedTuple

from cryptography.cobblestone import Cobblestone256Decryptor
from cryptography.exceptions import InvalidTag

from wayseal.profile import Profile
from wayseal.recorder.folder import SpoolFull
from wayseal.recorder.spool import Entry, Spool
from wayseal.stream import Item, Position, Sealed, Stream, seal_file
from wayseal_protocol.batch import (
    BODY_CONTEXT,
    END_OF_TRIP,
    Notarised,
    batch_key,
    capsule_context,
    front_end,
    read_front,
    read_submission,
    record_id,
)
from wayseal_protocol.errors import Refused, Unproved, WaysealError
from wayseal_protocol.facts import Order
from wayseal_protocol.limits import CHUNK_BYTES, KIB, MAX_BATCH_RECORDS, MAX_BATCH_SPAN_MS
from wayseal_protocol.sealing import decrypt, unreadable
from wayseal_protocol.transaction import check_transaction

BATCH_BYTES = 128 * KIB
"""A larger record is bulk: its header goes first, and its payload is uploaded once no header is waiting."""

_NO_ORDER = "0" * 32
_RECORD_OVERHEAD_BYTES = 80


class Draft(NamedTuple):
    """A sealed batch that has yet to be signed."""

    kind: str
    sealed: Sealed
    payload: bytes
    body: str | None = None

    @property
    def size(self) -> int:
        return len(self.payload) if isinstance(self.sealed.payload, bytes) else self.sealed.payload.size


def _runs(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Each fits one batch."""
    run: list[Item] = []
    size = start_ms = end_ms = 0
    for item in items:
        data, time_ms, name = item
        weight = len(data) + _RECORD_OVERHEAD_BYTES + 4 * len(name)
        size, start_ms, end_ms = size + weight, min(start_ms, time_ms), max(end_ms, time_ms)
        if run and (size > BATCH_BYTES or len(run) == MAX_BATCH_RECORDS or end_ms - start_ms > MAX_BATCH_SPAN_MS):
            yield run
            run = []
        if not run:
            size, start_ms, end_ms = weight, time_ms, time_ms
        run.append(item)
    if run:
        yield run


class Sealer:
    """For one trip and one order. Without `order`, its batches are held for `label`."""

    def __init__(self, profile: Profile, spool: Spool, trip: bytes, label: str, order: Order | None) -> None:
        self._is_holding = order is None
        self._profile, self._spool, self._trip = profile, spool, trip
        self._label = order.id if order else label
        id, key = (order.id, order.public_key) if order else (_NO_ORDER, profile.opener.public_key)
        self._stream = Stream(spool.network, profile.signer, id, key)
        # A trip that is redirected halfway must not leave one stream across two orders.
        self.stream_id = sha256(trip + id.encode()).digest()[:16]

    def seal(self, stack: ExitStack, kind: str, items: Iterable[Item]) -> list[Draft]:
        """The bodies of large records last only as long as `stack`, unless they are `put` by then."""
        drafts = []
        for run in _runs(items):
            data, time_ms, name = run[0]
            if len(data) > BATCH_BYTES:
                drafts.append(self.seal_large(stack, kind, [data], time_ms, name))
            else:
                drafts.append(self.seal_small(kind, run))
        return drafts

    def seal_small(self, kind: str, items: list[Item]) -> Draft:
        sealed = self._stream.seal(items)
        assert isinstance(sealed.payload, bytes)
        return Draft(kind, sealed, sealed.payload)

    def seal_large(
        self,
        stack: ExitStack,
        kind: str,
        pieces: Iterable[bytes],
        time_ms: int,
        name: str,
        on_read: Callable[[int], None] = lambda _: None,
    ) -> Draft:
        def check(size: int) -> None:
            on_read(size)
            self._spool.require_room(size, bulk=True, written=size)

        body = stack.enter_context(self._spool.new_body())
        sealed, read = seal_file(self._stream.new_key(), pieces, body, time_ms, name, check)
        return Draft(kind, sealed, read(0, front_end(read(0, 4))), self._spool.sync_body(body))

    def put(self, draft: Draft, number: int | None = None) -> tuple[int, list[str | None]]:
        """Inside `Spool.writing`. Returns the batch's number there and its records' ids, which held ones lack."""
        spool, stream, count = self._spool, self._stream, len(draft.sealed.openings)
        stream.position = Position(self.stream_id) if self._is_holding else spool.position(self.stream_id)
        id, signed = stream.sign(draft.sealed, draft.kind, spool.anchor())
        size = draft.size + len(signed.header)
        entry = Entry(
            number,
            self._trip,
            self._label,
            count,
            size,
            draft.body,
            None,
            signed.header,
            signed.signature,
            draft.payload,
        )
        if self._is_holding:
            return spool.put(entry, "held"), [None] * count
        spool.advance(stream.position, ended=draft.kind == END_OF_TRIP)
        return spool.put(entry, "waiting"), [record_id(id, index) for index in range(count)]

    def release(self, entries: list[Entry], stored: dict[int, Notarised], on_read: Callable[[int], None]) -> int:
        """Replace held batches, which are the oldest of this trip, by the same records for this order.

        One whose place in the stream is among `stored` was released from another copy of the spool, and is dropped.
        Returns how many records those have.
        """
        spool, repeated = self._spool, 0
        if not entries:
            return 0
        with ExitStack() as stack:
            drafts = [self._reseal_or_explain(stack, entry, on_read) for entry in entries]
            with spool.writing():
                if spool.held(self._trip, entries[0].label, len(entries)) != entries:
                    # Another process has released or redirected them meanwhile.
                    return 0
                for entry, draft in zip(entries, drafts, strict=True):
                    position = spool.position(self.stream_id)
                    past = position._replace(sequence=position.sequence + entry.records)
                    if (same := stored.get(position.sequence)) and same.batch.count == entry.records:
                        spool.advance(past._replace(previous=same.signed_id), ended=same.batch.kind == END_OF_TRIP)
                        spool.remove(entry)
                        repeated += entry.records
                    elif isinstance(draft, Draft):
                        number, (record, *_) = self.put(draft, entry.number)
                        spool.name_file(number, str(record))
                    else:
                        # Its place is left empty, so that the loss shows on the chain as a gap.
                        spool.advance(past)
                        spool.mark(entry, "damaged", draft)
        for entry in entries:
            spool.drop_body(entry.body)
        return repeated

    def _reseal_or_explain(self, stack: ExitStack, entry: Entry, on_read: Callable[[int], None]) -> Draft | str:
        try:
            return self._reseal(stack, entry, on_read)
        except WaysealError as error:
            if isinstance(error, SpoolFull) or error.code == "spool-failed":
                raise
            return error.message

    def _reseal(self, stack: ExitStack, entry: Entry, on_read: Callable[[int], None]) -> Draft:
        profile, network = self._profile, self._spool.network
        header = check_transaction(entry.transaction, network, "notary")
        batch, _ = read_submission(header)
        if header.signer != profile.signer.public_key or batch.order != _NO_ORDER:
            raise Refused("damaged", f"the held batch is not one that {profile.name} signed as held")
        front = read_front(entry.payload)
        secret = profile.opener.open_capsule(front.capsule, capsule_context(network, _NO_ORDER))
        key = batch_key(secret, header.signer, header.nonce)
        openings = front.open_manifest(key, batch)
        if entry.body is None:
            plain = decrypt(key, BODY_CONTEXT, memoryview(entry.payload)[front_end(entry.payload) :])
            ranges = pairwise([0, *accumulate(each.size for each in openings)])
            items = [(plain[a:b], each.time_ms, each.name) for (a, b), each in zip(ranges, openings, strict=True)]
            return self.seal_small(batch.kind, items)
        with self._spool.open_body(entry.body) as body:
            draft = self.seal_large(
                stack, batch.kind, _decrypted(key, body), openings[0].time_ms, openings[0].name, on_read
            )
        if draft.sealed.openings[0].sha256 != openings[0].sha256:
            raise Unproved("altered", "the held file is not the one that was recorded")
        return draft


def _decrypted(key: bytes, body: BinaryIO) -> Iterator[bytes]:
    decryptor = Cobblestone256Decryptor(key, BODY_CONTEXT)
    try:
        yield from map(decryptor.update, iter(partial(body.read, CHUNK_BYTES), b""))
        yield decryptor.finalize()
    except InvalidTag:
        raise unreadable() from None
