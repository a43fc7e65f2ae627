"""A write workload on clusters of several sizes. etcd takes turns with ours, so that noise falls on both alike."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from wayseal_lab.bench import etcd
from wayseal_lab.bench.meter import Measured, middle
from wayseal_lab.bench.workloads import WORKLOADS
from wayseal_lab.bench.writes import loading
from wayseal_lab.cluster import temporary_cluster


@dataclass(frozen=True)
class Compared:
    wayseal: dict[int, Measured]
    """By the number of nodes."""
    etcd: Measured | None
    times_etcd: float | None
    """For three nodes, as etcd has."""


async def compare(
    name: str, sizes: Sequence[int], seconds: float, rounds: int, with_etcd: bool, on_start: Callable[[str], None]
) -> Compared:
    workload = WORKLOADS[name]
    ours: dict[int, list[Measured]] = {size: [] for size in sizes}
    theirs = []
    for size in sizes:
        on_start(f"{name} on {size} nodes")
        async with AsyncExitStack() as stack:
            cluster = await stack.enter_async_context(temporary_cluster(size, workload.vehicles))
            load = await stack.enter_async_context(loading(cluster, workload))
            await load.measure(seconds / 10)
            for _ in range(rounds):
                ours[size].append(await load.measure(seconds))
                if with_etcd and size == etcd.NODES and not workload.senders:
                    await cluster.agreed()
                    theirs.append(await etcd.measure(workload, seconds))
    medians, baseline = {size: middle(each) for size, each in ours.items()}, middle(theirs) if theirs else None
    ratio = round(medians[etcd.NODES].records_per_s / baseline.records_per_s, 2) if baseline else None
    return Compared(medians, baseline, ratio)
