"""Scales and tick marks, in the units of a chart's SVG."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from wayseal.inputs import from_ms

WIDTH, LEFT, RIGHT = 720, 150, 696
_BREAK_MS = 3_600_000
_MAX_PERIODS = 6
_DAY_S = 86_400
_TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY_S)


class Tick(NamedTuple):
    at: float
    label: str


class Scale(NamedTuple):
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def multiples(self, step: float) -> list[float]:
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    power: float = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def time_scale(start_ms: float, end_ms: float, left: float = LEFT) -> Scale:
    margin_ms = max(1000, (end_ms - start_ms) / 50)
    return Scale(start_ms - margin_ms, end_ms + margin_ms, left, RIGHT)


def time_ticks(scale: Scale) -> list[Tick]:
    least_s = (scale.high - scale.low) / 7000
    step_s = next((step for step in _TIME_STEPS_S if step >= least_s), None) or _DAY_S * round_step(least_s / _DAY_S)
    layout = (
        "%H:%M:%S" if step_s < 60 else "%H:%M" if step_s < 10_800 else "%m-%d %H:%M" if step_s < _DAY_S else "%Y-%m-%d"
    )
    return [Tick(scale(ms), from_ms(int(ms)).strftime(layout)) for ms in scale.multiples(step_s * 1000) if ms >= 0]


def periods(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Cut at the longest silences, so that a clock at 1970 or a night's rest does not squeeze a drive to a dot."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start - merged[-1][1] <= _BREAK_MS:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    if not merged:
        return []
    silences = sorted(pairwise(merged), key=lambda pair: pair[0][1] - pair[1][0])[: _MAX_PERIODS - 1]
    edges = [
        merged[0][0],
        *(edge for before, after in sorted(silences) for edge in (before[1], after[0])),
        merged[-1][1],
    ]
    return list(zip(edges[::2], edges[1::2], strict=True))
