"""Running seeds, one or many."""

import signal
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import NamedTuple

from wayseal_lab.sim.signatures import remembered_signatures
from wayseal_lab.sim.storm import Storm, draw_simulation
from wayseal_lab.sim.world import Trace, Violation, World

_MAX_DETAILS = 100


class Finding(NamedTuple):
    seed: int
    at_ms: int
    rule: str
    detail: str


class Run(NamedTuple):
    finding: Finding | None
    simulated_ms: float
    reached: Counter[str]


@dataclass
class Report:
    runs: int = 0
    violations: int = 0
    findings: list[Finding] = field(default_factory=list)
    """The first few."""
    simulated_ms: float = 0
    reached: Counter[str] = field(default_factory=Counter)
    seeds_reaching: Counter[str] = field(default_factory=Counter)

    def add(self, run: Run) -> None:
        self.runs += 1
        self.simulated_ms += run.simulated_ms
        self.reached.update(run.reached)
        self.seeds_reaching.update(run.reached.keys())
        if run.finding:
            self.violations += 1
            if len(self.findings) < _MAX_DETAILS:
                self.findings.append(run.finding)


def run_seed(seed: int, trace: Trace | None = None, *, messages: bool = False) -> Run:
    """A calm start, a storm, and a calm in which all work must end. The run stops at its first violation."""
    world, finding = World(seed, trace), None
    try:
        with remembered_signatures():
            sim = draw_simulation(world)
            sim.network.is_traced = messages
            sim.begin()
            Storm(sim).blow()
            sim.settle()
    except Violation as violation:
        world.say("referee", f"VIOLATION of {violation}")
        finding = Finding(seed, int(world.now_ms), violation.rule, violation.detail)
    return Run(finding, world.now_ms, world.reached)


def _runs(seeds: range, jobs: int) -> Iterator[Run]:
    if jobs == 1:
        yield from map(run_seed, seeds)
        return
    # Ctrl-C is left to this process, which then ends the others.
    with get_context("spawn").Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(run_seed, seeds, chunksize=8)


def run_seeds(seeds: range, jobs: int = 1, on_run: Callable[[Report], None] = lambda report: None) -> Report:
    """The report does not depend on `jobs`."""
    report = Report()
    for run in _runs(seeds, jobs):
        report.add(run)
        on_run(report)
    return report
