"""The paper's Figs. 7, 10 and 11, each with the simulation beside the formula."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from wayseal.files import StrPath, write_public
from wayseal_ml.bvib.latency.formulas import MAX_SERVERS, MAX_VEHICLES, Setting, latency_s
from wayseal_ml.bvib.latency.rate import check_range
from wayseal_ml.bvib.latency.simulation import DEFAULT_SENDS, Simulated, simulate
from wayseal_ml.figures import drawing

_FIGURES = {
    "fig7-rate": ("rate",),
    "fig10-attack": ("attack", "attack-moved"),
    "fig11-size": ("vehicles", "servers"),
}
_PANELS = {
    "rate": ("Extraction rate (a star marks the formula's optimum)", "extractions a second"),
    "attack": ("Attack forces elections, as in the paper", "servers attacked"),
    "attack-moved": ("Their vehicles also move to the other servers", "servers attacked"),
    "vehicles": ("Vehicles on a server", "vehicles"),
    "servers": ("Servers", "servers"),
}
_FIG7_VEHICLES = (2, 3, 4)


@dataclass(frozen=True)
class Point:
    panel: str
    series: str
    x: float
    formula_ms: float
    simulated_ms: float | None
    margin_ms: float | None


_Cells = list[tuple[float, Setting]]
"""Kinds of cell, each with its share of the vehicles."""


def _after_moving(setting: Setting) -> _Cells:
    total, survivors = setting.vehicles * setting.servers, setting.servers - setting.attacked
    each, fuller = divmod(total, survivors)
    sizes = ((each, survivors - fuller), (each + 1, fuller))
    return [(size * cells / total, replace(setting, vehicles=size)) for size, cells in sizes if cells]


def _plan(base: Setting) -> Iterator[tuple[str, str, float, _Cells]]:
    for vehicles in _FIG7_VEHICLES:
        cell = replace(base, vehicles=vehicles)
        for factor in np.geomspace(1 / 8, 8, 13):
            rate = cell.optimal_rate * float(factor)
            yield "rate", f"{vehicles} vehicles", rate, [(1, replace(cell, rate=rate))]
    # The paper draws its optimum, 0.2, beside 0.3 and 0.4.
    for rate in (base.arrivals.rate * factor for factor in (1, 1.5, 2)):
        series, cell = f"{rate:.4g} a second", replace(base, rate=rate)
        for attacked in np.unique(np.linspace(0, base.most_attacked, 10).round().astype(int)).tolist():
            yield "attack", series, attacked, [(1, replace(cell, attacked=attacked))]
            yield "attack-moved", series, attacked, _after_moving(replace(cell, attacked=attacked))
        for vehicles in range(1, 7):
            yield "vehicles", series, vehicles, [(1, replace(cell, vehicles=vehicles))]
        for servers in range(2 * base.attacked + 1, min(2 * base.attacked + 20, MAX_SERVERS + 1), 3):
            yield "servers", series, servers, [(1, replace(cell, servers=servers))]


def _point(panel: str, series: str, x: float, cells: _Cells, run: Callable[[Setting], Simulated]) -> Point:
    formula_ms = 1000 * sum(share * latency_s(cell) for share, cell in cells)
    mean_ms = margin_ms = 0.0
    for share, cell in cells:
        simulated = run(cell)
        if simulated.latency_s is None or simulated.margin_s is None:
            return Point(panel, series, x, formula_ms, None, None)
        mean_ms += 1000 * share * simulated.latency_s
        margin_ms += 1000 * share * simulated.margin_s
    return Point(panel, series, x, formula_ms, mean_ms, margin_ms)


def _draw(axes: Axes, panel: str, points: list[Point]) -> None:
    for number, (series, group) in enumerate(groupby(points, lambda point: point.series)):
        line, colour = list(group), f"C{number}"
        axes.plot([p.x for p in line], [p.formula_ms for p in line], color=colour, label=f"{series}, formula")
        xs, means, margins = np.array([(p.x, p.simulated_ms, p.margin_ms) for p in line], dtype=float).T
        axes.errorbar(xs, means, margins, fmt="o:", color=colour, markersize=4, label=f"{series}, simulation")
        if panel == "rate":
            optimum = line[len(line) // 2]
            axes.plot(optimum.x, optimum.formula_ms, "*", color=colour, markersize=13)
    title, label = _PANELS[panel]
    axes.set(title=title, xlabel=label, ylabel="mean latency (ms)")
    values = [ms for p in points for ms in (p.formula_ms, p.simulated_ms) if ms is not None and math.isfinite(ms)]
    low, high = min(values, default=1), max(values, default=1)
    if high > 10 * low:
        # The formula grows exponentially, and would squeeze everything else into a line.
        axes.set(yscale="log", ylim=(low / 1.3, min(high * 1.3, low * 30)))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, high * 1.1)
    if panel == "rate":
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)


def write_figures(
    setting: Setting,
    folder: StrPath,
    *,
    sends: int = DEFAULT_SENDS,
    seed: int = 0,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> list[Path]:
    """Three plots, and `latency.csv` with every point in them."""
    check_range("for the figures, the number of vehicles on a server", setting.vehicles, 1, MAX_VEHICLES // 2)
    plan, folder = list(_plan(setting)), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    run = cache(lambda cell: simulate(cell, sends=sends, seed=seed))
    points = []
    for step in plan:
        points.append(_point(*step, run))
        progress("simulating", len(points), len(plan))
    written = []
    for name, panels in _FIGURES.items():
        written.append(folder / f"{name}.png")
        with drawing(written[-1], 3 + 4 * len(panels), 5) as figure:
            for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
                _draw(axes, panel, [point for point in points if point.panel == panel])
            handles = list(zip(*axes.get_legend_handles_labels(), strict=True))
            handles.sort(key=lambda pair: float(pair[1].split()[0]))
            figure.legend(*zip(*handles, strict=True), loc="outside lower center", ncols=3, fontsize="small")
    text = io.StringIO()
    csv.writer(text).writerows([[each.name for each in fields(Point)], *map(astuple, points)])
    write_public(folder / "latency.csv", text.getvalue().encode())
    return [*written, folder / "latency.csv"]
