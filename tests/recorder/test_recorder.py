"""Recording and syncing through the SDK. All records here are synthetic, unless they come from `data`."""

import asyncio
import os
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest

from wayseal import Refused, connect, kinds
from wayseal.recorder import Recorder, SpoolFull, redirect_held
from wayseal.telemetry import read_samples
from wayseal_protocol.limits import MIB

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def video(size):
    return random.Random(size).randbytes(size)


def spooled_bytes(truck):
    return b"".join(path.read_bytes() for path in truck.spool.rglob("*") if path.is_file())


async def test_a_trip_is_one_stream_from_a_heartbeat_to_its_signed_end(truck):
    with truck.recorder() as recorder:
        one = recorder.record(b"one", name="first")
        spread = recorder.record_many([b"a", b"b", b"c"], at=[NOON + timedelta(seconds=40 * n) for n in range(3)])
        crash = recorder.event("collision", at=NOON, lat=48.1, lon=11.5, speed_mps=22.0)
        spoke = recorder.add(kinds.VoiceCommand(NOON, None, "unknown"))
        large = recorder.record(video(300_000), "video")
    assert (await truck.sync()).left == []
    records = {each.id: (each, data) for each, data in await truck.records()}
    assert [records[id][1] for id in (one, *spread, large)] == [b"one", b"a", b"b", b"c", video(300_000)]
    assert kinds.decode("event", records[crash][1]) == kinds.Event("collision", NOON, 48.1, 11.5, 22.0)
    assert kinds.decode("voice-command", records[spoke][1]).refusal == "unknown"
    async with truck.cluster.connect("enterprise") as client:
        batches = [each async for _, each in client.parts.search.batches(truck.order, None, None, 0, 1 << 46)]
    batches.sort(key=lambda each: each.batch.first)
    assert (batches[0].batch.kind, batches[-1].batch.kind, batches[-1].batch.first) == ("heartbeat", "end-of-trip", 8)
    assert [each.batch.previous for each in batches] == [b"", *(each.id for each in batches[:-1])]
    assert all(each.accepted.after_ms and not each.late for each in batches)
    assert not list((truck.spool / "bodies").iterdir())


async def test_an_order_never_seen_is_held_sealed_and_later_arrives_whole(new_truck):
    with new_truck.recorder() as recorder:
        assert recorder.record(b"PLAIN WORDS", at=NOON, name="PLAIN NAME") is None
        recorder.record(b"PLAIN WORDS" * 50_000, "video")
        assert b"PLAIN" not in spooled_bytes(new_truck)
        await new_truck.sync()
        direct = recorder.record(b"now the key is known")
    await new_truck.sync()
    (first, words), (second, _) = await new_truck.records("telemetry")
    assert (words, first.start, second.id) == (b"PLAIN WORDS", NOON, direct)
    assert await new_truck.contents("video") == [b"PLAIN WORDS" * 50_000]
    status = await new_truck.status()
    assert (status.gaps, status.open_trips, status.pending) == ([], [], [])
    assert not any(each.conflicts_with for each, _ in await new_truck.records())


async def test_an_ordinary_submit_teaches_the_key_and_a_changed_receipt_is_not_trusted(new_truck):
    async with connect(new_truck.path) as client:
        await client.submit(new_truck.order, b"online")
        key = (await client.orders.get(new_truck.order)).public_key
    with new_truck.recorder() as recorder:
        assert recorder.record(b"x") is not None
    kept = new_truck.path / "orders" / new_truck.order
    kept.write_bytes(kept.read_bytes().replace(key, client.profile.opener.public_key))
    with new_truck.recorder() as recorder:
        assert recorder.record(b"x") is None


async def test_a_mistaken_order_loses_nothing_and_can_be_redirected_to_the_standing_order(new_truck):
    with new_truck.recorder(order="f" * 32) as recorder:
        recorder.record(b"mistaken")
    (left,) = (await new_truck.sync()).left
    assert (left.state, left.records, left.problem) == ("held", 3, f"there is no order {'f' * 32}")
    assert redirect_held(new_truck.spool, "f" * 32, "standing") == 3
    async with new_truck.cluster.connect("platform") as platform:
        (standing,) = await platform.orders.standing()
        assert await platform.orders.standing() == [standing]
    assert (await new_truck.sync()).left == []
    with new_truck.recorder(order=None) as recorder:
        assert recorder.record(b"between orders")
    await new_truck.sync()
    assert await new_truck.contents("telemetry", standing.id) == [b"mistaken", b"between orders"]
    async with new_truck.cluster.connect("enterprise") as enterprise:
        with pytest.raises(Refused, match="not a party"):
            await enterprise.orders.get(standing.id)


