"""What a bundle discloses and keeps back, and the state that it gives each record."""

import asyncio
import json
import os
import re
import tracemalloc
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wayseal
from tests.bundle.forging import Signing, for_upload, scrambled
from tests.bundle.tampering import failure, members_of, named, statuses
from tests.node.test_recovery import apply, recover
from wayseal import Refused
from wayseal.bundle.findings import BundleFailed
from wayseal.bundle.layout import file_member
from wayseal.bundle.verify import verify_bundle
from wayseal.stream import Sealed
from wayseal.transfers import no_progress
from wayseal_protocol.batch import BODY_CONTEXT, batch_key, front_end
from wayseal_protocol.export import Selection
from wayseal_protocol.sealing import encrypt
from wayseal_protocol.wire import encode

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def export(cluster, tmp_path):
    """Exports, verifies, and holds that both sides found the same."""

    async def run(who="platform", **choice):
        async with cluster.connect(who) as client:
            exported = await client.bundles.export(tmp_path / "bundle.zip", **choice)
        verified = verify_bundle(tmp_path / "bundle.zip", cluster.genesis_file)
        assert [*exported.records()] == [*verified.records()]
        return verified

    return run


async def grant(cluster, order, **scope):
    async with cluster.connect("insurer") as insurer, cluster.connect("platform") as platform:
        query = await insurer.access.request(order, "claim 12", **scope)
        await platform.access.grant(query.id)


async def erase(cluster, order, batch=None):
    async with cluster.connect("platform-admin") as admin:
        erasure = await admin.retention.propose_erasure(order, "the driver asked", batch=batch)
    for name in ("enterprise-admin", "regulator-admin"):
        async with cluster.connect(name) as admin:
            await admin.retention.approve_erasure(erasure.id)


def spellings(secret):
    return [secret, secret.hex().encode(), b64encode(secret)[:-4]]


async def test_a_window_discloses_no_key_and_nothing_of_any_other_record(cluster, order, export, tmp_path):
    other = await cluster.open_order("vehicle-1")
    readings, times = [os.urandom(24) for _ in range(9)], [START + timedelta(seconds=n) for n in range(9)]
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        receipts = await vehicle.submit_many(order, readings, at=times)
        later = await vehicle.submit(order, b"the next day", at=START + timedelta(days=1), name="tomorrow.txt")
        stranger = await vehicle.submit(other, b"another order", at=times[4])
        _, notarised = await platform.parts.reader.batch(receipts[0].batch.id)
        keys = [(await platform.parts.keychain.opener(order)).seed, (await platform.parts.reader.open(notarised)).key]
    findings = await export(order=order, since=times[3], until=times[5])
    chosen = {each.record for each in receipts[3:6]}
    assert statuses(findings) == {r.record: "intact" if r.record in chosen else "withheld" for r in [*receipts, later]}
    bundle = b"".join(members_of(tmp_path / "bundle.zip").values())
    assert all(reading in bundle for reading in readings[3:6])
    openings = [r.batch.openings[r.index] for r in [*receipts, later, stranger] if r.record not in chosen]
    secrets = [*keys, *readings[:3], *readings[6:], b"the next day", b"tomorrow.txt", bytes.fromhex(other)]
    for secret in secrets + [stranger.batch.id] + [part for each in openings for part in (each.salt, each.sha256)]:
        assert not any(spelling in bundle for spelling in spellings(secret))
    assert not any(name.endswith("member-vehicle-2.tlog-proof") for name in members_of(tmp_path / "bundle.zip"))


async def test_each_record_has_proved_bounds_beside_its_claimed_time(cluster, order, export):
    async with cluster.connect("vehicle-1") as vehicle:
        receipt = await vehicle.submit(order, b"clock not set", at=datetime(1970, 1, 1, tzinfo=UTC))
    (record,) = (await export(order=order)).records()
    assert record.captured.year == 1970
    assert datetime(2020, 1, 1, tzinfo=UTC) < record.signed_after <= receipt.notarised < record.signed_before


