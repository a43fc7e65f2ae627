"""The timeline: for each vehicle and kind, when it claims to have captured what, and where records are absent."""

from collections import defaultdict
from itertools import chain, pairwise
from typing import NamedTuple

from wayseal.bundle.findings import BatchFinding
from wayseal.bundle.gaps import Gap
from wayseal.bundle.listing import INTACT
from wayseal.inputs import to_ms
from wayseal.report.axes import Scale, Tick, periods, time_scale, time_ticks

_THINNEST, _UNENDED = 2.5, 14
_MAX_LANES = 40
_SILENCE_MS = 1500
_GAPS = "gaps"


class Bar(NamedTuple):
    start: float
    end: float
    style: str


class Lane(NamedTuple):
    vehicle: str
    kind: str
    bars: list[Bar]


class Timeline(NamedTuple):
    start_ms: float
    end_ms: float
    ticks: list[Tick]
    lanes: list[Lane]
    lanes_left_out: int


def _batch_bars(batch: BatchFinding) -> list[Bar]:
    """Disclosed records stand at their own times, so that a silence inside a batch shows."""
    header, intact = batch.notarised.batch, "late" if batch.notarised.late else "intact"
    styles = {state.status for state in set(batch.states)} - {"intact"}
    bars = [Bar(header.start_ms, header.end_ms, style) for style in sorted(styles)]
    times_ms = sorted(each.time_ms for index, each in batch.openings.items() if batch.states[index] is INTACT)
    if times_ms:
        silences = [pair for pair in pairwise(times_ms) if pair[1] - pair[0] > _SILENCE_MS]
        edges = [times_ms[0], *chain.from_iterable(silences), times_ms[-1]]
        bars += [Bar(start, end, intact) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    return bars


def _gap_bar(gap: Gap) -> Bar:
    times_ms = [to_ms(moment) for moment in (gap.since, gap.until) if moment]
    return Bar(min(times_ms), max(times_ms), "gap" if gap.records else "unended")


def _placed(bars: list[Bar], scale: Scale) -> list[Bar]:
    """In the chart's units, with those that touch merged, so that its size does not grow with the records."""
    placed: list[Bar] = []
    # What is wrong is drawn last, on top.
    for bar in sorted(bars, key=lambda bar: (bar.style != "withheld", bar.style != "intact", bar.style, bar.start)):
        if bar.end < scale.low or bar.start > scale.high:
            continue
        start = scale(max(bar.start, scale.low))
        end = max(scale(min(bar.end, scale.high)), start + (_UNENDED if bar.style == "unended" else _THINNEST))
        if placed and placed[-1].style == bar.style and start <= placed[-1].end + 1:
            placed[-1] = placed[-1]._replace(end=max(end, placed[-1].end))
        else:
            placed.append(Bar(start, end, bar.style))
    return placed


def timelines(batches: list[BatchFinding], gaps: list[Gap]) -> list[Timeline]:
    lanes: dict[tuple[str, bool, str], list[Bar]] = defaultdict(list)
    for batch in batches:
        lanes[batch.notarised.accepted.vehicle, False, batch.notarised.batch.kind] += _batch_bars(batch)
    spans = periods((bar.start, bar.end) for bars in lanes.values() for bar in bars)
    for gap in gaps:
        lanes[gap.vehicle, True, _GAPS].append(_gap_bar(gap))
    charts = []
    for start_ms, end_ms in spans:
        scale = time_scale(start_ms, end_ms)
        every = (Lane(vehicle, kind, _placed(bars, scale)) for (vehicle, _, kind), bars in sorted(lanes.items()))
        shown = [lane for lane in every if lane.bars]
        charts.append(Timeline(start_ms, end_ms, time_ticks(scale), shown[:_MAX_LANES], len(shown[_MAX_LANES:])))
    return charts
