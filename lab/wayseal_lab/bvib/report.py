"""A comparison as the paper's Table II and Figs. 3 to 6, 8 and 9, with the CSV that they are drawn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from wayseal_lab.bvib.comparison import CELL_VEHICLES, METHODS, Case, Measured, delivered_share
from wayseal_ml.bvib.curves import INPUT_BOUND, LABEL_BOUND, write_csv
from wayseal_ml.bvib.latency.formulas import Setting, latency_s
from wayseal_ml.bvib.recipe import ALONE
from wayseal_ml.figures import drawing

NAMES = {"vae": "VAE", "cvae": "CVAE", "vib": "VIB", "fedavg": "FedAvg", "bvib": "BVIB"}
_STYLES = {"vae": "C0-", "cvae": "C1-", "vib": "C2-", "fedavg": "C4s-", "bvib": "C3.--"}
_UPLINK_BYTES_A_S = 125_000
"""LTE Cat. M1 at its best."""
_RATES = np.geomspace(0.05, 500, 49)
_MAX_ENCODE_S = 60

_COLUMNS: dict[str, Callable[[Measured], float]] = {
    "accuracy": lambda run: run.accuracy,
    "vehicle_weights": lambda run: run.weights("encoder") if run.case.method == "bvib" else run.weights(),
    "vehicles_cpu_s": lambda run: run.vehicles.cpu_s,
    "servers_cpu_s": lambda run: run.servers.cpu_s,
    "vehicles_training_bytes": lambda run: run.vehicles.training_bytes,
    "servers_training_bytes": lambda run: run.servers.training_bytes,
    "vehicles_test_bytes": lambda run: run.vehicles.use_bytes,
    "bytes_per_sample": lambda run: run.design.code.sample_bytes,
}


@dataclass(frozen=True)
class Spread:
    mean: float
    sd: float | None
    """The trials' sample standard deviation, which one trial does not have."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


def _of(results: Sequence[Measured], case: Case) -> list[Measured]:
    return [run for run in results if run.case == case]


def table(results: Sequence[Measured]) -> dict[str, dict[str, Spread]]:
    """By method and column, from the runs in which nothing was killed."""
    return {
        method: {name: Spread.of(list(map(value, _of(results, Case(method))))) for name, value in _COLUMNS.items()}
        for method in METHODS
    }


def _band(axes: Axes, along: ArrayLike, trials: ArrayLike, style: str, label: str) -> None:
    """The trials' mean, and shaded their range."""
    values = np.array(trials)
    (line,) = axes.plot(along, values.mean(0), style, label=label, markersize=7, markerfacecolor="none")
    axes.fill_between(along, values.min(0), values.max(0), color=line.get_color(), alpha=0.2, linewidth=0)


def _bounds(path: Path, title: str, field: str, groups: Sequence[tuple[str, str, list[Measured]]]) -> None:
    with drawing(path) as figure:
        axes = figure.subplots()
        for label, style, runs in groups:
            numbers = [epoch.number for epoch in runs[0].epochs]
            _band(axes, numbers, [[getattr(epoch, field) for epoch in run.epochs] for run in runs], style, label)
        axes.set(title=title, xlabel="Epoch", ylabel=INPUT_BOUND if field == "input_bound" else LABEL_BOUND)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()


def _accuracy(path: Path, results: Sequence[Measured], servers: int) -> None:
    counts = sorted({run.case.killed for run in results})
    with drawing(path) as figure:
        axes = figure.subplots()
        for method in METHODS:
            cases = [Case(method, 0 if method in ALONE else count) for count in counts]
            trials = np.array([[100 * run.accuracy for run in _of(results, case)] for case in cases]).T
            _band(axes, counts, trials, _STYLES[method], NAMES[method] + (" (no server)" if method in ALONE else ""))
        axes.axvspan(counts[-1] - 0.5, counts[-1] + 0.1, color="0.92", zorder=0, label="No majority: last model")
        axes.set(title="Accuracy with servers killed midway", xticks=counts, ylabel="Accuracy (%)")
        axes.set(xlabel=f"Servers killed, of {servers}")
        figure.legend(loc="outside lower center", ncols=3)


