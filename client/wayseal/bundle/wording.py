"""Phrases that the custody log, the verifier and the report share."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby

from wayseal.bundle.listing import VOTE
from wayseal.inputs import from_ms
from wayseal_protocol.batch import record_id
from wayseal_protocol.export import Selection
from wayseal_protocol.facts import Scope
from wayseal_protocol.limits import MAX_TIME_MS

_MAX_RUNS = 8


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def some_records(count: int) -> str:
    return "1 record" if count == 1 else f"{count:,} records"


def describe_scope(scope: Scope | Selection) -> str:
    """Of a grant or of an export."""
    if isinstance(scope, Selection) and scope.subject == "accident" and scope.kinds == (VOTE,):
        return "its votes"
    kinds, vehicles = (scope.kinds, scope.vehicles) if isinstance(scope, Selection) else ((), (scope.vehicle or "",))
    parts = [
        kinds and "kind " + " or ".join(kinds),
        any(vehicles) and "vehicle " + " or ".join(vehicles),
        scope.since_ms and f"since {iso(from_ms(scope.since_ms))}",
        scope.until_ms < MAX_TIME_MS and f"until {iso(from_ms(scope.until_ms))}",
    ]
    return ", ".join(str(part) for part in parts if part) or "everything"


def runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers."""
    stretches = (list(group) for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [(stretch[0][1], stretch[-1][1]) for stretch in stretches]


def name_records(batch: bytes, indices: Sequence[int]) -> str:
    stretches = runs(indices)
    names = [record_id(batch, first) + (f" to -{last}" if last > first else "") for first, last in stretches]
    more = " and others of that batch" if len(names) > _MAX_RUNS else ""
    return f"record{'s' if len(indices) > 1 else ''} {', '.join(names[:_MAX_RUNS])}{more}"
