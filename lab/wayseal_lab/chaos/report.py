"""A run's history as one HTML page that needs nothing else: throughput, latency, leaders and faults over time."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import jinja2

from wayseal.report.axes import LEFT, RIGHT, WIDTH, Scale, Tick, round_step
from wayseal_lab.chaos.history import (
    WRITES,
    Began,
    Elected,
    Ended,
    History,
    Level,
    Operation,
    Struck,
    Violation,
    percentile,
)
from wayseal_protocol.wire import CHAINS

_TOP, _BOTTOM = 18, 138
_MAX_BINS = 120
_MAX_ROWS = 500


class Series(NamedTuple):
    name: str
    colour: str
    points: list[tuple[float, float] | None]
    """None breaks the line."""

    @property
    def path(self) -> str:
        """A lone point shows as a dot."""
        before = [None, *self.points]
        return "".join(
            f"{'L' if last else 'M'}{point[0]},{point[1]}h0"
            for last, point in zip(before, self.points, strict=False)
            if point
        )


class Chart(NamedTuple):
    unit: str
    ticks: list[Tick]
    series: list[Series]


class Span(NamedTuple):
    node: str
    left: float
    right: float
    title: str
    style: str


def _ticks(scale: Scale, count: int) -> list[Tick]:
    return [Tick(scale(at), f"{at:,g}") for at in scale.multiples(round_step(max(1, scale.high / count)))]


def _chart(
    unit: str, xs: list[float], rows: dict[tuple[str, str], list[float | None]], *, logarithmic: bool = False
) -> Chart:
    values = [value for row in rows.values() for value in row if value] or [1]
    if logarithmic:
        low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
        y = Scale(low, high, _BOTTOM, _TOP)
        ticks = [Tick(y(power), f"{10**power:,g}") for power in range(low, high + 1)]
    else:
        y = Scale(0, max(values) * 1.05, _BOTTOM, _TOP)
        ticks = _ticks(y, 5)
    series = [
        Series(
            *label,
            [None if v is None else (x, y(math.log10(v) if logarithmic else v)) for x, v in zip(xs, row, strict=True)],
        )
        for label, row in rows.items()
    ]
    return Chart(unit, ticks, series)


def _over_time(history: History, x: Scale) -> tuple[Chart, Chart]:
    """An operation counts when it ends, so an outage shows as a hole and then a spike."""
    step_s, bins = (
        math.ceil(x.high / _MAX_BINS),
        defaultdict[str, defaultdict[int, list[float]]](lambda: defaultdict(list)),
    )
    for each in history.of(Operation):
        group = "failed" if each.outcome != "ok" else "writes" if each.kind in WRITES else "reads"
        bins[group][int(each.end_s // step_s)].append(each.latency_ms)
    steps = range(math.ceil(x.high / step_s))
    xs = [x(min(x.high, (step + 0.5) * step_s)) for step in steps]

    def rate(group: str) -> list[float | None]:
        return [len(bins[group][step]) / step_s for step in steps]

    def latency(group: str, share: float) -> list[float | None]:
        return [percentile(bins[group][step], share) for step in steps]

    rates = {
        ("writes acknowledged", "blue"): rate("writes"),
        ("reads answered", "green"): rate("reads"),
        ("calls timed out or refused", "red"): rate("failed"),
    }
    latencies = {
        ("slowest write", "amber"): latency("writes", 1),
        ("median write", "blue"): latency("writes", 0.5),
        ("median read", "green"): latency("reads", 0.5),
    }
    rates = {label: row for label, row in rates.items() if any(row)}
    latencies = {label: row for label, row in latencies.items() if any(row)}
    return _chart("a second", xs, rates), _chart("ms", xs, latencies, logarithmic=True)


def _spans(history: History, x: Scale) -> list[Span]:
    spans = []
    for number, each in enumerate(history.of(Struck), 1):
        left = x(min(each.start_s, x.high))
        right = max(left + 2, x(min(each.end_s, x.high)))
        spans += [Span(node, left, right, f"{number}. {each.fault}", "fault") for node in each.fault.nodes]
    for chain in CHAINS:
        terms = [each for each in history.of(Elected) if each.chain == chain]
        for term, end_s in zip(terms, [*(each.at_s for each in terms[1:]), x.high], strict=False):
            if end_s > 0 and term.at_s < x.high:
                title = f"leads the {chain} chain in term {term.term}"
                spans.append(Span(term.node, x(max(0, term.at_s)), x(min(end_s, x.high)), title, chain))
    return spans


def _by_disabled(levels: list[Level]) -> tuple[Chart, list[Tick]]:
    x = Scale(-0.5, len(levels) - 0.5, LEFT, RIGHT)
    rows = {
        ("first write", "amber"): [level.first_ms for level in levels],
        ("99th percentile", "green"): [level.p99_ms for level in levels],
        ("median", "blue"): [level.median_ms for level in levels],
    }
    ticks = [Tick(x(level.disabled), str(level.disabled)) for level in levels]
    return _chart("ms", [tick.at for tick in ticks], rows, logarithmic=True), ticks


def render(history: History) -> str:
    operations, faults, levels = history.of(Operation), history.of(Struck), history.of(Level)
    x = Scale(0, max([1, *(each.end_s for each in operations), *(each.start_s for each in faults)]), LEFT, RIGHT)
    kinds = {
        kind: (
            Counter(each.outcome for each in operations if each.kind == kind),
            [each.latency_ms for each in history.operations((kind,), "ok")],
        )
        for kind in sorted({each.kind for each in operations})
    }
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.FileSystemLoader(Path(__file__).parent), jinja2.PackageLoader("wayseal.report")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["ms"] = lambda value: "-" if value is None else f"{value:,.1f}"
    throughput, latency = _over_time(history, x)
    return environment.get_template("report.html.jinja").render(
        began=history.of(Began)[0],
        violations=history.of(Violation),
        acknowledged=len(history.operations(WRITES, "ok")),
        throughput=throughput,
        latency=latency,
        time_ticks=_ticks(x, 12),
        spans=_spans(history, x),
        faults=faults,
        nodes=sorted(history.of(Ended), key=lambda each: (len(each.node), each.node)),
        kinds=kinds,
        levels=levels,
        by_disabled=_by_disabled(levels) if levels else None,
        percentile=percentile,
        x=x,
        frame=(WIDTH, _TOP, _BOTTOM),
        max_rows=_MAX_ROWS,
    )
