"""The write workloads, which Wayseal and etcd both run."""

from dataclasses import dataclass

RECORD_BYTES = 256


@dataclass(frozen=True)
class Workload:
    description: str
    vehicles: int
    in_flight: int
    """Calls at once for each vehicle."""
    records: int
    """In each call."""
    size: int
    calls_per_s: int
    """For a load that runs by count and not by time: the calls that stand for one second."""
    senders: int = 0
    """If the transactions are signed beforehand: over how many of the vehicles' connections they travel."""


WORKLOADS = {
    "sequential": Workload("one client, one 256 B record at a time", 1, 1, 1, RECORD_BYTES, 1000),
    "concurrent": Workload("16 vehicles, 16 submit calls in flight each", 16, 16, 1, RECORD_BYTES, 15_000),
    "batched": Workload("submit_many of 100 records, 32 in flight", 4, 8, 100, RECORD_BYTES, 750),
    "clips": Workload("1 MiB clips, 4 in flight", 4, 1, 1, 1 << 20, 60),
    "fleet": Workload("1,000 vehicles, one record a transaction", 1000, 1, 1, RECORD_BYTES, 5000, 1000),
    "relayed": Workload("1,000 vehicles, relayed over 16 connections", 1000, 1, 1, RECORD_BYTES, 5000, 16),
}
