"""Opening batches: from a record's id to its bytes, checked against what the vehicle signed."""

from collections import deque
from hashlib import sha256
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from cryptography.cobblestone import Cobblestone256Decryptor
from cryptography.exceptions import InvalidTag

from wayseal.keychain import Keychain
from wayseal.ledger import Ledger
from wayseal.recent import Recent
from wayseal.transfers import Progress, Transfers, no_progress
from wayseal_protocol.api import Find
from wayseal_protocol.batch import BODY_CONTEXT, Notarised, Opening, front_end, parse_record_id, read_front, record_id
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.limits import MAX_INLINE_BYTES
from wayseal_protocol.sealing import decrypt, unreadable
from wayseal_protocol.wire import encode

_USUAL_FRONT_BYTES = 4096


class Opened(NamedTuple):
    key: bytes
    openings: list[Opening]
    offsets: list[int]
    """Where each record starts in the plaintext."""
    body_start: int
    plaintext: bytes | None
    """Only for an inline payload."""


def _pending() -> Refused:
    return Refused("pending", "the record's header is notarised, but its upload is not complete")


class Reader:
    def __init__(self, ledger: Ledger, transfers: Transfers, keychain: Keychain) -> None:
        self._ledger = ledger
        self._transfers = transfers
        self._keychain = keychain
        self._batches = Recent[bytes, tuple[Proved, Notarised]](512)
        self._opened = Recent[bytes, Opened](8)
        self._stored = deque[bytes](maxlen=64)

    def remember(self, proved: Proved, notarised: Notarised) -> None:
        self._batches.put(notarised.id, (proved, notarised))

    async def batch(self, id: bytes) -> tuple[Proved, Notarised]:
        async def look_up() -> tuple[Proved, Notarised]:
            proved = await self._ledger.lookup("notary", id)
            return proved, Notarised.read(proved.leaf)

        return await self._batches.get(id, look_up)

    async def _is_stored(self, notarised: Notarised) -> bool:
        if notarised.payload.inline or notarised.id in self._stored:
            return True
        if not await self._transfers.stored(notarised.id, notarised.batch.order):
            return False
        self._stored.append(notarised.id)
        return True

    async def _stored_hand_in(self, signed_id: bytes) -> tuple[Proved, Notarised] | None:
        def check(leaves: list[Proved]) -> None:
            if any(Notarised.read(each.leaf).signed_id != signed_id for each in leaves):
                raise Unproved("bad-answer", "the receipt is for another batch")

        leaves, _ = await self._ledger.find(Find("notary", "evidence", "hand_ins", encode((signed_id,))), check)
        for proved in leaves:
            if await self._is_stored(notarised := Notarised.read(proved.leaf)):
                return proved, notarised
        return None

    async def require_stored(self, signed_id: bytes) -> None:
        """Raises unless receipts prove that a quorum holds this batch, from its vehicle or handed in."""
        _, notarised, _ = await self.locate(record_id(signed_id, 0))
        if not await self._is_stored(notarised):
            raise _pending()

    async def locate(self, record: str) -> tuple[Proved, Notarised, int]:
        """The id that a vehicle gave a record also leads to it once it has been handed in."""
        id, index = parse_record_id(record)
        try:
            proved, notarised = await self.batch(id)
        except Refused:
            if (found := await self._stored_hand_in(id)) is None:
                raise
            proved, notarised = found
        else:
            if not await self._is_stored(notarised):
                proved, notarised = await self._stored_hand_in(notarised.signed_id) or (proved, notarised)
        if index >= notarised.batch.count:
            raise Refused("not-found", f"there is no record {record}: its batch has {notarised.batch.count:,}")
        return proved, notarised, index

    async def open(self, notarised: Notarised) -> Opened:
        return await self._opened.get(notarised.id, lambda: self._open(notarised))

    async def _open(self, notarised: Notarised) -> Opened:
        await self._keychain.require(notarised)
        id, ref, transfers = notarised.id, notarised.payload, self._transfers
        if ref.inline:
            payload = await transfers.read_whole("notary", id, ref)
            opened = self._open_front(notarised, payload)
            return opened._replace(
                plaintext=decrypt(opened.key, BODY_CONTEXT, memoryview(payload)[opened.body_start :])
            )
        if not await self._is_stored(notarised):
            raise _pending()

        async def read(node: str) -> Opened | None:
            start = await transfers.read_range(node, "notary", id, 0, min(ref.size, _USUAL_FRONT_BYTES))
            try:
                if len(start) < (end := min(ref.size, front_end(start))):
                    start += await transfers.read_range(node, "notary", id, len(start), end)
                return self._open_front(notarised, start)
            except Unproved as error:
                if error.code != "unreadable":
                    raise
                return None

        if found := await self._ledger.failover.attempt("notary", read):
            return found
        # Only the digest of the whole payload tells whether the node altered it or the vehicle signed it so.
        await transfers.download(id, ref, head := _Head(), no_progress)
        return self._open_front(notarised, bytes(head.kept))

    def _open_front(self, notarised: Notarised, start: bytes) -> Opened:
        try:
            front = read_front(start)
            key = self._keychain.key_of(notarised, front)
            openings = front.open_manifest(key, notarised.batch)
        except Refused as error:
            raise Unproved("unreadable", error.message) from None
        return Opened(key, openings, [0, *accumulate(each.size for each in openings)], front_end(start), None)

    async def copy(self, record: str, sink: BinaryIO, progress: Progress) -> Opening:
        """Write a record's bytes to an empty, seekable `sink`. They are sound only if this returns."""
        _, notarised, index = await self.locate(record)
        opened = await self.open(notarised)
        cutter = _Cutter(opened, opened.offsets[index], opened.offsets[index + 1], sink)
        if opened.plaintext is None:
            await self._transfers.download(notarised.id, notarised.payload, cutter, progress)
            cutter.finish_decrypting()
        else:
            cutter.take(opened.plaintext)
        opening = opened.openings[index]
        if cutter.digest.digest() != opening.sha256 or sink.tell() != opening.size:
            raise Unproved("unreadable", f"the vehicle sealed other bytes than it signed for as record {record}")
        return opening

    async def copy_body(self, notarised: Notarised, opened: Opened, sink: BinaryIO, progress: Progress) -> None:
        """Write all of an uploaded batch's records to an empty, seekable `sink`. The caller checks each one's hash."""
        cutter = _Cutter(opened, 0, opened.offsets[-1], sink)
        await self._transfers.download(notarised.id, notarised.payload, cutter, progress)
        cutter.finish_decrypting()


