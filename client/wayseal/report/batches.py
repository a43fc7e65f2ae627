"""The report's tables of batches. A day's heartbeats alone would fill a hundred pages, so routine ones are summed."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from wayseal import kinds
from wayseal.bundle.findings import Run
from wayseal.bundle.listing import INTACT, NOT_CHOSEN, NOT_GRANTED, State

_TELLING = (kinds.EVENT, kinds.CABIN_EVENT, kinds.VOICE_COMMAND)


class Total(NamedTuple):
    vehicle: str
    kind: str
    state: State
    is_late: bool
    records: int
    start_ms: int
    end_ms: int
    signed_after: datetime | None
    signed_before: datetime
    """The bounds that hold for every one of the records."""


def stands_out(run: Run) -> bool:
    notarised = run.batch.notarised
    is_telling = run.state == INTACT and notarised.batch.kind in _TELLING
    return is_telling or run.state not in (INTACT, NOT_CHOSEN, NOT_GRANTED) or bool(notarised.accepted.conflicts_with)


def _total(key: tuple[str, str, State, bool], runs: list[Run]) -> Total:
    bounds = [run.batch.entry.bounds for run in runs]
    afters = [each.signed_after for each in bounds if each.signed_after]
    return Total(
        *key,
        sum(run.count for run in runs),
        min(run.start_ms for run in runs),
        max(run.end_ms for run in runs),
        min(afters) if len(afters) == len(bounds) else None,
        max(each.signed_before for each in bounds),
    )


def totals(runs: list[Run]) -> list[Total]:
    groups = defaultdict(list)
    for run in runs:
        _, _, _, batch, accepted = run.batch.notarised
        groups[accepted.vehicle, batch.kind, run.state, accepted.late is not None].append(run)
    return [_total(key, groups[key]) for key in sorted(groups)]
