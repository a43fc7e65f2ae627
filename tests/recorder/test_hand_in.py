"""Evidence that its vehicle can no longer submit."""

import asyncio
import shutil

import pytest

import wayseal
from tests.clusters import ciphertext_sample, erase, files_holding, send
from wayseal import Profile, Refused, verify
from wayseal.recorder import Delivery

VIDEO = bytes(range(256)) * 2000


async def revoke(truck):
    async with truck.cluster.connect("platform") as platform:
        await platform.members.revoke(truck.name)


async def hand_in(truck, spool, who="enterprise", **options):
    async with truck.cluster.connect(who) as party:
        return await party.fleet.hand_in(spool, **options)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_a_vehicle_hands_in_by_itself_once_its_order_has_closed(truck):
    with truck.recorder() as recorder:
        recorder.record(b"offline")
        recorder.record(VIDEO, "video")
    async with truck.cluster.connect("enterprise") as enterprise:
        await enterprise.orders.close(truck.order)
        assert await truck.sync() == Delivery(4, 4, 0, [])
        assert [each.late.reason async for each in enterprise.query(truck.order)] == ["order-closed"] * 4
        *_, closed, handed_in = await enterprise.bundles.custody(truck.order)
    assert (closed.action, handed_in.who) == ("closed", truck.name)
    assert handed_in.detail.startswith(f"4 records of {truck.name}, late (order-closed)")
    assert await truck.contents("video") == [VIDEO]


async def test_a_party_hands_in_a_copy_of_a_revoked_vehicles_spool_without_its_keys(truck, tmp_path):
    with truck.recorder() as recorder:
        small, large = recorder.record(b"last words"), recorder.record(VIDEO, "video")
        copy = shutil.copytree(truck.spool, tmp_path / "recovered")
    await revoke(truck)
    with pytest.raises(Refused, match="revoked"):
        await truck.sync()
    shutil.rmtree(truck.path)
    before = snapshot(copy)
    assert {each.state for each in (await hand_in(truck, copy, "insurer")).left} == {"refused"}
    assert await hand_in(truck, copy) == Delivery(3, 3, 0, [])
    assert await hand_in(truck, copy, "platform") == Delivery(0, 0, 3, [])
    await hand_in(truck, copy)
    assert snapshot(copy) == before
    records = await truck.records()
    assert [(each.late.reason, each.late.handed_in_by) for each, _ in records] == [("revoked", "enterprise")] * 3
    assert (await truck.status()).last_seen is None
    async with truck.cluster.connect("enterprise") as enterprise, truck.cluster.connect("insurer") as insurer:
        query = await insurer.access.request(truck.order, "claim", vehicle=truck.name)
        await enterprise.access.grant(query.id)
        assert [await insurer.fetch(id) for id in (small, large)] == [b"last words", VIDEO]
        (await insurer.receipt(small)).export(tmp_path / "late.tlog-proof")
    assert verify(tmp_path / "late.tlog-proof", truck.cluster.genesis_file).vehicle == truck.name


async def half_sent_video(truck):
    with truck.recorder() as recorder:
        id = recorder.record(VIDEO, "video")
    uploading = asyncio.Event()
    sync = asyncio.create_task(truck.sync(rate=40_000, progress=lambda *_: uploading.set()))
    await uploading.wait()
    sync.cancel()
    await asyncio.gather(sync, return_exceptions=True)
    return id


@pytest.mark.parametrize("named", ["original", "late copy"])
async def test_erasing_either_copy_of_a_handed_in_batch_erases_both(truck, named):
    id = await half_sent_video(truck)
    await hand_in(truck, truck.spool)
    ((record, _),) = await truck.records("video")
    async with truck.cluster.connect("enterprise") as enterprise:
        sample = await ciphertext_sample(enterprise, record.id)
        await erase(truck.cluster, record.order, id if named == "original" else record.id)
    await truck.cluster.agreed()
    assert files_holding(truck.cluster.path / "nodes", sample) == []
    async with wayseal.connect(truck.path) as vehicle:
        with pytest.raises(Refused, match="erased"):
            await send(vehicle, "node-1", "PUT", f"notary/payloads/{id[:64]}", b"the original")


async def test_a_video_whose_header_was_in_time_is_completed_by_a_hand_in(truck):
    id = await half_sent_video(truck)
    await revoke(truck)
    assert await hand_in(truck, truck.spool) == Delivery(1, 1, 0, [])
    ((record, contents),) = await truck.records("video")
    assert (contents, f"{record.late.completes.hex()}-0", record.conflicts_with) == (VIDEO, id, None)
    assert (await truck.status()).pending == []
    async with truck.cluster.connect("enterprise") as enterprise:
        assert await enterprise.fetch(id) == VIDEO


async def test_held_batches_take_the_vehicles_profile_and_a_second_try_repeats_nothing(new_truck):
    with new_truck.recorder() as recorder:
        recorder.record(VIDEO, "video")
    await revoke(new_truck)
    (left,) = (await hand_in(new_truck, new_truck.spool)).left
    assert (left.state, left.records) == ("held", 3) and "profile" in left.problem
    for _ in range(2):
        assert (await hand_in(new_truck, new_truck.spool, vehicle=Profile(new_truck.path))).left == []
    assert len(await new_truck.records()) == 3
    assert await new_truck.contents("video") == [VIDEO]


async def test_held_batches_from_two_copies_of_a_spool_are_recorded_once(new_truck, tmp_path):
    with new_truck.recorder() as recorder:
        recorder.record(VIDEO, "video")
        older = shutil.copytree(new_truck.spool, tmp_path / "older")
        recorder.record(b"later")
    again, vehicle = shutil.copytree(new_truck.spool, tmp_path / "again"), Profile(new_truck.path)
    deliveries = [await hand_in(new_truck, each, vehicle=vehicle) for each in (older, new_truck.spool, again)]
    assert deliveries == [Delivery(2, 2, 0, []), Delivery(2, 2, 2, []), Delivery(0, 0, 4, [])]
    assert [each.conflicts_with for each, _ in await new_truck.records()] == [None] * 4
    status = await new_truck.status()
    assert (status.gaps, status.open_trips) == ([], [])
