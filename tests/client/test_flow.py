"""The SDK against the shared cluster."""

import asyncio
import io
import os
from datetime import UTC, datetime, timedelta

import pytest

import wayseal
from tests import c2sp
from tests.clusters import files_holding
from wayseal import Profile, Refused, Unavailable, Unproved
from wayseal.ledger import Ledger
from wayseal.profile import load_genesis
from wayseal.writer import MAX_INLINE_RECORD_BYTES
from wayseal_protocol.api import Consistency
from wayseal_protocol.keys import SeedSigner
from wayseal_protocol.limits import CHUNK_BYTES, PAGE_ROWS
from wayseal_protocol.merkle import check_consistency

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)


def minutes(count):
    return NOON + timedelta(minutes=count)


async def code_of(call):
    with pytest.raises(Refused) as refusal:
        await call
    return refusal.value.code


async def ids(records):
    return [record.id async for record in records]


async def test_a_video_reaches_the_enterprise_the_regulator_after_a_grant_and_no_node(cluster, data, tmp_path):
    video, copy = data / "video" / "dashcam-highway.mp4", tmp_path / "copy"
    order, contents = (
        await cluster.open_order("vehicle-1", terms="a price that nodes must not learn"),
        video.read_bytes(),
    )
    async with cluster.connect("vehicle-1") as vehicle:
        record = (await vehicle.submit_file(order, video, "video")).record
        await vehicle.submit(order, b"a position that nodes must not learn", name="secret-name.csv")
        assert await code_of(vehicle.fetch(record)) == "no-access"
    async with cluster.connect("enterprise") as enterprise, cluster.connect("regulator") as regulator:
        assert (await enterprise.fetch_file(record, copy)).name == video.name
        assert copy.read_bytes() == contents
        assert await enterprise.orders.terms(order) == "a price that nodes must not learn"
        query = await regulator.access.request(order, "inquiry")
        assert await code_of(regulator.fetch(record)) == "no-access"
        await enterprise.access.grant(query.id)
        assert await regulator.fetch(record) == contents
    async with cluster.connect("insurer") as insurer:
        assert await code_of(insurer.fetch(record)) == "no-access"
        assert await code_of(ids(insurer.query(order))) == "no-access"
        assert await insurer.access.of_order(order) == []
    await cluster.agreed()
    assert files_holding(cluster.path / "nodes", order.encode())
    for needle in (b"dashcam-highway", b"secret-name", b"must not learn", contents[:32], contents[2_000_000:2_000_032]):
        assert files_holding(cluster.path / "nodes", needle) == []


@pytest.mark.parametrize("size", [0, 1, MAX_INLINE_RECORD_BYTES, MAX_INLINE_RECORD_BYTES + 1, 3 * CHUNK_BYTES])
async def test_every_size_comes_back_by_every_way_in(cluster, order, size):
    data = os.urandom(size)
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        receipts = [await vehicle.submit(order, data), await vehicle.submit_file(order, io.BytesIO(data))]
        receipts += await vehicle.submit_many(order, [b"before", bytearray(data), b"after"])
        assert [await platform.fetch(each.record) for each in receipts] == [data, data, b"before", data, b"after"]


async def test_concurrent_records_share_batches_and_each_gets_its_own_receipt(cluster, order, tmp_path):
    records = [b"record %d" % number for number in range(5000)]
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        receipts = await asyncio.gather(*(vehicle.submit(order, each) for each in records))
        assert (
            len({receipt.record for receipt in receipts}) == 5000 > 10 > len({receipt.batch.id for receipt in receipts})
        )
        assert [await enterprise.fetch(receipt.record) for receipt in receipts] == records
        later = await vehicle.submit(order, b"later")
        old, new = receipts[0].checkpoint, later.checkpoint
        path = await enterprise.ledger.ask(Consistency("notary", old.size, new.size), list[bytes], list)
        check_consistency(old.size, new.size, path, old.root, new.root)
        policy = await enterprise.policy()
    proof, file = tmp_path / "r.tlog-proof", tmp_path / "file"
    receipts[77].export(proof)
    assert order.encode() in c2sp.verify(proof.read_text(), policy)
    file.write_bytes(records[77])
    verified = wayseal.verify(proof, cluster.genesis_file, file)
    assert (verified.record, verified.vehicle) == (receipts[77].record, "vehicle-1")
    assert verified.signed_after <= verified.notarised <= verified.signed_before
    file.write_bytes(records[78])
    with pytest.raises(Unproved, match="is not record"):
        wayseal.verify(proof, cluster.genesis_file, file)
    later.export(tmp_path / "other").replace(f"{proof}.opening")
    with pytest.raises(Unproved, match="opening"):
        wayseal.verify(proof, cluster.genesis_file)