async def test_pending_unreadable_erased_withheld_and_gaps_are_told_apart(cluster, order, export):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("vehicle-2") as second:
        signing = Signing(vehicle, await vehicle.orders.get(order))
        expected = {await signing.submit(signing.seal(b"{}"), "heartbeat"): "intact"}
        kept_back, _ = signing.sign(signing.seal(b"speeding", b"speeding"))
        expected[await signing.submit(for_upload(signing.seal(b"video")))] = "pending"
        expected[await signing.submit(scrambled(signing.seal(b"noise")))] = "unreadable"
        expected[erased := await signing.submit(signing.seal(b"private"))] = "erased"
        expected[(await second.submit(order, b"not granted")).record] = "withheld"
        # The manifest opens, but the body's second record is not the one signed for.
        nonce, openings, payload = signing.seal(b"true", b"said")
        key = batch_key(signing.stream._secret[1], vehicle.profile.signer.public_key, nonce)
        lying = await signing.submit(
            Sealed(nonce, openings, payload[: front_end(payload)] + encrypt(key, BODY_CONTEXT, b"truesent"))
        )
        expected |= {lying: "intact", lying[:-1] + "1": "unreadable"}
    await grant(cluster, order)
    await erase(cluster, order, erased[:64])
    findings = await export("insurer", order=order, vehicle="vehicle-1")
    assert statuses(findings) == expected
    assert [(gap.first, gap.records, gap.batch) for gap in findings.gaps()] == [
        (1, 2, kept_back.hex()),
        (8, None, None),
    ]
    assert [(entry.who, entry.action) for entry in findings.custody(findings.listings[0])][-4:] == [
        ("admin@platform", "voted to erase"),
        ("admin@enterprise", "voted to erase"),
        ("admin@regulator", "erased"),
        ("insurer", "exported"),
    ]


async def test_a_narrowed_grant_exports_what_it_covers_and_lists_the_rest(cluster, order, export):
    async with cluster.connect("vehicle-1") as first, cluster.connect("vehicle-2") as second:
        granted, other = await first.submit(order, b"granted"), await second.submit(order, b"other vehicle")
        await grant(cluster, order, vehicle="vehicle-1")
        since = await first.submit(order, b"after the grant")
    found = {each.record: (each.status, each.reason) for each in (await export("insurer", order=order)).records()}
    assert found == {
        granted.record: ("intact", ""),
        other.record: ("withheld", "no grant to the exporter covers it"),
        since.record: ("withheld", "the exporter had no key for it, by its sealed statement"),
    }


async def test_a_batch_handed_in_is_marked_late_everywhere(cluster, order, export, cli, tmp_path):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as party:
        signing = Signing(vehicle, await vehicle.orders.get(order))
        _, signed = signing.sign(signing.seal(b"from the wreck"))
        await party.orders.close(order)
        call = party.ledger.sign(
            "notary", "evidence", "hand_in", signed.header, signed.signature, payload=signed.payload
        )
        await party.ledger.submit("notary", call)
        (record,) = (findings := await export(order=order)).records()
        (await party.receipt(record.record)).export(tmp_path / "late.tlog-proof")
    assert (record.status, record.vehicle, record.late) == ("intact", "vehicle-1", "enterprise")
    assert findings.warnings() == ["Late: enterprise handed in 1 record of vehicle-1 (order-closed)"]
    assert findings.warnings()[0].encode() in members_of(tmp_path / "bundle.zip")["report.html"]
    assert cli("verify", tmp_path / "late.tlog-proof", "--genesis", cluster.genesis_file)["late"] == "enterprise"


async def test_a_window_with_no_order_takes_each_order_that_has_records_in_it(cluster, export):
    moment = datetime(2011, 11, 11, tzinfo=UTC)
    orders = [await cluster.open_order("vehicle-3") for _ in range(3)]
    async with cluster.connect("vehicle-3") as vehicle:
        inside = [await vehicle.submit(order, b"inside", at=moment) for order in orders[:2]]
        await vehicle.submit(orders[2], b"outside", at=moment + timedelta(hours=1))
    findings = await export(since=moment, until=moment + timedelta(minutes=1))
    assert {listing.selection.id for listing in findings.listings} == set(orders[:2])
    assert statuses(findings) == {each.record: "intact" for each in inside}
    with pytest.raises(Refused, match="no order of platform has"):
        await export(until=datetime(1999, 1, 1, tzinfo=UTC), vehicle="vehicle-3", kinds=["video"])


