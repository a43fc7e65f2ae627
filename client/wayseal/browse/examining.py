"""The state of each record of a batch, found as a bundle's verifier would, but from the nodes."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import TypeVar

from wayseal.bundle.entries import read_entry
from wayseal.bundle.findings import BatchFinding
from wayseal.bundle.listing import ERASED, INTACT, PENDING, State
from wayseal.parts import Parts
from wayseal.recent import Recent
from wayseal.retention import Retention
from wayseal_protocol.batch import Notarised, Opening
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.facts import Erasure

T = TypeVar("T")

Found = tuple[Proved, Notarised]

_UNREADABLE = State("unreadable", "its payload, as the vehicle signed it, does not open to this record")
_ABSENCES = {
    "no-access": State("withheld", "you hold no key for it"),
    "pending": PENDING,
    "erased": ERASED,
    "unreadable": _UNREADABLE,
}
_BATCHES_AT_ONCE = 8
_REMEMBERED_BATCHES = 1024


@dataclass(frozen=True)
class Examined:
    proved: Proved
    finding: BatchFinding
    contents: dict[int, bytes]
    """By index, for the intact records. An uploaded batch has none: its bytes are checked when they are fetched."""

    def intact(self) -> list[tuple[int, Opening, bytes]]:
        return [(index, self.finding.openings[index], data) for index, data in self.contents.items()]


@dataclass(frozen=True)
class Summary:
    notarised: Notarised
    notarised_ms: int
    states: Counter[State]
    first: Opening | None


class _Unsettled(Exception):
    """Carries a summary that a grant or an upload could change, past the cache."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary


class Examiner:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._retention = Retention(parts)
        self._slots = asyncio.Semaphore(_BATCHES_AT_ONCE)
        self._summaries = Recent[tuple[bytes, bool], Summary](_REMEMBERED_BATCHES)

    async def _each(self, batches: Iterable[Found], look: Callable[[Found, bool], Awaitable[T]]) -> list[T]:
        """Erasures are asked for each time, since what has been opened before is still at hand."""
        batches = list(batches)
        orders = {notarised.batch.order for _, notarised in batches}
        facts = [fact for each in await asyncio.gather(*map(self._retention.of_order, orders)) for fact in each]
        erased = {(each.order, each.batch) for each in facts if isinstance(each, Erasure) and each.status == "erased"}

        async def in_turn(found: Found) -> T:
            _, it = found
            async with self._slots:
                return await look(found, any((it.batch.order, id) in erased for id in (b"", it.id, it.signed_id)))

        return await asyncio.gather(*map(in_turn, batches))

    async def _examine(self, found: Found, is_erased: bool) -> Examined:
        proved, notarised = found
        entry = read_entry(proved, self._parts.ledger.network)
        if is_erased:
            return Examined(proved, BatchFinding.all(entry, notarised, ERASED), {})
        try:
            opened = await self._parts.reader.open(notarised)
        except (Refused, Unproved) as error:
            if error.code not in _ABSENCES:
                raise
            return Examined(proved, BatchFinding.all(entry, notarised, _ABSENCES[error.code]), {})
        finding, contents = BatchFinding.all(entry, notarised, INTACT), {}
        finding.openings.update(enumerate(opened.openings))
        if (plaintext := opened.plaintext) is not None:
            for index, opening in enumerate(opened.openings):
                data = plaintext[opened.offsets[index] : opened.offsets[index + 1]]
                if len(data) == opening.size and sha256(data).digest() == opening.sha256:
                    contents[index] = data
                else:
                    finding.states[index] = _UNREADABLE
        return Examined(proved, finding, contents)

    async def _summarise(self, found: Found, is_erased: bool) -> Summary:
        async def make() -> Summary:
            finding = (await self._examine(found, is_erased)).finding
            summary = Summary(found[1], found[0].leaf.time_ms, Counter(finding.states), finding.openings.get(0))
            if finding.states[0].status in ("pending", "withheld"):
                raise _Unsettled(summary)
            return summary

        try:
            return await self._summaries.get((found[1].id, is_erased), make)
        except _Unsettled as unsettled:
            return unsettled.summary

    async def examine(self, batches: Iterable[Found]) -> list[Examined]:
        return await self._each(batches, self._examine)

    async def summarise(self, batches: Iterable[Found]) -> list[Summary]:
        return await self._each(batches, self._summarise)

    async def record(self, record: str) -> tuple[Examined, int]:
        """A record's batch, and its index there."""
        proved, notarised, index = await self._parts.reader.locate(record)
        (examined,) = await self.examine([(proved, notarised)])
        return examined, index
