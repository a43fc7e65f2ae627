"""Runs synthetic crashes through a real cluster, from both reports to the regulator's query, and times each step."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from random import Random
from statistics import median
from typing import Literal, TypeVar

from wayseal import Client
from wayseal.accidents import cell_at
from wayseal_lab.accidents.scene import PAPER_VEHICLES, SCENARIOS, Car, Scene, measure, stage
from wayseal_lab.cluster import Cluster, temporary_cluster
from wayseal_protocol.accident import MAX_ORGANISATION_VOTES, Explanation, Outcome, explain, replay
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.measurement import Measurement
from wayseal_protocol.transaction import read_header

T = TypeVar("T")

MAX_ACCIDENTS = 2000
MAX_NOISE_MPS = 10
_ACCIDENT_S = 120


@dataclass(frozen=True)
class Plan:
    limits_kmh: Sequence[int] = tuple(SCENARIOS)
    witnesses: Sequence[int] = range(1, PAPER_VEHICLES - 1)
    liars: int = 0
    """Among the witnesses. Where there are fewer witnesses, all of them lie."""
    noise_mps: float = 0.0
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.limits_kmh or set(self.limits_kmh) - SCENARIOS.keys():
            raise Refused("bad-plan", f"the scenarios' speed limits are {', '.join(map(str, SCENARIOS))} km/h")
        if not 0 < self.accidents <= MAX_ACCIDENTS:
            raise Refused("bad-plan", f"a simulation stages 1 to {MAX_ACCIDENTS:,} accidents, not {self.accidents:,}")
        if not 0 <= min(self.witnesses) <= max(self.witnesses) <= MAX_ORGANISATION_VOTES:
            raise Refused("bad-plan", f"an accident has 0 to {MAX_ORGANISATION_VOTES} witnesses of one fleet")
        if not 0 <= self.liars <= max(self.witnesses):
            raise Refused("bad-plan", f"there can be 0 to {max(self.witnesses)} liars, since they are witnesses")
        if not 0 <= self.noise_mps <= MAX_NOISE_MPS:
            raise Refused("bad-plan", f"the noise is 0 to {MAX_NOISE_MPS} m/s, not {self.noise_mps}")

    @property
    def accidents(self) -> int:
        return len(self.limits_kmh) * len(self.witnesses) * self.repeats

    @property
    def vehicles(self) -> int:
        return max(PAPER_VEHICLES, max(self.witnesses) + 2)


@dataclass(frozen=True)
class Judged:
    vehicle: str
    speed_kmh: float
    outcome: Outcome
    result: Literal["right", "wrong", "inconclusive"]
    decisive: list[str]


@dataclass(frozen=True)
class Run:
    accident: str
    scene: Scene
    explanations: tuple[Explanation, ...]
    latency_ms: dict[str, float]
    """By step, the median where there are several. `request` runs from the first report's start to a witness."""
    gas: dict[str, int]
    """By function, the median, and the `total` of all the accident's transactions."""

    @property
    def parties(self) -> list[Judged]:
        judged = []
        for car, each in zip(self.scene.parties, self.explanations, strict=True):
            outcome, truth = each.finding.outcome, "speeding" if self.scene.is_speeding(car) else "within-limit"
            result: Literal["right", "wrong", "inconclusive"] = (
                "inconclusive" if outcome == "inconclusive" else "right" if outcome == truth else "wrong"
            )
            judged.append(Judged(car.name, round(car.speed_mps * 3.6, 1), outcome, result, each.decisive))
        return judged


async def _play(clients: dict[str, Client], order: str, scene: Scene, seen: dict[Car, Measurement]) -> Run:
    samples_ms: dict[str, list[float]] = {}

    async def timed(step: str, work: Awaitable[T]) -> T:
        start = time.perf_counter()
        result = await work
        samples_ms.setdefault(step, []).append(1000 * (time.perf_counter() - start))
        return result

    async def report(own: Car, other: Car) -> str:
        told = clients[own.name].accidents.report(
            scene.lat, scene.lon, scene.limit_kmh, others=[other.name], orders=[order], speed_mps=own.speed_mps
        )
        return (await timed("report", told)).id

    async def witness(car: Car) -> None:
        accidents = clients[car.name].accidents
        request = await timed("request", anext(accidents.subscribe(cell_at(*scene.position(car)))))
        await timed("vote", accidents.vote(request.id, seen[car]))

    regulator = clients["regulator"].accidents
    async with asyncio.TaskGroup() as group:
        for car in seen:
            group.create_task(witness(car))
        ids = {await report(*scene.parties), await report(*reversed(scene.parties))}
    (id,) = ids
    await timed("close", regulator.close(id, early=True))
    (found,) = await timed("query", regulator.query(cell=cell_at(scene.lat, scene.lon)))
    leaves = await regulator.leaves(found.id)
    gas: dict[str, list[int]] = {}
    for leaf in leaves:
        gas.setdefault(read_header(leaf.header).function, []).append(leaf.outcome.gas)
    history = replay(leaves)
    return Run(
        id,
        scene,
        explain(history.accident, history.votes),
        {step: round(median(times), 1) for step, times in samples_ms.items()},
        {name: round(median(used)) for name, used in gas.items()} | {"total": sum(map(sum, gas.values()))},
    )


async def run_plan(cluster: Cluster, plan: Plan, progress: Callable[[str, int, int], None]) -> list[Run]:
    names, runs = [f"vehicle-{number + 1}" for number in range(plan.vehicles)], list[Run]()
    order = await cluster.open_order(*names)
    async with AsyncExitStack() as stack:
        clients = {name: await stack.enter_async_context(cluster.connect(name)) for name in (*names, "regulator")}
        # Vehicles on the road are connected already, so no handshake is timed.
        await asyncio.gather(*(client.members.me() for client in clients.values()))
        cases = [(limit, n, turn) for limit in plan.limits_kmh for n in plan.witnesses for turn in range(plan.repeats)]
        for limit_kmh, witnesses, turn in cases:
            random = Random(f"{plan.seed} {limit_kmh} {witnesses} {turn}")
            scene = stage(random, len(runs), names, limit_kmh, witnesses, plan.liars)
            seen = {car: measure(random, scene, car, plan.noise_mps) for car in scene.witnesses}
            try:
                runs.append(await asyncio.wait_for(_play(clients, order, scene, seen), _ACCIDENT_S))
            except TimeoutError:
                raise Unavailable("timed-out", f"an accident took over {_ACCIDENT_S} s on the local cluster") from None
            progress("accidents", len(runs), len(cases))
    return runs


async def simulate(plan: Plan, nodes: int, progress: Callable[[str, int, int], None]) -> list[Run]:
    async with temporary_cluster(nodes, plan.vehicles) as cluster:
        return await run_plan(cluster, plan, progress)
