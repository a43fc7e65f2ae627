"""Latency against the number of nodes disabled, which falls one by one to the last. Then all return and are checked."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass

from wayseal import Client
from wayseal.files import StrPath
from wayseal_lab.chaos.aftermath import settle, stop_and_audit
from wayseal_lab.chaos.faults import Kill, Pause
from wayseal_lab.chaos.history import Began, History, Kept, Level, Operation, percentile
from wayseal_lab.chaos.load import VEHICLES, Stopwatch, kept_records
from wayseal_lab.chaos.run import Summary, conclude, new_folder, own_cluster
from wayseal_lab.chaos.scenario import Scenario, check_scenario

_WARM_UP_WRITES = 10
_TRIES_WITHOUT_QUORUM = 2
_GIVE_UP_S = 2.0


@dataclass(frozen=True)
class QuorumLoss:
    levels: list[Level]
    recorded_later: int
    """Writes that were turned away without a quorum, but that a node still held when it returned."""
    run: Summary


async def _write(watch: Stopwatch, vehicle: Client, order: str, count: int, at_once: bool) -> list[Operation]:
    first = len(watch.history)
    datas = [f"synthetic {first + number} ".encode().ljust(256) for number in range(count)]
    if at_once:
        await asyncio.gather(*(watch.submit(vehicle, order, "telemetry", data) for data in datas))
    else:
        for data in datas:
            if not await watch.submit(vehicle, order, "telemetry", data):
                break
    return History(watch.history[first:]).of(Operation)


async def lose_quorum(
    nodes: int = 10,
    writes: int = 100,
    seed: int = 1,
    pause: bool = False,
    folder: StrPath | None = None,
    on_level: Callable[[Level], None] = lambda _: None,
) -> QuorumLoss:
    """The seed chooses the order in which nodes fall. They are the production node, with no proxy in the way."""
    history, folder = History([Began.now(check_scenario(Scenario(nodes=nodes, seed=seed)))]), new_folder(folder)
    async with own_cluster(folder, nodes, launcher=False) as chaos:
        cluster = chaos.cluster
        order = await cluster.open_order(*VEHICLES)
        victims = [None, *random.Random(seed).sample([node.name for node in cluster.nodes], nodes - 1)]
        async with cluster.connect(VEHICLES[0]) as vehicle:
            watch = Stopwatch(history)
            await _write(watch, vehicle, order, _WARM_UP_WRITES, at_once=False)
            for disabled, victim in enumerate(victims):
                was_leader, has_quorum = victim == chaos.leader(), nodes - disabled > nodes // 2
                if victim:
                    await chaos.inject((Pause if pause else Kill)(nodes=(victim,)))
                if not has_quorum:
                    vehicle.ledger.failover.timeout_s = _GIVE_UP_S
                count = writes if has_quorum else _TRIES_WITHOUT_QUORUM
                made = await _write(watch, vehicle, order, count, at_once=not has_quorum)
                times_ms = [each.latency_ms for each in made if each.outcome == "ok"]
                counts = (len(times_ms), len(made) - len(times_ms))
                latencies = (next(iter(times_ms), None), percentile(times_ms, 0.5), percentile(times_ms, 0.99))
                history.append(level := Level(disabled, victim, was_leader, has_quorum, *counts, *latencies))
                on_level(level)
        agreed = await settle(chaos, history)
        async with cluster.connect("enterprise") as reader:
            history.extend(await kept_records(reader, order))
        await stop_and_audit(chaos, history, watch.began_s, agreed)
    conclude(history, folder)
    turned_away = {each.key for each in history.operations(("telemetry",), "unknown")}
    later = sum(each.key in turned_away for each in history.of(Kept))
    return QuorumLoss(history.of(Level), later, Summary.of(history, folder))
