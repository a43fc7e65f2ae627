"""The speed plot and the track of one vehicle."""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from wayseal import kinds
from wayseal.report.axes import WIDTH, Scale, Tick, periods, round_step, time_scale, time_ticks
from wayseal.report.observations import KMH_PER_MPS, Fix, Noted

_SPEED_LEFT, _SPEED_TOP, _SPEED_BOTTOM = 48, 22, 190
_TRACK_HEIGHT, _TRACK_MARGIN = 300, 28
_METRES_PER_DEGREE = 111_195
_SMALLEST_TRACK_M = 50
_MAX_TRACK_POINTS = 5000
_MAX_MARKS = 40


class Mark(NamedTuple):
    x: float
    y: float
    label: str


class SpeedPlot(NamedTuple):
    times: list[Tick]
    speeds: list[Tick]
    path: str
    marks: list[Mark]
    fastest: Fix


class Track(NamedTuple):
    path: str
    ends: list[Mark]
    marks: list[Mark]
    bar: Tick
    first: Fix
    last: Fix


class Drive(NamedTuple):
    vehicle: str
    start_ms: float
    end_ms: float
    samples: int
    speed: SpeedPlot | None
    track: Track | None


def _stretches(fixes: list[Fix]) -> Iterator[list[Fix]]:
    """No line is drawn across a silence, since nobody knows what happened in it."""
    steps_ms = [after.time_ms - before.time_ms for before, after in pairwise(fixes)]
    longest_ms, start = max(2000, 10 * median(steps_ms or [0])), 0
    for end, step_ms in enumerate(steps_ms, 1):
        if step_ms > longest_ms:
            yield fixes[start:end]
            start = end
    yield fixes[start:]


def _path(lines: Iterator[list[tuple[float, float]]]) -> str:
    """A line of one point is drawn as a dot."""
    moves = ("M" + "L".join(f"{x:g} {y:g}" for x, y in line) + "h0" for line in lines)
    return "".join(dict.fromkeys(moves))


def _speed_plot(fixes: list[Fix], events: list[tuple[int, Noted]], x: Scale) -> SpeedPlot | None:
    if not (known := [fix for fix in fixes if fix.speed_mps is not None]):
        return None

    def kmh(fix: Fix) -> float:
        return (fix.speed_mps or 0) * KMH_PER_MPS

    fastest = max(known, key=kmh)
    low, high = min(0, kmh(min(known, key=kmh))), max(10, kmh(fastest))
    step = round_step((high - low) / 6)
    y = Scale(math.floor(low / step) * step, math.ceil(high / step) * step, _SPEED_BOTTOM, _SPEED_TOP)
    column_ms = (x.high - x.low) / (x.end - x.start)

    def line(stretch: list[Fix]) -> list[tuple[float, float]]:
        """Each column keeps its slowest and fastest sample, so that no peak is smoothed away."""
        columns = (list(group) for _, group in groupby(stretch, lambda fix: fix.time_ms // column_ms))
        extremes = (sorted({min(each, key=kmh), max(each, key=kmh)}, key=lambda fix: fix.time_ms) for each in columns)
        return [(x(fix.time_ms), y(kmh(fix))) for pair in extremes for fix in pair]

    speeds = [Tick(y(value), f"{value:g}") for value in y.multiples(step)]
    marks = [Mark(x(event.time_ms), _SPEED_TOP, str(number)) for number, event in events]
    return SpeedPlot(time_ticks(x), speeds, _path(map(line, _stretches(known))), marks, fastest)


def _track(fixes: list[Fix], events: list[tuple[int, Noted]]) -> Track | None:
    if not (known := [fix for fix in fixes if fix.lat is not None and fix.lon is not None]):
        return None
    lat0, lon0 = known[0].lat or 0, known[0].lon or 0
    narrowing = math.cos(math.radians(lat0))

    def metres(lat: float | None, lon: float | None) -> tuple[float, float]:
        east = ((lon or 0) - lon0 + 180) % 360 - 180
        return east * narrowing * _METRES_PER_DEGREE, ((lat or 0) - lat0) * _METRES_PER_DEGREE

    stride = len(known) // _MAX_TRACK_POINTS + 1
    lines = [[metres(fix.lat, fix.lon) for fix in [*each[::stride], each[-1]]] for each in _stretches(known)]
    places = [
        (str(number), metres(each.lat, each.lon))
        for number, (_, _, _, each) in events
        if isinstance(each, kinds.Event) and each.lat is not None and each.lon is not None
    ]
    easts, norths = zip(*(point for line in lines for point in line), *(place for _, place in places), strict=True)
    per_unit = max(
        max(_SMALLEST_TRACK_M, max(norths) - min(norths)) / (_TRACK_HEIGHT - 2 * _TRACK_MARGIN),
        (max(easts) - min(easts)) / (WIDTH - 4 * _TRACK_MARGIN),
    )
    middle = (max(easts) + min(easts)) / 2, (max(norths) + min(norths)) / 2

    def place(point: tuple[float, float]) -> tuple[float, float]:
        across, up = (point[0] - middle[0]) / per_unit, (point[1] - middle[1]) / per_unit
        return round(WIDTH / 2 + across, 1), round(_TRACK_HEIGHT / 2 - up, 1)

    bar_m = round_step(60 * per_unit)
    return Track(
        _path([point for point, _ in groupby(map(place, line))] for line in lines),
        [Mark(*place(lines[0][0]), "start"), Mark(*place(lines[-1][-1]), "end")],
        [Mark(*place(point), label) for label, point in places],
        Tick(round(bar_m / per_unit, 1), f"{bar_m / 1000:g} km" if bar_m >= 1000 else f"{bar_m:g} m"),
        known[0],
        known[-1],
    )


def drives(vehicle: str, fixes: list[Fix], events: list[Noted]) -> Iterator[Drive]:
    """Events are marked by their number in `events`."""
    fixes = sorted(fixes, key=lambda fix: fix.time_ms)
    for start_ms, end_ms in periods((each[0].time_ms, each[-1].time_ms) for each in _stretches(fixes)):
        within, x = (
            [fix for fix in fixes if start_ms <= fix.time_ms <= end_ms],
            time_scale(start_ms, end_ms, _SPEED_LEFT),
        )
        marked = [(n, each) for n, each in enumerate(events, 1) if each.vehicle == vehicle and x.holds(each.time_ms)]
        marked = marked[-_MAX_MARKS:]
        yield Drive(vehicle, start_ms, end_ms, len(within), _speed_plot(within, marked, x), _track(within, marked))
