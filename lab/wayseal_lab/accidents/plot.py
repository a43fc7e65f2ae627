"""An SVG of a simulation. Each scenario has a column: one scene from above, then latency and gas by witnesses."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from statistics import median

from wayseal_lab.accidents.scene import SCENARIOS, SENSOR_RANGE_M, Car
from wayseal_lab.accidents.simulation import Plan, Run

_COLUMN, _SCENE, _CHART = 440, 400, 130
_SCALE = _SCENE / 2 / (SENSOR_RANGE_M + 50)
_COLOURS = {"party": "#d55e00", "witness": "#0072b2", "liar": "#cc79a7", "bystander": "#999999"}
_STEPS = {"report": "#d55e00", "vote": "#0072b2", "close": "#009e73", "query": "#666666"}


def _text(x: float, y: float, text: object, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(str(text))}</text>'


def _line(points: Sequence[tuple[float, float]], colour: str, attributes: str = "") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" {attributes}/>'


def _dot(x: float, y: float, radius: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" fill="{colour}"/>'


def _car(car: Car, limit_kmh: int, side: int) -> Iterator[str]:
    """Lanes are drawn wider than they are, and a party a moment before the crash."""
    colour, length = _COLOURS[car.role], 22 * car.speed_mps * 3.6 / limit_kmh
    dx, dy = car.velocity[0] / car.speed_mps, -car.velocity[1] / car.speed_mps
    back = 14 if car.role == "party" else 0
    x = car.east_m * _SCALE - back * dx if dx else -7 * dy
    y = -car.north_m * _SCALE - back * dy if dy else 7 * dx
    tip = (x + length * dx, y + length * dy)
    barbs = [(tip[0] - 5 * dx + 3 * turn * dy, tip[1] - 5 * dy + 3 * turn * dx) for turn in (-1, 1)]
    yield _line([(x, y), tip, barbs[0], tip, barbs[1]], colour, 'stroke-width="1.5"')
    yield _dot(x, y, 4.5, colour)
    away = 24 + 14 * side
    label = (x, math.copysign(away, y) + 4) if dx else (math.copysign(away, x), y + 4)
    yield _text(*label, car.name.removeprefix("vehicle-"), f'fill="{colour}" text-anchor="middle"')


def _scene(run: Run) -> Iterator[str]:
    scene, half = run.scene, _SCENE / 2
    title = f"{SCENARIOS[scene.limit_kmh][0].capitalize()}, {scene.limit_kmh} km/h, {len(scene.witnesses)} witnesses"
    yield _text(0, 0, title, 'font-weight="bold" font-size="14"')
    yield f'<g transform="translate({half},{half + 10})">'
    yield _line([(-half, 0), (half, 0), (0, 0), (0, -half), (0, half)], "#eeeeee", 'stroke-width="28"')
    for metres in (50, 100, 150):
        radius = metres * _SCALE
        yield f'<circle r="{radius:.1f}" fill="none" stroke="#cccccc" stroke-dasharray="3 3"/>'
        yield _text(radius * 0.72, -radius * 0.72, f"{metres} m", 'fill="#888888" font-size="10"')
    # Neighbours in one lane take turns at the near and the far place for a label.
    lanes = sorted(scene.cars, key=lambda car: ([*map(_sign, car.velocity)], car.east_m + car.north_m))
    for index, car in enumerate(lanes):
        yield from _car(car, scene.limit_kmh, index % 2)
    yield "</g>"
    for row, (party, each) in enumerate(zip(run.parties, run.explanations, strict=True)):
        verdicts = [vote.verdict for vote in each.votes]
        votes = f"{verdicts.count('speeding')} of {len(verdicts)} say speeding"
        line = f"{party.vehicle} at {party.speed_kmh:g} km/h: {party.outcome} ({votes})"
        yield _text(0, _SCENE + 30 + 17 * row, line + (", WRONG" if party.result == "wrong" else ""))


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


def _chart(top: float, title: str, series: dict[str, dict[int, float]], highest: float) -> Iterator[str]:
    counts = sorted({count for points in series.values() for count in points})
    magnitude = 10 ** math.floor(math.log10(max(highest, 1)))
    ceiling = math.ceil(max(highest, 1) / magnitude) * magnitude

    def place(count: int, value: float) -> tuple[float, float]:
        across = (count - counts[0]) / (counts[-1] - counts[0]) if len(counts) > 1 else 0.5
        return 60 + across * (_SCENE - 70), top + 12 + _CHART * (1 - value / ceiling)

    yield _text(0, top, title, 'font-weight="bold"')
    for value in (0, ceiling / 2, ceiling):
        y = place(counts[0], value)[1]
        yield _line([(52, y), (_SCENE, y)], "#dddddd")
        yield _text(48, y + 4, f"{value:,g}", 'text-anchor="end" font-size="10"')
    for count in counts[:: math.ceil(len(counts) / 16)]:
        yield _text(place(count, 0)[0], top + _CHART + 27, count, 'text-anchor="middle" font-size="10"')
    yield _text(_SCENE / 2 + 25, top + _CHART + 42, "witnesses", 'text-anchor="middle" font-size="10"')
    for index, (name, values) in enumerate(series.items()):
        points, colour = [place(*each) for each in sorted(values.items())], _STEPS.get(name, "#000000")
        yield _line(points, colour, 'stroke-width="1.5"')
        yield from (_dot(*point, 2.5, colour) for point in points)
        yield _text(170 + 46 * index, top, name, f'fill="{colour}"')


def _medians(figures: Sequence[tuple[Run, dict[str, float] | dict[str, int]]], name: str) -> dict[int, float]:
    by_count: dict[int, list[float]] = {}
    for run, figure in figures:
        if name in figure:
            by_count.setdefault(len(run.scene.witnesses), []).append(figure[name])
    return {count: median(values) for count, values in by_count.items()}


def _picture(plan: Plan, runs: Sequence[Run]) -> Iterator[str]:
    groups = {limit: [run for run in runs if run.scene.limit_kmh == limit] for limit in plan.limits_kmh}
    latency = {n: {s: _medians([(r, r.latency_ms) for r in own], s) for s in _STEPS} for n, own in groups.items()}
    gas = {limit: {"total": _medians([(run, run.gas) for run in own], "total")} for limit, own in groups.items()}
    width, height = 20 + _COLUMN * len(groups), _SCENE + 2 * _CHART + 280
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    yield ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
    yield _text(20, 22, f"Synthetic crashes: seed {plan.seed}, liars {plan.liars}, sensor noise {plan.noise_mps:g} m/s")
    for index, (role, colour) in enumerate(_COLOURS.items()):
        yield _dot(25 + 90 * index, 38, 4.5, colour) + _text(34 + 90 * index, 42, role)
    for column, (limit, own) in enumerate(groups.items()):
        yield f'<g transform="translate({20 + _COLUMN * column},75)">'
        yield from _scene(min(own, key=lambda run: abs(len(run.scene.witnesses) - SCENARIOS[limit][1])))
        for row, (title, charts) in enumerate((("Latency, ms", latency), ("Gas for one accident", gas))):
            highest = max(value for chart in charts.values() for line in chart.values() for value in line.values())
            yield from _chart(_SCENE + 78 + row * (_CHART + 65), title, charts[limit], highest)
        yield "</g>"
    yield "</svg>\n"


def plot(plan: Plan, runs: Sequence[Run]) -> str:
    """The scene shown is the one whose number of witnesses is nearest the paper's."""
    return "\n".join(_picture(plan, runs))
