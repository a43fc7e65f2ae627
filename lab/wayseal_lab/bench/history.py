"""Long ledgers: how a cluster fares as its history grows, and how fast history is copied, audited and exported."""

import asyncio
import os
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime

from wayseal_lab.bench.commands import timed
from wayseal_lab.bench.meter import Figure, Sample, largest_mb, median_ms, processes_of
from wayseal_lab.bench.workloads import RECORD_BYTES
from wayseal_lab.bench.writes import Presigner, presigners, writing
from wayseal_lab.cluster import Cluster, temporary_cluster

_VEHICLES = 16
_IN_FLIGHT = 16
_SAMPLE = 200
_GROWTH_RECORDS = 10
_BATCHED_RECORDS = 100


async def _fill(vehicles: list[Presigner], transactions: int, records: int, sample: Sample) -> float:
    """Returns how long it took."""
    data, left, start = (
        [os.urandom(RECORD_BYTES) for _ in range(records)],
        iter(range(transactions)),
        time.perf_counter(),
    )

    async def write(vehicle: Presigner) -> None:
        for _ in left:
            sample.offer(await vehicle.send(vehicle.sign(data)), data[-1])

    await asyncio.gather(*map(write, vehicles * _IN_FLIGHT))
    return time.perf_counter() - start


async def _query_seconds(cluster: Cluster, order: str, since: datetime) -> list[float]:
    """For the first records of one vehicle from a random moment on. That reads one page of batches."""
    seconds, span = [], (datetime.now(UTC) - since) / 2
    async with cluster.connect("enterprise") as enterprise:
        for _ in range(_SAMPLE // 10):
            moment, start = since + span * random.random(), time.perf_counter()
            await anext(enterprise.query(order, vehicle=f"vehicle-{random.randint(1, _VEHICLES)}", since=moment), None)
            seconds.append(time.perf_counter() - start)
    return seconds


async def _restart_s(cluster: Cluster) -> float:
    """From starting a follower that was killed until it answers with the others' root."""
    leader = await cluster.leader()
    node = next((node for node in cluster.nodes if node.name != leader.name), leader)
    await node.stop(kill=True)
    start = time.perf_counter()
    await cluster.start(node.name)
    await cluster.agreed()
    return time.perf_counter() - start


async def run_growth(nodes: int, transactions: int, on_start: Callable[[str], None]) -> list[Figure]:
    """The same measures at a tenth of `transactions` and at all of them."""
    figures, sample, done, window = [], Sample(_SAMPLE), 0, max(1, transactions // 20)
    async with temporary_cluster(nodes, _VEHICLES) as cluster, writing(cluster, _VEHICLES) as (order, clients):
        vehicles, since = await presigners(order, clients), datetime.now(UTC)
        for stage, size in (("tenth", 2 * window), ("whole", 20 * window)):
            on_start(at := f"{size * _GROWTH_RECORDS:,} records")
            await _fill(vehicles, size - window - done, _GROWTH_RECORDS, sample)
            rate, done = window * _GROWTH_RECORDS / await _fill(vehicles, window, _GROWTH_RECORDS, sample), size
            await cluster.agreed()
            fetches, queries = await sample.read_back(cluster), await _query_seconds(cluster, order, since)
            figures += [
                Figure(f"{stage}_records_per_s", f"At {at}, writing", round(rate), "records/s"),
                Figure(f"{stage}_fetch_ms", f"At {at}, a fetch, median", median_ms(fetches), "ms"),
                Figure(f"{stage}_query_ms", f"At {at}, a query's first page, median", median_ms(queries), "ms"),
                Figure(f"{stage}_node_mb", f"At {at}, the largest node", largest_mb(processes_of(cluster)), "MB"),
                Figure(f"{stage}_restart_s", f"At {at}, a restart", round(await _restart_s(cluster), 2), "s"),
            ]
    return figures


async def run_replay(nodes: int, records: int) -> list[Figure]:
    """Each figure counts a whole command, start-up included."""
    transactions = max(1, records // _BATCHED_RECORDS)
    async with temporary_cluster(max(3, nodes), 1) as cluster:
        absent, bundle = cluster.nodes[-1], cluster.path / "bundle.zip"
        await absent.stop()
        async with writing(cluster, 1) as (order, clients):
            await _fill(await presigners(order, clients), transactions, _BATCHED_RECORDS, sample := Sample())
        start = time.perf_counter()
        await cluster.start(absent.name)
        await cluster.agreed()
        seconds = {"catch_up": time.perf_counter() - start}
        await sample.read_back(cluster)
        reader = cluster.profile("enterprise")
        seconds["export"] = await timed("bundle", "export", "--order", order, "-o", bundle, "--as", reader)
        await cluster.down()
        seconds["verify"] = await timed("verify", bundle, "--genesis", cluster.genesis_file)
        seconds["audit"] = await timed("audit", absent.folder)
    records = transactions * _BATCHED_RECORDS
    return [
        Figure(
            f"{name}_records_per_s",
            f"{name.replace('_', '-').capitalize()}, {records:,} records",
            round(records / took),
            "records/s",
        )
        for name, took in seconds.items()
    ]
