"""BVIB against its baselines: every run of every trial, on one cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from wayseal.training import Epoch, History
from wayseal_lab.bvib.crew import Cost
from wayseal_lab.bvib.training import Kills, NoMajority, train
from wayseal_lab.cluster import Cluster
from wayseal_ml.bvib.dataset import Dataset
from wayseal_ml.bvib.latency.formulas import Setting, latency_s
from wayseal_ml.bvib.model import Design, Model, Part
from wayseal_ml.bvib.recipe import ALONE, Method, Settings, recipe_of

METHODS: tuple[Method, ...] = ("vae", "cvae", "vib", "fedavg", "bvib")
CELL_VEHICLES = 3
RATE_FACTORS = (1, 4)
"""Of the optimal rate, as the paper's 0.2 and 0.8 are."""


@dataclass(frozen=True)
class Case:
    method: Method
    killed: int = 0
    """Servers, midway."""
    rate: float | None = None
    """Set for the runs of one server and three vehicles that extract at this rate."""


@dataclass(frozen=True)
class Measured:
    case: Case
    seed: int
    run: str
    is_finished: bool
    """If not, the accuracy is that of the last recorded model, and the costs are not known."""
    accuracy: float
    epochs: list[Epoch]
    design: Design
    batch: int
    batches: int
    turns: int
    vehicles: Cost
    servers: Cost

    def weights(self, *parts: Part) -> int:
        return sum(map(prod, self.design.layout(*parts).values()))


def _cases(servers: int) -> Iterator[Case]:
    for method in METHODS:
        # One more than a majority can spare, to show where it ends.
        for killed in range(1 if method in ALONE else (servers - 1) // 2 + 2):
            yield Case(method, killed)
    for factor in RATE_FACTORS:
        yield Case("bvib", rate=factor * Setting(CELL_VEHICLES).optimal_rate)


def delivered_share(rate: float) -> float:
    """Of the batches that the optimal rate gets through in the same time, by the latency model."""
    return min(1, latency_s(Setting(CELL_VEHICLES)) / latency_s(Setting(CELL_VEHICLES, rate=rate)))


def _measured(
    case: Case, seed: int, history: History, model: Model, accuracy: float, vehicles: Cost, servers: Cost
) -> Measured:
    turns = [turn for closed in history.rounds for turn in closed.report.turns]
    sizes = (recipe_of(history.plan).batch, sum(len(turn.batches) for turn in turns), len(turns))
    run, epochs = history.opened.run, history.epochs
    return Measured(case, seed, run, history.is_trained, accuracy, epochs, model.design, *sizes, vehicles, servers)


async def _measure(
    cluster: Cluster, data: Dataset, settings: Settings, case: Case, servers: int, vehicles: int
) -> Measured:
    settings = replace(settings, method=case.method)
    if case.rate:
        settings, servers, vehicles = replace(settings, delivered=delivered_share(case.rate)), 1, CELL_VEHICLES
    try:
        done = await train(cluster, data, settings, servers, vehicles, kills=Kills(case.killed), label=repr(case))
    except NoMajority as stopped:
        model = Model.from_bytes(stopped.model_file, "the last recorded model")
        accuracy = float(np.mean(data.test.labels == model.decoder.predict(model.compress(data.test.features))))
        return _measured(case, settings.seed, stopped.history, model, accuracy, Cost(), Cost())
    model = Model.from_bytes(done.model_file, "the trained model")
    return _measured(case, settings.seed, done.history, model, done.accuracy, done.vehicles, done.servers)


async def compare(
    cluster: Cluster,
    data: Dataset,
    settings: Settings,
    trials: int,
    servers: int,
    vehicles: int,
    progress: Callable[[int, int], None],
) -> list[Measured]:
    """The trials' seeds count up from that of `settings`. The cluster must not have made these runs before."""
    jobs = [
        (replace(settings, seed=settings.seed + trial), case) for trial in range(trials) for case in _cases(servers)
    ]
    results: list[Measured] = []
    for seeded, case in jobs:
        progress(len(results), len(jobs))
        results.append(await _measure(cluster, data, seeded, case, servers, vehicles))
    return results
