"""Finding an order's records: by query, or as they arrive."""

import re
from collections.abc import AsyncIterator

from wayseal.ledger import Ledger
from wayseal.reader import Reader
from wayseal.records import Record, records_of
from wayseal_protocol.api import Find
from wayseal_protocol.batch import Notarised, is_evidence
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import encode

_CURSOR = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,4}))?")


class Search:
    def __init__(self, ledger: Ledger, reader: Reader) -> None:
        self._ledger = ledger
        self._reader = reader

    async def page(
        self, order: str, vehicle: str | None, kind: str | None, since_ms: int, until_ms: int, cursor: bytes
    ) -> tuple[list[tuple[Proved, Notarised]], bytes | None]:
        """One page of the batches that overlap the window, and the cursor of the next."""

        def check(leaves: list[Proved]) -> None:
            for _, _, _, batch, accepted in (Notarised.read(proved.leaf) for proved in leaves):
                fits = batch.order == order and vehicle in (None, accepted.vehicle) and kind in (None, batch.kind)
                if not (fits and batch.start_ms <= until_ms and batch.end_ms >= since_ms):
                    raise Unproved("bad-answer", "the node gave a batch that the query does not ask for")

        arguments = encode((order, vehicle, kind, since_ms, until_ms, cursor))
        leaves, following = await self._ledger.find(Find("notary", "evidence", "query", arguments), check)
        return [(proved, Notarised.read(proved.leaf)) for proved in leaves], following

    async def batches(
        self, order: str, vehicle: str | None, kind: str | None, since_ms: int, until_ms: int
    ) -> AsyncIterator[tuple[Proved, Notarised]]:
        """All those that overlap the window."""
        cursor: bytes | None = b""
        while cursor is not None:
            found, cursor = await self.page(order, vehicle, kind, since_ms, until_ms, cursor)
            for proved, notarised in found:
                self._reader.remember(proved, notarised)
                yield proved, notarised

    async def records(
        self, order: str, vehicle: str | None, kind: str | None, since_ms: int, until_ms: int
    ) -> AsyncIterator[Record]:
        async for proved, notarised in self.batches(order, vehicle, kind, since_ms, until_ms):
            records = records_of(proved, notarised)
            if notarised.batch.start_ms < since_ms or notarised.batch.end_ms > until_ms:
                records = await self._within(notarised, records, since_ms, until_ms)
            for record in records:
                yield record

    async def _within(self, notarised: Notarised, records: list[Record], since_ms: int, until_ms: int) -> list[Record]:
        """Each record's own time is sealed. A batch on the window's edge that cannot be opened is listed whole."""
        try:
            openings = (await self._reader.open(notarised)).openings
        except (Refused, Unproved):
            return records
        return [record for record, each in zip(records, openings, strict=True) if since_ms <= each.time_ms <= until_ms]

    async def latest_cursor(self, order: str) -> str:
        return str(await self._ledger.view("notary", "topics", "length", order_topic(order), shape=int))

    async def subscribe(self, order: str, cursor: str | None, *, follow: bool) -> AsyncIterator[Record]:
        """A cursor is the number of one of the order's entries, and the index of the last record taken from it."""
        if not (match := _CURSOR.fullmatch((cursor or "0").strip())):
            raise Refused("bad-cursor", f"{cursor!r} is not a cursor from a subscription")
        entry, taken = int(match[1]), None if match[2] is None else int(match[2]) + 1
        after = entry if taken is None else max(0, entry - 1)
        async for count, proved in self._ledger.follow("notary", order_topic(order), after, wait=follow):
            header = read_header(proved.leaf.header)
            if stored := proved.leaf.outcome.event("payloads", "stored", bytes):
                proved, notarised = await self._patiently(stored, follow)
            elif is_evidence(header) and header.payload and header.payload.inline:
                notarised = Notarised.read(proved.leaf)
                self._reader.remember(proved, notarised)
            else:
                continue
            for record in records_of(proved, notarised, count)[taken if count == entry else 0 :]:
                yield record

    async def _patiently(self, batch: bytes, follow: bool) -> tuple[Proved, Notarised]:
        while True:
            try:
                return await self._reader.batch(batch)
            except Unavailable:
                if not follow:
                    raise
