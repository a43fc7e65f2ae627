"""What a run of a workload comes to: its rate, its latencies, and what it cost."""

import os
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median, quantiles
from typing import NamedTuple

import psutil

from wayseal import Receipt, Unproved
from wayseal_lab.cluster import Cluster

MB = 1e6
_READ_BACK = 32


class Figure(NamedTuple):
    name: str
    about: str
    value: float
    unit: str


@dataclass(frozen=True)
class Measured:
    records_per_s: float
    p50_ms: float
    p99_ms: float
    cpu_us_per_record: float
    """Of the nodes and the clients together."""
    cores: float
    node_mb: float
    """The largest node's resident memory at the end."""
    records: int
    read_back: int = 0


def middle(rounds: Sequence[Measured]) -> Measured:
    """The round with the median rate, so that all the figures belong together."""
    return sorted(rounds, key=lambda each: each.records_per_s)[(len(rounds) - 1) // 2]


def median_ms(seconds: Iterable[float]) -> float:
    return round(median(seconds) * 1e3, 2)


def p99_ms(seconds: Sequence[float]) -> float:
    return round(quantiles([*seconds, *seconds], n=100, method="inclusive")[98] * 1e3, 2)


def cpu_s(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def largest_mb(processes: Iterable[psutil.Process]) -> float:
    return round(max(each.memory_info().rss for each in processes) / MB, 1)


def processes_of(cluster: Cluster) -> list[psutil.Process]:
    return [process for node in cluster.nodes if (process := node.find())]


class Spent(NamedTuple):
    elapsed_s: float
    cpu_s: float
    node_mb: float

    def over(self, latencies_s: Sequence[float], records_each: int) -> Measured:
        records = len(latencies_s) * records_each
        return Measured(
            round(records / self.elapsed_s, 1),
            median_ms(latencies_s),
            p99_ms(latencies_s),
            round(self.cpu_s / records * 1e6, 1),
            round(self.cpu_s / self.elapsed_s, 2),
            self.node_mb,
            records,
        )


class Meter:
    """Runs from when it is made. The clients are this process and those of its children that have ended."""

    def __init__(self, nodes: list[psutil.Process]) -> None:
        self._nodes = nodes
        self._cpu_s = self._used_s()
        self.start = time.perf_counter()

    def _used_s(self) -> float:
        return cpu_s(self._nodes) + sum(os.times()[:4])

    def stop(self) -> Spent:
        return Spent(time.perf_counter() - self.start, self._used_s() - self._cpu_s, largest_mb(self._nodes))


class Sample:
    """Some of the records written, each as likely as any other to be among them."""

    def __init__(self, size: int = _READ_BACK) -> None:
        self._size = size
        self._seen = 0
        self.records: dict[int, tuple[str, bytes]] = {}

    def offer(self, receipt: Receipt, data: bytes) -> None:
        slot = self._seen if self._seen < self._size else int(random.random() * (self._seen + 1))
        self._seen += 1
        if slot < self._size:
            self.records[slot] = (receipt.record, data)

    async def read_back(self, cluster: Cluster) -> list[float]:
        """Fetch each as the enterprise. Returns how long each took."""
        seconds = []
        async with cluster.connect("enterprise") as enterprise:
            for record, data in self.records.values():
                start = time.perf_counter()
                if await enterprise.fetch(record) != data:
                    raise Unproved("altered", f"record {record} did not come back as it was written")
                seconds.append(time.perf_counter() - start)
        return seconds