async def test_queries_filter_by_vehicle_kind_and_exact_time_across_pages(cluster, order):
    count = PAGE_ROWS + 20
    async with cluster.connect("vehicle-1") as first, cluster.connect("vehicle-2") as second:
        spread = await first.submit_many(order, [b"x"] * count, "gps", at=[minutes(2 * n) for n in range(count)])
        dense = await second.submit_many(order, [b"y"] * 3, "can", at=[minutes(-1), minutes(-0.5), minutes(-0.1)])
    spread, dense = [each.record for each in spread], [each.record for each in dense]
    async with cluster.connect("enterprise") as enterprise:
        assert await ids(enterprise.query(order)) == dense + spread
        assert await ids(enterprise.query(order, vehicle="vehicle-2")) == dense
        assert await ids(enterprise.query(order, kind="can")) == dense
        assert await ids(enterprise.query(order, vehicle="vehicle-2", kind="gps")) == []
        assert await ids(enterprise.query(order, since=minutes(-0.5), until=minutes(2))) == dense[1:] + spread[:2]


async def test_a_subscription_resumes_from_the_middle_of_a_batch(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        written = [each.record for each in await vehicle.submit_many(order, [b"a", b"b", b"c"])]
        latest = await enterprise.latest_cursor(order)
        written.append((await vehicle.submit(order, bytes(MAX_INLINE_RECORD_BYTES + 1))).record)
        records = [record async for record in enterprise.subscribe(order, follow=False)]
        assert [record.id for record in records] == written
        for at, record in enumerate(records, 1):
            assert await ids(enterprise.subscribe(order, record.cursor, follow=False)) == written[at:]
        assert await ids(enterprise.subscribe(order, latest, follow=False)) == written[3:]


async def test_a_narrowed_grant_opens_only_its_own_batches_and_can_be_topped_up(cluster, order):
    async with (
        cluster.connect("vehicle-1") as first,
        cluster.connect("vehicle-2") as second,
        cluster.connect("platform") as platform,
        cluster.connect("insurer") as insurer,
    ):
        inside = await first.submit(order, b"inside", at=minutes(1))
        large = await first.submit(order, bytes(MAX_INLINE_RECORD_BYTES + 1), at=minutes(2))
        outside = [
            await first.submit(order, b"early", at=minutes(-1)),
            await second.submit(order, b"other", at=minutes(1)),
        ]
        outside += await first.submit_many(order, [b"on", b"the edge"], at=[minutes(9.9), minutes(10.1)])
        query = await insurer.access.request(order, "claim", vehicle="vehicle-1")
        await platform.access.grant(query.id, since=NOON, until=minutes(10))
        assert await insurer.fetch(inside.record) == b"inside"
        assert (await insurer.describe(large.record)).size == MAX_INLINE_RECORD_BYTES + 1
        later = await first.submit(order, b"later", at=minutes(3))
        assert {await code_of(insurer.fetch(each.record)) for each in (*outside, later)} == {"no-access"}
        await platform.access.grant(query.id)
        assert await insurer.fetch(later.record) == b"later"
        # The grantee's own node holds all the ciphertext, so what counts is that the parcels hold no other key.
        parcels = [await insurer.parts.register.open(each) for each in (await insurer.access.get(query.id)).parcels]
        assert {id for each in parcels for id, _ in each.batch_keys} == {
            each.batch.id for each in (inside, large, later)
        }
        assert not any(each.order_seed for each in parcels)


async def test_with_its_own_key_the_enterprise_keeps_the_platform_out(cluster):
    async with cluster.connect("enterprise") as enterprise, cluster.connect("platform") as platform:
        order = (await enterprise.orders.request("terms", own_key=True)).id
        await platform.orders.accept(order, ["vehicle-1"])
        async with cluster.connect("vehicle-1") as vehicle:
            record = (await vehicle.submit(order, b"private")).record
        assert await enterprise.fetch(record) == b"private"
        assert await platform.orders.terms(order) == "terms"
        assert await code_of(platform.fetch(record)) == "no-access"


async def test_a_signer_from_outside_stands_in_and_revocation_ends_an_open_session(cluster, tmp_path):
    class Token:
        def __init__(self):
            key = SeedSigner(os.urandom(32))
            self.public_key, self.sign = key.public_key, key.sign

    token = Token()
    Profile.create(tmp_path / "truck", "truck", load_genesis(cluster.genesis_file), passphrase="open sesame")
    profile = Profile(tmp_path / "truck", passphrase="open sesame", signer=token)
    async with cluster.connect("platform") as platform, wayseal.connect(profile) as truck:
        assert await code_of(truck.members.me()) == "not-enrolled"
        member = await platform.members.enrol(profile.card(), "vehicle", vin="test0000000000777", plate="M AB 1")
        assert (member.identity.key, member.vin) == (token.public_key, "TEST0000000000777")
        order = await cluster.open_order("truck")
        await truck.submit(order, b"before")
        await platform.members.revoke("truck")
        assert await code_of(truck.submit(order, b"after")) == await code_of(truck.orders.get(order)) == "revoked"


async def test_bad_arguments_are_named(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("vehicle-3") as unassigned:
        assert await code_of(vehicle.submit("nonsense", b"")) == "bad-id"
        assert await code_of(vehicle.submit("0" * 32, b"")) == "unknown-order"
        assert await code_of(vehicle.submit(order, b"", "Has Spaces")) == "bad-name"
        assert await code_of(vehicle.submit(order, b"", at=datetime(2027, 1, 1))) == "bad-time"
        assert await code_of(vehicle.submit(order, b"", name="\ud800")) == "bad-text"
        assert await code_of(vehicle.fetch("0" * 64 + "-0")) == "not-found"
        assert await code_of(unassigned.submit(order, b"")) == "no-access"
        with pytest.raises(TypeError, match="bytes, not int"):
            await vehicle.submit(order, 5)
        assert await vehicle.submit_many(order, []) == []


def test_the_blocking_twin(cluster):
    with wayseal.connect_blocking(cluster.profile("enterprise")) as enterprise:
        order = enterprise.orders.request().id
        with wayseal.connect_blocking(cluster.profile("platform")) as platform:
            platform.orders.accept(order, ["vehicle-1"])
        with wayseal.connect_blocking(cluster.profile("vehicle-1")) as vehicle:
            receipt = vehicle.submit(order, b"from a script", kind="telemetry")
        assert next(enterprise.subscribe(order)).id == receipt.record
        assert enterprise.fetch(receipt.record) == b"from a script"
    with pytest.raises(Refused, match="closed"):
        enterprise.fetch(receipt.record)


def test_the_blocking_twin_has_every_method(cluster):
    def methods(target):
        return {name for name in vars(type(target)) if not name.startswith("_")}

    with wayseal.connect_blocking(cluster.profile("insurer")) as twin:
        assert methods(twin._target) - methods(twin) == {"close"}
        for group in (value for name, value in vars(twin).items() if hasattr(value, "_target")):
            assert methods(group._target) <= methods(group)


async def test_a_record_too_slow_to_come_in_one_answer_is_downloaded(cluster, order, monkeypatch):
    asked = []

    async def silent(self, node, request, shape):
        asked.append(request)
        raise Unavailable("silent", "the node has stopped answering")

    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        records = [(await vehicle.submit(order, data)).record for data in (b"first", b"second")]
        monkeypatch.setattr(Ledger, "ask_only", silent)
        assert [await enterprise.fetch(record) for record in records] == [b"first", b"second"]
    assert len(asked) == 1
