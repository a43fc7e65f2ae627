"""All that some vehicles recorded in a short time, checked and made ready to draw."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import compress

from wayseal import kinds
from wayseal.browse.evidence import Wanted, search
from wayseal.browse.examining import Examiner, Found
from wayseal.browse.paging import Paged, read_cursor, write_cursor
from wayseal.bundle.findings import BatchFinding, Run
from wayseal.bundle.gaps import Gap, find_gaps
from wayseal.bundles import AFTER_CRASH_MS, BEFORE_CRASH_MS
from wayseal.inputs import check_name, to_ms, window_ms
from wayseal.ledger import Ledger
from wayseal.parts import Parts
from wayseal.report.observations import Observations
from wayseal_protocol.accident import CONTRACT, Accident, accident_in
from wayseal_protocol.api import Find
from wayseal_protocol.batch import record_id
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.limits import MAX_INLINE_BYTES, MAX_TIME_MS, MIB, PAGE_ROWS
from wayseal_protocol.wire import encode

MAX_BATCHES, MAX_RECORDS, _MAX_BYTES = 2000, 100_000, 256 * MIB
"""For all vehicles together."""
_MAX_VIDEOS = 12
_AT_ONCE = 32


@dataclass
class Incident:
    batches: list[BatchFinding] = field(default_factory=list)
    observations: Observations = field(default_factory=Observations)
    gaps: list[Gap] = field(default_factory=list)
    """Batches outside the window may lie in one, so its number of records is an upper bound."""
    videos: list[Run] = field(default_factory=list)
    """Nearest the crash first. A video has only one time, so it may cover the window from outside it."""
    closed_orders: list[str] = field(default_factory=list)
    """Those that this identity is no party to."""
    is_cut: bool = False
    """The window holds more than the limits, and only its start is here."""


async def accidents(
    ledger: Ledger, vehicle: str | None, since: datetime | None, until: datetime | None, cursor: str = ""
) -> Paged[Accident]:
    """Those that this identity may read, oldest first."""

    def read(leaves: list[Proved]) -> list[Accident]:
        found = [accident for each in leaves if (accident := accident_in(each.leaf))]
        if len(found) != len(leaves):
            raise Unproved("bad-answer", "the receipt is not for an accident")
        return found

    vehicle = check_name(vehicle, "vehicle") if vehicle else None
    arguments = encode((vehicle, None, *window_ms(since, until), read_cursor(cursor, bytes, b"")))
    leaves, following = await ledger.find(Find("notary", CONTRACT, "query", arguments), read)
    return Paged(read(leaves), write_cursor(following) if following else None)


def _widened(wanted: Wanted, before_ms: int, after_ms: int) -> Wanted:
    since_ms, until_ms = max(0, wanted.since_ms - before_ms), min(MAX_TIME_MS, wanted.until_ms + after_ms)
    return replace(wanted, since_ms=since_ms, until_ms=until_ms)


def around(accident: Accident, before_ms: int, after_ms: int) -> list[Wanted]:
    """Each reporting party's records, by its own clock, which also dated its report."""
    return [
        _widened(Wanted(order, party.vehicle, None, party.time_ms, party.time_ms), before_ms, after_ms)
        for party in accident.parties
        for order in party.orders
    ]


async def _is_real(parts: Parts, order: str | None, gap: Gap) -> bool:
    """A party is refused a batch only if the chain lacks it, rejected it, or has it under another order."""
    try:
        found = await parts.reader.locate(record_id(bytes.fromhex(gap.batch), 0)) if gap.batch else None
    except Refused:
        return True
    return found is None or found[1].batch.order != order


async def _gaps(parts: Parts, wanted: Wanted, batches: list[Found]) -> list[Gap]:
    """A window's edges, and a batch dated outside it, look like gaps. So the chain is asked about each."""
    after = replace(wanted, since_ms=wanted.until_ms, until_ms=MAX_TIME_MS)
    ends = replace(wanted, kind=kinds.END_OF_TRIP, until_ms=MAX_TIME_MS)
    pages = await asyncio.gather(search(parts, after, size=PAGE_ROWS), search(parts, ends, size=PAGE_ROWS))
    known = {each.id: each for _, each in (*batches, *pages[0].rows, *pages[1].rows)}
    streams = {each.batch.stream.hex() for _, each in batches}

    def is_near(gap: Gap) -> bool:
        if gap.records is None and pages[1].following:
            return False
        times_ms = [to_ms(moment) for moment in (gap.since, gap.until) if moment]
        return gap.stream in streams and min(times_ms) <= wanted.until_ms

    near, real = [gap for gap in find_gaps(known.values()) if is_near(gap)], list[Gap]()
    for at in range(0, len(near), _AT_ONCE):
        some = near[at : at + _AT_ONCE]
        real += compress(some, await asyncio.gather(*(_is_real(parts, wanted.order, gap) for gap in some)))
    return real


def _affordable(batches: list[Found], share: float) -> list[Found]:
    records = size = 0
    for at, (_, notarised) in enumerate(batches):
        records, size = records + notarised.batch.count, size + min(notarised.payload.size, MAX_INLINE_BYTES)
        if at and (records > share * MAX_RECORDS or size > share * _MAX_BYTES):
            return batches[:at]
    return batches


async def _videos(parts: Parts, examiner: Examiner, wanted: Wanted, accident: Accident | None) -> list[Run]:
    party = accident.party(wanted.vehicle) if accident and wanted.vehicle else None
    moment_ms = party.time_ms if party else (wanted.since_ms + wanted.until_ms) // 2

    def distance_ms(found: Found) -> int:
        return abs(found[1].batch.start_ms - moment_ms)

    within = replace(wanted, kind=kinds.VIDEO)
    windows = (within, _widened(within, BEFORE_CRASH_MS, AFTER_CRASH_MS))
    found = {each[1].id: each for window in windows for each in (await search(parts, window, size=PAGE_ROWS)).rows}
    nearest = await examiner.examine(sorted(found.values(), key=distance_ms)[:_MAX_VIDEOS])
    return [run for each in nearest for run in each.finding.runs()][:_MAX_VIDEOS]


async def incident(
    parts: Parts, examiner: Examiner, windows: Sequence[Wanted], accident: Accident | None = None
) -> Incident:
    """Each window names one order and no kind, since a stream's gaps show only among all of its batches."""
    found = Incident()
    for wanted in windows:
        try:
            page = await search(parts, wanted, size=max(1, MAX_BATCHES // len(windows)))
        except Refused as refusal:
            if refusal.code != "no-access":
                raise
            found.closed_orders = sorted({*found.closed_orders, str(wanted.order)})
            continue
        batches = _affordable(page.rows, 1 / len(windows))
        if page.following or len(batches) < len(page.rows):
            found.is_cut, reached_ms = True, batches[-1][1].batch.start_ms if batches else 0
            wanted = replace(wanted, until_ms=max(wanted.since_ms, reached_ms))
        for at in range(0, len(batches), _AT_ONCE):
            for each in await examiner.examine(batches[at : at + _AT_ONCE]):
                found.batches.append(each.finding)
                found.observations.take(each.finding.notarised, each.intact())
        found.gaps += await _gaps(parts, wanted, batches)
        found.videos += await _videos(parts, examiner, wanted, accident)
    return found
