from dataclasses import replace

import pytest

from wayseal_lab.bench import etcd
from wayseal_lab.bench.meter import Sample
from wayseal_lab.bench.workloads import WORKLOADS
from wayseal_lab.bench.writes import loading
from wayseal_protocol.errors import Unproved

QUICK = ("--seconds", 0.1, "--rounds", 1, "--nodes", 3)


def test_each_write_workload_runs_and_is_read_back(cli):
    names = ["sequential", "concurrent", "batched", "clips"]
    workloads = cli("bench", *names, *QUICK)["workloads"]
    assert list(workloads) == names
    for each in (compared["wayseal"]["3"] for compared in workloads.values()):
        assert 0 < each["read_back"] <= each["records"] and each["p50_ms"] <= each["p99_ms"] and each["node_mb"] > 0


@pytest.mark.parametrize("senders", [1, 2])
async def test_transactions_signed_beforehand_are_each_recorded(cluster, senders):
    async with loading(cluster, replace(WORKLOADS["fleet"], vehicles=2, calls_per_s=40, senders=senders)) as load:
        measured = await load.measure(1)
    assert (measured.records, measured.read_back) == (40, 32)


@pytest.mark.skipif(etcd.version() is None, reason="etcd and h2load are not installed")
async def test_etcd_records_every_call_of_a_workload():
    measured = await etcd.measure(WORKLOADS["batched"], 0.1)
    assert measured.records == 7500 and 0 < measured.p50_ms <= measured.p99_ms


def test_the_wider_measures_run(cli):
    names = ("sizes", "subscribers", "startup", "upload", "replay", "growth")
    figures = cli("bench", *names, *QUICK, "--scale", 0.002)
    assert list(figures) == list(names)
    assert all(value > 0 for name in names for key, value in figures[name].items() if key != "idle_percent")


async def test_a_record_that_comes_back_different_fails_the_run(cluster, order):
    sample = Sample()
    async with cluster.connect("vehicle-1") as vehicle:
        sample.offer(await vehicle.submit(order, b"written"), b"expected")
    with pytest.raises(Unproved, match="did not come back"):
        await sample.read_back(cluster)