async def test_a_changed_held_batch_is_never_signed_and_shows_as_a_gap(new_truck):
    with new_truck.recorder() as recorder:
        recorder.record_many([b"a", b"b"])
        recorder.record(b"c")
    with closing(sqlite3.connect(new_truck.spool / "spool.db")) as database, database:
        database.execute("UPDATE batches SET signature = zeroblob(64) WHERE records = 2")
    assert [(each.state, each.records) for each in (await new_truck.sync()).left] == [("damaged", 2)]
    assert await new_truck.contents("telemetry") == [b"c"]
    assert [gap.records for gap in (await new_truck.status()).gaps] == [2]


async def test_withheld_records_and_a_trip_with_no_end_show_in_the_fleets_status(truck):
    with truck.recorder() as recorder:
        recorder.record_many([b"awkward"] * 3)
        recorder.record(b"harmless")
    with closing(sqlite3.connect(truck.spool / "spool.db")) as database, database:
        database.execute("DELETE FROM batches WHERE records = 3 OR number = (SELECT max(number) FROM batches)")
    assert (await truck.status()).last_seen is None
    await truck.sync()
    status = await truck.status()
    assert ([(gap.order, gap.records) for gap in status.gaps], len(status.open_trips)) == ([(truck.order, 3)], 1)
    assert status.last_seen is not None


async def test_the_background_sync_sends_heartbeats_and_what_threads_record(truck):
    def drive():
        with truck.recorder(sync=True, heartbeat_s=0.2) as recorder, ThreadPoolExecutor(4) as threads:
            list(threads.map(recorder.record, [b"%d" % n for n in range(40)]))
            assert recorder.flush(120)
            while len(asyncio.run(truck.contents("heartbeat"))) < 3:
                assert recorder.flush(120)
            recorder.close(120)

    await asyncio.to_thread(drive)
    assert truck.backlog() == {}
    assert sorted(map(int, await truck.contents("telemetry"))) == list(range(40))
    assert (await truck.status()).open_trips == []


@pytest.mark.parametrize("clock_ns", [0, -(10**9)])
async def test_a_clock_at_1970_records_and_syncs(truck, monkeypatch, clock_ns):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: clock_ns)
        patch.setattr(time, "time", lambda: clock_ns / 1e9)
        with truck.recorder() as recorder:
            recorder.record(b"early")
        assert (await truck.sync()).left == []
    ((record, _),) = await truck.records("telemetry")
    assert record.start.year == 1970 < record.notarised.year


async def test_a_full_spool_refuses_loudly_keeps_room_for_events_and_leaves_no_false_gap(truck):
    with truck.recorder(limit=500_000) as recorder:
        recorder.record(video(400_000), "video")
        with pytest.raises(SpoolFull, match="NOT RECORDED"):
            recorder.record(video(140_000), "video")
        with pytest.raises(SpoolFull):
            recorder.record_many([b"x" * 1000] * 200)
        recorder.event("collision")
        assert len(list((truck.spool / "bodies").iterdir())) == 1
        await truck.sync()
        recorder.record(video(140_000), "video")
    await truck.sync()
    assert await truck.contents("telemetry") == []
    assert kinds.EndOfTrip.decode(*await truck.contents("end-of-trip")).refused == 201
    assert (await truck.status()).gaps == []


async def test_a_disk_that_fills_within_a_commit_is_a_full_spool_and_leaves_no_gap(truck):
    with truck.recorder() as recorder:
        recorder._spool.query("PRAGMA max_page_count = 30")
        with pytest.raises(SpoolFull, match="disk is full"):
            recorder.record_many([b"x" * 1000] * 300)
        recorder.record(b"fits")
    await truck.sync()
    assert await truck.contents("telemetry") == [b"fits"]
    assert (await truck.status()).gaps == []


async def test_headers_go_first_and_a_half_sent_file_resumes_within_the_rate(truck):
    with truck.recorder() as recorder:
        recorder.record(video(8 * MIB), "video")
        recorder.event("collision")
    half_sent, backlogs = asyncio.Event(), []

    def watch(stage, done, total):
        if not backlogs:
            backlogs.append(truck.backlog())
        if any(each.stat().st_size > 2 * MIB for each in truck.cluster.path.glob("**/payloads/*.upload")):
            half_sent.set()

    started, first = time.monotonic(), asyncio.create_task(truck.sync(rate=2 * MIB, progress=watch))
    await half_sent.wait()
    first.cancel()
    await asyncio.gather(first, return_exceptions=True)
    assert time.monotonic() - started >= 1
    assert backlogs == [{("uploading", None): 1}]
    assert len((await truck.status()).pending) == 1
    assert len(await truck.contents("event")) == 1
    resumed = []
    await truck.sync(progress=lambda stage, done, total: resumed.append(done))
    assert resumed[0] > MIB
    assert await truck.contents("video") == [video(8 * MIB)]
    assert (await truck.status()).pending == []


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
async def test_a_damaged_file_is_reported_and_keeps_no_other_back(truck, harm):
    with truck.recorder() as recorder:
        recorder.record(video(200_000), "video")
        (body,) = (truck.spool / "bodies").iterdir()
        recorder.record(video(200_001), "video")
    sealed = body.read_bytes()
    body.unlink()
    if harm != "delete":
        body.write_bytes(sealed[:-1] + (bytes([sealed[-1] ^ 1]) if harm == "flip" else b""))
    (left,) = (await truck.sync()).left
    assert (left.state, left.records) == ("damaged", 1) and body.name in left.problem
    assert await truck.contents("video") == [video(200_001)]