def _latencies(results: Sequence[Measured]) -> dict[tuple[str, str], list[list[float]]]:
    """By message and style, then trial and rate. The time to encode is the measured CPU time, and the time on air."""

    def curve(cpu_s: float, size: int) -> list[float]:
        encode_s = cpu_s + size / _UPLINK_BYTES_A_S
        # The formula is linear in this time, and refuses settings far beyond the paper's.
        ends = np.array(
            [[latency_s(Setting(CELL_VEHICLES, rate=r, encode_s=s)) for r in _RATES] for s in (0, _MAX_ENCODE_S)]
        )
        return list(ends[0] + (ends[1] - ends[0]) * encode_s / _MAX_ENCODE_S)

    split, federated = _of(results, Case("bvib")), _of(results, Case("fedavg"))
    return {
        ("BVIB: a batch of latents", "C3-"): [
            curve(run.vehicles.cpu_s / run.batches, run.batch * (8 * run.design.code.latent + 1)) for run in split
        ],
        ("FedAvg: the model, once a turn", "C4-"): [
            curve(run.vehicles.cpu_s / run.turns, 4 * run.weights()) for run in federated
        ],
        ("BVIB: the encoder, once a turn", "C3--"): [curve(0, 4 * run.weights("encoder")) for run in split],
    }


def _latency(folder: Path, results: Sequence[Measured]) -> None:
    curves = _latencies(results)
    rows = (
        (message, trial, rate, latency)
        for (message, _), trials in curves.items()
        for trial, curve in enumerate(trials, 1)
        for rate, latency in zip(_RATES, curve, strict=True)
    )
    write_csv(folder / "fig6.csv", ("message", "trial", "rate_per_s", "latency_s"), rows)
    with drawing(folder / "fig6.png") as figure:
        axes = figure.subplots()
        for (message, style), trials in curves.items():
            _band(axes, _RATES, trials, style, message)
        axes.set(title=f"Modelled latency of one update, {CELL_VEHICLES} vehicles a server, at 1 Mbit/s")
        axes.set(xscale="log", yscale="log", xlabel="Extractions a second", ylabel="Latency (s)")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
        axes.legend()


def _write_raw(folder: Path, results: Sequence[Measured]) -> None:
    def key(run: Measured) -> tuple[object, ...]:
        return (run.case.method, run.seed, run.case.killed, run.case.rate, run.run)

    heading = ("method", "seed", "servers_killed", "rate_per_s", "run")
    trials = (
        (
            *key(run),
            run.is_finished,
            *(value(run) if run.is_finished or name == "accuracy" else None for name, value in _COLUMNS.items()),
        )
        for run in results
    )
    write_csv(folder / "trials.csv", (*heading, "finished", *_COLUMNS), trials)
    epochs = (
        (*key(run), each.number, each.input_bound, each.label_bound, each.model_sha256)
        for run in results
        for each in run.epochs
    )
    write_csv(
        folder / "epochs.csv", (*heading, "epoch", "input_bound_nats", "label_bound_nats", "model_sha256"), epochs
    )
    rows = ((method, name, each.mean, each.sd) for method, row in table(results).items() for name, each in row.items())
    write_csv(folder / "table2.csv", ("method", "measure", "mean", "sd"), rows)


def write(folder: Path, results: Sequence[Measured], servers: int) -> list[Path]:
    _write_raw(folder, results)
    methods = [(NAMES[method], _STYLES[method], _of(results, Case(method))) for method in METHODS]
    rates = [
        (
            f"{rate:.0f} a second: {delivered_share(rate):.0%} of the batches",
            ".-",
            _of(results, Case("bvib", rate=rate)),
        )
        for rate in sorted({run.case.rate for run in results if run.case.rate})
    ]
    by_rate = f"BVIB by extraction rate, {CELL_VEHICLES} vehicles a server, modelled losses"
    _bounds(folder / "fig3.png", "What the latent keeps of the input", "input_bound", methods)
    _bounds(folder / "fig4.png", "What the latent keeps of the label", "label_bound", methods)
    _accuracy(folder / "fig5.png", results, servers)
    _latency(folder, results)
    _bounds(folder / "fig8.png", by_rate, "input_bound", rates)
    _bounds(folder / "fig9.png", by_rate, "label_bound", rates)
    figures = [f"fig{number}.png" for number in (3, 4, 5, 6, 8, 9)]
    return [folder / name for name in ("table2.csv", "trials.csv", "epochs.csv", "fig6.csv", *figures)]