async def test_a_bundle_carries_the_changes_of_the_node_set(new_cluster, tmp_path):
    cluster = await new_cluster(nodes=2, vehicles=1)
    order, path = await cluster.open_order("vehicle-1"), tmp_path / "bundle.zip"
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        before = await vehicle.submit(order, b"under the first set")
        async with cluster.connect("platform-admin") as admin:
            proposal = await admin.governance.propose(remove_nodes=["node-2"])
        for name in ("enterprise-admin", "regulator-admin"):
            async with cluster.connect(name) as admin:
                await admin.governance.approve(proposal.id)
        while (after := await vehicle.submit(order, b"under the next")).cosigners != ["node-1"]:
            pass
        await platform.bundles.export(path, order=order)
    found = statuses(verify_bundle(path, cluster.genesis_file))
    assert (found[before.record], found[after.record]) == ("intact", "intact")
    first_set_only = members_of(path) | {"node-sets.msgpack": encode({"key": [], "notary": []})}
    blamed = named(failure(tmp_path / "changed.zip", first_set_only, cluster.genesis_file))
    assert after.record in blamed and before.record not in blamed


async def test_records_that_arrive_during_an_export_are_no_part_of_it(cluster, order, export):
    async with cluster.connect("vehicle-1") as vehicle:
        submitted = [await vehicle.submit(order, b"first")]
        exporting = asyncio.create_task(export(order=order))
        while not exporting.done():
            submitted.append(await vehicle.submit(order, b"live"))
    (listing,) = exporting.result().listings
    earlier = [each.record for each in submitted if each.batch.proved.proof.position < listing.export.position]
    assert statuses(exporting.result()) == dict.fromkeys(earlier, "intact")
    assert len(earlier) < len(submitted)


async def test_an_exporter_cannot_seal_a_listing_with_a_batch_left_out(cluster, order, tmp_path):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        awkward, follow = await vehicle.submit(order, b"speeding"), platform.ledger.follow

        async def all_but_that(*arguments, **options):
            async for count, proved in follow(*arguments, **options):
                if proved.leaf_hash != awkward.batch.proved.leaf_hash:
                    yield count, proved

        platform.ledger.follow = all_but_that
        await platform.bundles.export(tmp_path / "bundle.zip", order=order)
    with pytest.raises(BundleFailed, match=r"has 4 entries, and the listing lacks number 3$"):
        verify_bundle(tmp_path / "bundle.zip", cluster.genesis_file)


async def test_an_exporter_cannot_seal_a_chosen_record_as_outside_the_window(cluster, order, tmp_path, monkeypatch):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        awkward = await vehicle.submit(order, b"speeding")
        with monkeypatch.context() as lying:
            lying.setattr(Selection, "takes_time", lambda *_: False)
            await platform.bundles.export(tmp_path / "bundle.zip", order=order)
    with pytest.raises(BundleFailed) as failed:
        verify_bundle(tmp_path / "bundle.zip", cluster.genesis_file)
    assert statuses(failed.value.findings) == {awkward.record: "missing"}


async def test_an_erased_order_still_proves_what_it_had(cluster, order, export):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        receipt = await vehicle.submit(order, b"private")
        await platform.orders.close(order)
    await erase(cluster, order)
    assert statuses(await export(order=order)) == {receipt.record: "erased"}


async def test_large_files_are_plain_members_and_take_no_memory(cluster, order, export, tmp_path):
    footage = os.urandom(1 << 20) * 48
    async with cluster.connect("vehicle-1") as vehicle:
        video = await vehicle.submit(order, footage, "video", name="front.mp4")
        signing = Signing(vehicle, await vehicle.orders.get(order))
        sealed = signing.seal(b"uploaded", b"", b"together")
        first, ref = await signing.submit(for_upload(sealed)), for_upload(sealed).payload
        await vehicle.parts.transfers.upload(
            bytes.fromhex(first[:64]), order, ref, lambda at, size: sealed.payload[at : at + size], no_progress
        )
    tracemalloc.start()
    try:
        findings = await export(order=order)
        assert tracemalloc.get_traced_memory()[1] < len(footage) / 2
    finally:
        tracemalloc.stop()
    members = members_of(tmp_path / "bundle.zip")
    assert members[f"files/{video.record}/front.mp4"] == footage
    assert [members[each.member] for each in findings.records()][1:] == [b"uploaded", b"", b"together"]


