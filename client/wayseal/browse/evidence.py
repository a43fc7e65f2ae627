"""Finding batches: the newest of an order, or by vehicle, kind and claimed time."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from wayseal.browse.examining import Found
from wayseal.browse.paging import Paged, mine, read_cursor, write_cursor
from wayseal.inputs import check_id, check_name, window_ms
from wayseal.parts import Parts
from wayseal_protocol.batch import Notarised, is_evidence
from wayseal_protocol.facts import Order
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import Count

PAGE_BATCHES = 25
_LEAST_QUERIES, _SEARCH_S = 32, 2.0
"""A search that has made so many queries and taken so long gives a short page, whose cursor goes on from there."""


@dataclass(frozen=True)
class Wanted:
    order: str | None = None
    """None for every order that this identity is party to."""
    vehicle: str | None = None
    kind: str | None = None
    since_ms: int = 0
    until_ms: int = MAX_TIME_MS

    @classmethod
    def checked(
        cls, order: str | None, vehicle: str | None, kind: str | None, since: datetime | None, until: datetime | None
    ) -> Self:
        return cls(
            check_id(order, "an order") if order else None,
            check_name(vehicle, "vehicle") if vehicle else None,
            check_name(kind, "kind") if kind else None,
            *window_ms(since, until),
        )


class _Place(NamedTuple):
    """Where a search goes on. It names a batch, so evidence that arrives meanwhile shifts nothing."""

    orders_cursor: str = ""
    order: str = ""
    cursor: bytes = b""
    after: tuple[int, int] = (-1, -1)


def _rank(found: Found) -> tuple[int, int]:
    return found[1].batch.start_ms, found[0].proof.position


async def search(parts: Parts, wanted: Wanted, cursor: str = "", size: int = PAGE_BATCHES) -> Paged[Found]:
    """The batches that overlap the window, order by order and then by claimed time."""
    place, found, queries = read_cursor(cursor, _Place, _Place()), list[Found](), 0
    filters = (wanted.vehicle, wanted.kind, wanted.since_ms, wanted.until_ms)
    deadline = time.monotonic() + _SEARCH_S
    while True:
        if wanted.order:
            ids, more_orders = [wanted.order], None
        else:
            orders = await mine(parts.ledger, "orders", Order, place.orders_cursor)
            ids, more_orders = [each.id for each in orders.rows if each.id >= place.order], orders.following
        for id in ids:
            if id != place.order:
                place = _Place(place.orders_cursor, id)
            while True:
                if len(found) == size or (queries >= _LEAST_QUERIES and time.monotonic() >= deadline):
                    return Paged(found, write_cursor(place))
                batches, following = await parts.search.page(id, *filters, place.cursor)
                fresh, room, queries = [b for b in batches if _rank(b) > place.after], size - len(found), queries + 1
                found += fresh[:room]
                if len(fresh) > room:
                    return Paged(found, write_cursor(place._replace(after=_rank(found[-1]))))
                if following is None:
                    break
                place = place._replace(cursor=following)
        if more_orders is None:
            return Paged(found, None)
        place = _Place(more_orders)


async def latest(parts: Parts, order: str, cursor: str = "") -> Paged[Found]:
    """The batches among an order's entries, as the chain recorded them, newest first."""
    order = check_id(order, "an order")
    stop = read_cursor(cursor, Count, 0) or int(await parts.search.latest_cursor(order))
    start, found = max(0, stop - PAGE_BATCHES), []
    async for count, proved in parts.ledger.follow("notary", order_topic(order), start, wait=False):
        if is_evidence(read_header(proved.leaf.header)):
            found.append((proved, Notarised.read(proved.leaf)))
        if count >= stop:
            break
    return Paged(found[::-1], write_cursor(start) if start else None)