class _Head:
    """Keeps as much of a payload as its front can be."""

    def __init__(self) -> None:
        self.kept = bytearray()

    def restart(self) -> None:
        self.kept.clear()

    def feed(self, data: bytes) -> None:
        self.kept += data[: MAX_INLINE_BYTES - len(self.kept)]


class _Cutter:
    """Decrypts a payload as it arrives, and keeps one range of it."""

    def __init__(self, opened: Opened, start: int, stop: int, sink: BinaryIO) -> None:
        self._opened = opened
        self._start, self._stop = start, stop
        self._sink = sink
        self.restart()

    def restart(self) -> None:
        self._sink.seek(0)
        self._sink.truncate()
        self.digest = sha256()
        self._decryptor = Cobblestone256Decryptor(self._opened.key, BODY_CONTEXT)
        self._front_left = self._opened.body_start
        self._offset = 0

    def feed(self, data: bytes) -> None:
        body, self._front_left = memoryview(data)[self._front_left :], max(0, self._front_left - len(data))
        try:
            self.take(self._decryptor.update(body))
        except InvalidTag:
            raise unreadable() from None

    def finish_decrypting(self) -> None:
        try:
            self.take(self._decryptor.finalize())
        except InvalidTag:
            raise unreadable() from None

    def take(self, plaintext: bytes) -> None:
        part = memoryview(plaintext)[max(0, self._start - self._offset) : max(0, self._stop - self._offset)]
        self._offset += len(plaintext)
        self.digest.update(part)
        self._sink.write(part)