async def test_the_custody_log_says_who_asked_granted_and_exported(cluster, order, cli, tmp_path):
    path, insurer = tmp_path / "claim.zip", ("--as", cluster.profile("insurer"))
    assert cli("bundle", "export", "--order", order, "-o", path, *insurer, fails=True)["error"]["code"] == "no-access"
    assert not [*tmp_path.iterdir()]
    await grant(cluster, order)
    cli("bundle", "export", "--order", order, "-o", path, "--reason", "for the hearing", *insurer)
    log = cli("bundle", "custody", "--order", order, "--as", cluster.profile("enterprise"))["custody"]
    assert [(entry["who"], entry["action"]) for entry in log] == [
        ("enterprise", "ordered"),
        ("platform", "opened"),
        ("insurer", "asked"),
        ("platform", "granted"),
        ("insurer", "exported"),
        ("insurer", "sealed bundle"),
    ]
    assert log[2]["detail"].endswith("claim 12") and log[4]["detail"].endswith("for the hearing")
    assert sha256(members_of(path)["SHA256SUMS"]).hexdigest() in log[5]["detail"]
    assert json.loads(members_of(path)["bundle.json"])["exports"] == [log[4]["transaction"]]


async def test_a_bad_path_is_refused_before_anything_is_logged(cluster, order, tmp_path):
    with wayseal.connect_blocking(cluster.profile("platform")) as platform:
        with pytest.raises(Refused, match="there is no folder"):
            platform.bundles.export(tmp_path / "nowhere" / "bundle.zip", order=order)
        assert [entry.action for entry in platform.bundles.custody(order)] == ["ordered", "opened"]


@given(st.text(max_size=255) | st.sampled_from(["../../x", "C:\\x", "NUL.txt", "Thumbs.db", ".DS_Store", "._a", "a."]))
def test_no_file_name_leaves_its_folder_or_changes_when_unpacked(name):
    folder, record, leaf = file_member(bytes(32), 7, name).split("/")
    assert (folder, record) == ("files", "00" * 32 + "-7")
    assert re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,90}[A-Za-z0-9_-])?", leaf)
    assert leaf.split(".")[0].lower() not in ("nul", "con") and leaf not in ("Thumbs.db", "desktop.ini")


async def test_an_upload_of_garbage_is_unreadable_even_with_a_node_down(new_cluster, tmp_path):
    cluster = await new_cluster(nodes=3, vehicles=1)
    order = await cluster.open_order("vehicle-1")
    async with cluster.connect("vehicle-1") as vehicle:
        signing = Signing(vehicle, await vehicle.orders.get(order))
        garbage = scrambled(signing.seal(bytes(10_000)))
        record = await signing.submit(pending := for_upload(garbage))
        await vehicle.parts.transfers.upload(
            bytes.fromhex(record[:64]), order, pending.payload, lambda at, n: garbage.payload[at : at + n], no_progress
        )
    await cluster.nodes[0].stop()
    await grant(cluster, order, vehicle="vehicle-1")
    async with cluster.connect("platform") as platform:
        await platform.bundles.export(tmp_path / "bundle.zip", order=order)
    assert statuses(verify_bundle(tmp_path / "bundle.zip", cluster.genesis_file)) == {record: "unreadable"}


async def test_a_bundle_spans_an_erasure_and_a_recovery(new_cluster, cli, tmp_path):
    cluster = await new_cluster(nodes=1, vehicles=1)
    order, (node,) = await cluster.open_order("vehicle-1"), cluster.nodes
    async with cluster.connect("vehicle-1") as vehicle:
        erased, before = [(await vehicle.submit(order, data)).record for data in (b"private", b"before")]
    await erase(cluster, order, erased[:64])
    await cluster.down()
    apply(cli, cluster, recover(cli, cluster, tmp_path, [node.name]), node.name)
    await cluster.start(node.name)
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        after = await vehicle.submit(order, b"after")
        await enterprise.bundles.export(tmp_path / "bundle.zip", order=order)
    assert after.checkpoint.origin.endswith("/1")
    found = statuses(verify_bundle(tmp_path / "bundle.zip", cluster.genesis_file))
    assert found == {erased: "erased", before: "intact", after.record: "intact"}
