"""Write throughput and latency, with a read-back of what was written."""

import asyncio
import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from statistics import quantiles

from wayseal import Client, Receipt, Unproved
from wayseal_lab.cluster import Cluster, temporary_cluster

_READ_BACK = 32


@dataclass(frozen=True)
class Workload:
    description: str
    vehicles: int
    in_flight: int
    """Calls at once for each vehicle."""
    records: int
    """In each call."""
    size: int


WORKLOADS = {
    "sequential": Workload("one client, one 256 B record at a time", 1, 1, 1, 256),
    "concurrent": Workload("16 vehicles, 16 submit calls in flight each", 16, 16, 1, 256),
    "batched": Workload("submit_many of 100 records, 32 in flight", 4, 8, 100, 256),
    "clips": Workload("1 MiB clips, 4 in flight", 4, 1, 1, 1 << 20),
}


@dataclass(frozen=True)
class Measured:
    records_per_s: float
    p50_ms: float
    p99_ms: float
    records: int
    read_back: int


async def measure(cluster: Cluster, workload: Workload, seconds: float) -> Measured:
    names = [f"vehicle-{number + 1}" for number in range(workload.vehicles)]
    order = await cluster.open_order(*names)
    pool = [os.urandom(workload.size) for _ in range(max(workload.records, 8))]
    latencies: list[float] = []
    sample: list[tuple[Receipt, bytes]] = []

    async def write(vehicle: Client, deadline: float) -> None:
        data, many = random.choice(pool), pool[: workload.records]
        while True:
            start = time.perf_counter()
            if workload.records == 1:
                receipt = await vehicle.submit(order, data)
            else:
                receipt, data = (await vehicle.submit_many(order, many))[-1], many[-1]
            end = time.perf_counter()
            latencies.append(end - start)
            # Reservoir sampling: each call is as likely as any other to be read back.
            if (slot := int(random.random() * len(latencies))) < _READ_BACK:
                sample.insert(slot, (receipt, data))
                del sample[slot + 1 : slot + 1 + (len(sample) > _READ_BACK)]
            if end >= deadline:
                return

    async def run_for(vehicles: list[Client], seconds: float) -> float:
        latencies.clear()
        sample.clear()
        start = time.perf_counter()
        await asyncio.gather(*(write(each, start + seconds) for each in vehicles for _ in range(workload.in_flight)))
        return time.perf_counter() - start

    async with AsyncExitStack() as stack:
        vehicles = [await stack.enter_async_context(cluster.connect(name)) for name in names]
        await run_for(vehicles, seconds / 10)
        elapsed = await run_for(vehicles, seconds)
    async with cluster.connect("enterprise") as enterprise:
        for receipt, data in sample:
            if await enterprise.fetch(receipt.record) != data:
                raise Unproved("altered", f"record {receipt.record} did not come back as it was written")
    cuts = quantiles(latencies * (1 if len(latencies) > 1 else 2), n=100, method="inclusive")
    records = len(latencies) * workload.records
    return Measured(
        round(records / elapsed, 1), round(cuts[49] * 1e3, 2), round(cuts[98] * 1e3, 2), records, len(sample)
    )


async def run_writes(
    names: Sequence[str], nodes: int, seconds: float, on_start: Callable[[str], None]
) -> dict[str, Measured]:
    results = {}
    async with temporary_cluster(nodes, max(WORKLOADS[name].vehicles for name in names)) as cluster:
        for name in names:
            on_start(name)
            results[name] = await measure(cluster, WORKLOADS[name], seconds)
    return results
