"""An application's own test, under faults: `pytest examples/chaos/test_application.py`."""

import pytest

import wayseal
from wayseal_lab.chaos.faults import Kill, Partition

pytest_plugins = ["wayseal_lab.chaos.pytest_plugin"]


@pytest.mark.parametrize("wayseal_nodes", [3])
def test_readings_outlast_the_leader(wayseal_chaos):
    order = wayseal_chaos.open_order("vehicle-1")
    with wayseal.connect_blocking(wayseal_chaos.profile("vehicle-1")) as vehicle:
        with wayseal_chaos.during(Kill(nodes=("leader",))):
            first = vehicle.submit(order, b"4.1 C")
        with wayseal_chaos.during(Partition(nodes=("leader",))):
            second = vehicle.submit(order, b"4.3 C")
    with wayseal.connect_blocking(wayseal_chaos.profile("enterprise")) as enterprise:
        assert [enterprise.fetch(each.record) for each in (first, second)] == [b"4.1 C", b"4.3 C"]