async def test_a_log_is_sealed_as_it_is_and_its_samples_link_to_it_once(truck, data):
    log = data / "telemetry" / "comma2k19-highway.csv"
    with truck.recorder() as recorder:
        first, again = recorder.record_file(log), recorder.record_file(log)
    await truck.sync()
    assert (first.repeated, again.repeated, again.record) == (False, True, first.record)
    ((original, contents),) = await truck.records("file")
    assert contents == log.read_bytes()
    samples = sorted(map(kinds.Sample.decode, await truck.contents("sample")), key=lambda each: each.time)
    assert [(each.time, each.lat, each.speed_mps) for each in samples] == [
        (each.time, each.lat, each.speed_mps) for each in read_samples(log)
    ]
    assert {each.source for each in samples} == {kinds.Source(sha256(contents).hexdigest(), original.id)}


async def test_files_that_cannot_be_read_are_sealed_and_a_zone_given_later_adds_only_samples(truck, tmp_path):
    files = {
        "cut.gpx": b'<?xml version="1.0"?><gpx><trk><trkseg><trkpt lat="4',
        "no-index.mp4": video(200_000),
        "empty.csv": b"",
        "local.csv": b"time,lat,lon\n2027-01-01 13:00:00,48.1,11.5\n",
    }
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    with truck.recorder() as recorder:
        missing, *results = recorder.record_files([tmp_path / name for name in ("missing", *files)])
        assert missing.error.code == "file-error"
        assert [(each.samples, each.error) for each in results] == [(0, None)] * 4
        assert "--tz" in results[-1].unread
        assert recorder.record_file(tmp_path / "local.csv", tz="Europe/Berlin").samples == 1
    await truck.sync()
    assert sorted(await truck.contents("file") + await truck.contents("video")) == sorted(files.values())
    assert kinds.Sample.decode(*await truck.contents("sample")).time == NOON


@pytest.mark.parametrize("lines", [True, False])
async def test_a_live_streams_records_give_back_its_exact_bytes(truck, lines):
    stream = b"one\r\n\n\xff\x00two\n" + b"long" * 50_000 + b"\nunfinished"
    reading, writing = os.pipe()

    def feed():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(stream)

    with truck.recorder() as recorder, os.fdopen(reading, "rb") as source, ThreadPoolExecutor(1) as thread:
        thread.submit(feed)
        count = recorder.record_stream(source, lines=lines)
    await truck.sync()
    async with truck.cluster.connect("enterprise") as client:
        batches = [each async for _, each in client.parts.search.batches(truck.order, None, "telemetry", 0, 1 << 46)]
        batches.sort(key=lambda each: each.batch.first)
        records = [await client.fetch(f"{each.id.hex()}-{n}") for each in batches for n in range(each.batch.count)]
    assert (b"".join(records), len(records)) == (stream, count)
    assert not lines or records[:3] == [b"one\r\n", b"\n", b"\xff\x00two\n"]


async def test_bad_calls_are_refused_by_name_and_record_nothing(truck, cluster):
    with truck.recorder() as recorder:
        for call, cause in [
            (lambda: recorder.record(b"", "end-of-trip"), "only the recorder"),
            (lambda: recorder.record(b"", at=datetime(2027, 1, 1)), "no time zone"),
            (lambda: recorder.event("party"), "party"),
            (lambda: recorder.event("collision", lat=91), "lat"),
            (lambda: recorder.event("collision", speed_mps=float("nan")), "finite"),
            (lambda: truck.recorder(rate=10), "the least"),
            (lambda: Recorder(cluster.profile("vehicle-1"), spool=truck.spool), truck.name),
        ]:
            with pytest.raises(Refused, match=cause):
                call()
    with pytest.raises(Refused, match="end of its trip"):
        recorder.record(b"too late")
    assert truck.backlog() == {("waiting", None): 2}


async def test_a_spool_that_forgets_what_it_has_sent_repeats_nothing(truck, tmp_path):
    with truck.recorder() as recorder:
        recorder.record(b"once")
        recorder.record(video(200_000), "video")
    shutil.copyfile(truck.spool / "spool.db", tmp_path / "before")
    await truck.sync()
    sent = await truck.records()
    shutil.copyfile(tmp_path / "before", truck.spool / "spool.db")
    assert (await truck.sync()).left == []
    assert await truck.records() == sent and len(sent) == 4
