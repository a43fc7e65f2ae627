"""A run's mutual-information bounds as the chain recorded them, as a plot and as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wayseal.files import StrPath, write_public
from wayseal.training import History
from wayseal_ml.bvib.latency.rate import TOP_RATE
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MICRONATS

INPUT_BOUND, LABEL_BOUND = "I(Z, X), upper bound (nats)", "I(Z, Y), lower bound (nats)"


def write_csv(path: StrPath, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([heading, *rows])
    write_public(Path(path), text.getvalue().encode())


def write_batches(path: StrPath, history: History) -> None:
    heading = ("epoch", "round", "vehicle", "server", "batch", "input_bound_nats", "label_bound_nats")
    rows = (
        (number // history.plan.epoch_rounds + 1, number, turn.vehicle, turn.server, batch, *nats)
        for number, closed in enumerate(history.rounds)
        for turn in closed.report.turns
        for batch, bounds in enumerate(turn.batches)
        for nats in [(bounds.input / MICRONATS, bounds.label / MICRONATS)]
    )
    write_csv(path, heading, rows)


def draw(path: StrPath, history: History) -> None:
    """Every batch as a dot, each epoch's mean as a line, and the rates that the vehicles tuned themselves to."""
    from wayseal_ml.figures import drawing

    if not history.rounds:
        raise Refused("nothing-recorded", f"run {history.opened.run} has closed no round yet")
    plan, epochs = history.plan, history.epochs
    turns = [(number, turn) for number, closed in enumerate(history.rounds) for turn in closed.report.turns]
    at = np.concatenate([n + (np.arange(len(t.batches)) + 0.5) / len(t.batches) for n, t in turns]) / plan.epoch_rounds
    batches = np.array([(each.input, each.label) for _, turn in turns for each in turn.batches]) / MICRONATS
    means = np.array([(epoch.input_bound, epoch.label_bound) for epoch in epochs]).reshape(-1, 2)
    with drawing(path, 7, 8) as figure:
        *panels, rates = figure.subplots(3, sharex=True)
        for column, (axes, name) in enumerate(zip(panels, (INPUT_BOUND, LABEL_BOUND), strict=True)):
            axes.plot(at, batches[:, column], ".", markersize=1.5, alpha=0.3, rasterized=True, label="a batch")
            axes.plot(
                [epoch.number - 0.5 for epoch in epochs], means[:, column], "o-", markersize=3, label="epoch mean"
            )
            axes.set(ylabel=name)
        panels[1].legend(loc="lower right", markerscale=2)
        panels[0].set_title(f"Run {history.opened.run}")
        for crowd in sorted({rate.vehicles for _, turn in turns for rate in turn.rates}):
            tuned = [(n, rate.millihertz) for n, turn in turns for rate in turn.rates if rate.vehicles == crowd]
            rounds, millihertz = np.array(tuned).T
            rates.plot((rounds + 0.5) / plan.epoch_rounds, millihertz / 1000, "s", markersize=4, label=str(crowd))
        rates.set(xlabel="Epochs", ylabel="Extractions a second")
        if rates.lines:
            rates.set(yscale="log", ylim=(0.1, 2 * TOP_RATE))
            rates.yaxis.set_major_formatter("{x:g}")
            rates.legend(title="Vehicles at the server", ncols=4, loc="lower right")
