"""Once a vehicle knows that its order is over, nothing new reaches the former customer."""

import asyncio
import errno

import pytest

from tests.clusters import eventually
from wayseal import connect, files
from wayseal.known_orders import KnownOrders
from wayseal_protocol.api import Find
from wayseal_protocol.wire import encode


async def end(truck, how="closed"):
    """Returns the standing order."""
    async with truck.cluster.connect("platform") as platform:
        (standing,) = await platform.orders.standing()
        await (platform.orders.close(truck.order) if how == "closed" else assign(truck, remove=truck.name))
    return standing.id


async def assign(truck, **change):
    async with truck.cluster.connect("platform") as platform:
        await platform.orders.assign(truck.order, **change)


@pytest.mark.parametrize("knew_the_key", [True, False])
@pytest.mark.parametrize("how", ["closed", "unassigned"])
async def test_a_running_recorder_ends_its_trip_and_goes_on_with_the_standing_order(new_truck, how, knew_the_key):
    truck = new_truck
    if knew_the_key:
        await truck.sync()
    with truck.recorder() as recorder:
        standing = await end(truck, how)
        recorder.record(b"before it knew")
        await truck.sync()
        recorder.record(b"the next job")
        assert recorder.order == "standing"
    assert (await truck.sync()).left == []
    ((record, contents),) = await truck.records("telemetry")
    assert (contents, bool(record.late)) == (b"before it knew", True)
    assert await truck.contents("telemetry", standing) == [b"the next job"]
    status = await truck.status()
    assert (status.gaps, status.open_trips) == ([], [])


@pytest.mark.parametrize("knew_the_key", [True, False])
async def test_a_recorder_whose_profile_is_read_only_still_leaves_a_closed_order(
    new_truck, knew_the_key, tmp_path, monkeypatch
):
    truck, spool, mkstemp = new_truck, tmp_path / "spool", files.mkstemp

    def read_only(dir, prefix):
        """Permissions would not stop root."""
        if dir.is_relative_to(truck.path.resolve()):
            raise OSError(errno.EROFS, "Read-only file system")
        return mkstemp(dir=dir, prefix=prefix)

    if knew_the_key:
        await truck.sync(spool=spool)
    monkeypatch.setattr(files, "mkstemp", read_only)
    await truck.sync(spool=spool)
    with truck.recorder(spool=spool) as recorder:
        assert recorder.record(b"the old job"), "it has learnt the key"
        standing = await end(truck)
        await truck.sync(spool=spool)
        recorder.record(b"the next job")
    with truck.recorder(spool=spool) as recorder:
        recorder.record(b"after a restart")
    await truck.sync(spool=spool)
    assert await truck.contents("telemetry") == [b"the old job"]
    assert await truck.contents("telemetry", standing) == [b"the next job", b"after a restart"]


async def test_its_own_sync_tells_an_idle_recorder(truck):
    recorder = truck.recorder(sync=True, heartbeat_s=0.2)
    try:
        assert await asyncio.to_thread(recorder.flush, 120)
        await end(truck)
        await eventually(lambda: recorder.order == "standing")
    finally:
        await asyncio.to_thread(recorder.close, 120)
    assert len(await truck.contents("end-of-trip")) == 1


async def test_a_call_under_way_finishes_on_its_trip(truck, tmp_path):
    standing, file = await end(truck), tmp_path / "job.bin"
    file.write_bytes(b"the old job")

    def paths():
        asyncio.run(truck.sync())
        recorder.record(b"the next job")
        yield file

    with truck.recorder() as recorder:
        await asyncio.to_thread(recorder.record_files, paths())
    await truck.sync()
    assert (await truck.contents("file"), await truck.contents("telemetry")) == ([b"the old job"], [])
    assert await truck.contents("telemetry", standing) == [b"the next job"]
    assert not any(each.conflicts_with for each, _ in await truck.records())
    assert (await truck.status()).open_trips == []


async def test_one_started_for_an_order_that_is_over_says_so_and_keeps_to_it_only_if_asked(truck, cli, caplog):
    standing = await end(truck)
    await truck.sync()
    with truck.recorder() as recorder:
        recorder.record(b"the next job")
    assert f"order {truck.order} is over" in caplog.text
    record = ("record", "-", "--no-sync", "--order", truck.order, "--as", truck.path)
    assert cli(*record)["order"] == "standing"
    assert cli(*record, "--late", stdin=b"forgotten")["order"] == truck.order
    await truck.sync()
    assert await truck.contents("telemetry") == [b"forgotten"]
    assert await truck.contents("telemetry", standing) == [b"the next job"]


async def test_a_new_assignment_reopens_an_order_and_an_old_receipt_does_not(truck):
    async with connect(truck.path) as client:
        (old,), _ = await client.ledger.find(Find("key", "orders", "get", encode((truck.order,))))
    await assign(truck, remove=truck.name)
    await truck.sync()
    known = KnownOrders(client.profile)
    known.keep(old)
    assert known.is_over(truck.order)
    await assign(truck, add=truck.name)
    await truck.sync()
    assert not known.is_over(truck.order)
