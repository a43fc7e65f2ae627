"""From camera to chain, and that no way of stopping loses an event."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from io import BytesIO
from queue import Queue
from threading import Event, Thread

import av
import numpy as np
import pytest
from PIL import Image

from tests.ml.cabin.scenes import RATE, scene, shoot
from wayseal import kinds
from wayseal.recorder import Recorder
from wayseal_ml.cabin import monitor
from wayseal_ml.cabin.calibration import calibrate
from wayseal_ml.cabin.models import load_model
from wayseal_ml.cabin.monitor import watch
from wayseal_protocol.errors import Refused


def spans(events):
    return [(each.behaviour or each.outcome, each.offset_s, each.offset_s + each.duration_s) for each in events]


def near(name, start_s, end_s):
    return name, pytest.approx(start_s, abs=0.3), pytest.approx(end_s, abs=0.3)


async def notarised(cluster, order):
    """The cabin events that the enterprise can read, and a way to their files."""
    async with cluster.connect("enterprise") as enterprise:
        found = [each async for each in enterprise.subscribe(order, follow=False)]
        wanted = (kinds.CABIN_EVENT, kinds.VIDEO, kinds.KEY_FRAME)
        data = {each.id: await enterprise.fetch(each.id) for each in found if each.kind in wanted}
    events = [kinds.CabinEvent.decode(data[each.id]) for each in found if each.kind == kinds.CABIN_EVENT]
    return sorted(events, key=lambda each: each.duration_s or 0), {
        sha256(each).hexdigest(): each for each in data.values()
    }


def played(clip):
    with av.open(BytesIO(clip)) as container:
        assert container.streams.video[0].codec_context.codec.canonical_name == "av1"
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def shown(pixels):
    return min(("normal", "phone"), key=lambda name: np.abs(pixels.astype(int) - scene(name)).mean())


async def test_the_enterprise_fetches_verifies_and_plays_a_clip(cli, cluster, vehicle, calibration, tmp_path):
    order = await cluster.open_order("vehicle-3")
    async with cluster.connect("vehicle-3") as client:
        await client.fleet.sync(tmp_path / "spool")
    video = shoot(tmp_path / "cabin.mp4", ("normal", 5), ("phone", 3), ("normal", 4), sound=[("aac", 48000, "mono")])
    options = ("--order", order, "--model", calibration, "--spool", tmp_path / "spool", "--wait", 300)
    done = cli("monitor", video, *options, "--at", "2027-01-01T08:00:00Z", "--as", vehicle)
    assert (done["events"], done["spooled"]) == (1, 0)

    (warning, event), files = await notarised(cluster, order)
    assert warning.ongoing and not event.ongoing and event.follows.record == done["records"][0]["record"]
    assert spans([event]) == [near("unusual", 5, 7.75)] and event.behaviour is None
    assert event.time == datetime(2027, 1, 1, 8, 0, 5, tzinfo=UTC)
    assert event.model_sha256 == sha256(calibration.read_bytes()).hexdigest()
    assert event.footage_sha256 == sha256(video.read_bytes()).hexdigest()
    key_frames = [np.asarray(Image.open(BytesIO(files[each.sha256]))) for each in warning.key_frames + event.key_frames]
    assert len(key_frames) >= 2 and {shown(each) for each in key_frames} == {"phone"}

    enterprise, clip, proof = cluster.profile("enterprise"), tmp_path / "clip.mp4", tmp_path / "clip.tlog-proof"
    cli("fetch", event.clip.record, "-o", clip, "--as", enterprise)
    cli("receipt", event.clip.record, "-o", proof, "--as", enterprise)
    cli("verify", proof, "--file", clip, "--genesis", cluster.genesis_file)
    assert sha256(clip.read_bytes()).hexdigest() == event.clip.sha256
    pictures = [shown(each) for each in played(clip.read_bytes())]
    assert pictures == ["normal"] * 3 * RATE + ["phone"] * 3 * RATE + ["normal"] * (RATE + 1)
    with av.open(clip) as container:
        assert container.streams.audio


def test_without_a_model_it_says_how_to_get_one(cli):
    error = cli("monitor", "cabin.mp4", fails=True, env={"WAYSEAL_CABIN_MODEL": ""})["error"]
    assert error["code"] == "no-model" and "wayseal cabin calibrate" in error["message"]


def test_a_camera_fault_is_an_event_of_its_own_and_accuses_nobody(events, calibration, trained, tmp_path):
    script = [("dark", 3), ("normal", 2), ("covered", 3), ("normal", 2), ("phone", 0.25), ("frozen", 7), ("normal", 2)]
    video = shoot(tmp_path / "a.mp4", *script)
    expected = [near("camera-dark", 0, 2.75), near("camera-covered", 5, 7.75), near("camera-frozen", 10, 17.25)]
    for model in (calibration, trained[0]):
        assert spans(events(video, model)[0]) == expected


def test_a_behaviour_is_named_only_in_a_familiar_cabin(events, trained, tmp_path):
    script = [("normal", 2), ("drink", 3), ("normal", 2), ("phone", 1), ("normal", 2), ("elsewhere", 4), ("read", 3)]
    found, summary = events(shoot(tmp_path / "a.mp4", *script, driver=2), trained[0])
    assert spans(found) == [near("drink", 2, 4.75), near("read", 14, 16.75)]
    assert summary.outcomes_s["unsure"] == 4
    assert all(each.time + timedelta(seconds=each.duration_s) <= datetime.now(UTC) for each in found)


async def test_a_long_event_at_the_end_of_a_file_is_whole_after_an_outage(
    cluster, vehicle, calibration, tmp_path, monkeypatch
):
    """The recorder neither reaches the nodes nor knows the order until later."""
    monkeypatch.setattr(monitor, "CLIP_S", 5)
    order, video = await cluster.open_order("vehicle-3"), shoot(tmp_path / "a.mp4", ("normal", 1), ("phone", 11))
    with Recorder(vehicle, order, spool=tmp_path / "spool", sync=False) as recorder:
        watch(video, load_model(calibration), recorder)
    assert (await notarised(cluster, order))[0] == []
    async with cluster.connect("vehicle-3") as client:
        await client.fleet.sync(tmp_path / "spool")
    records, files = await notarised(cluster, order)
    assert [each.ongoing for each in records] == [True, True, True, False]
    assert [kinds.CabinEvent.decode(files[each.follows.sha256]) for each in records[1:]] == records[:-1]
    clips = [played(files[each.clip.sha256]) for each in records[1:]]
    # Each clip begins with the frame that the one before ended on.
    assert sum(map(len, clips)) == 12 * RATE + len(clips) - 1


def test_an_interruption_in_the_caller_leaves_the_event_recorded(recorder, calibration, tmp_path):
    notices = []

    def interrupt(notice):
        notices.append(notice)
        if notice.is_first:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        watch(shoot(tmp_path / "a.mp4", ("phone", 5)), load_model(calibration), recorder, tell=interrupt)
    assert notices[1].record and notices[1].event.clip.record and not notices[1].event.ongoing


def test_a_spool_with_no_room_for_the_clip_still_takes_the_event(vehicle, known_order, calibration, tmp_path):
    def grainy(number, *size):
        return np.random.default_rng(number).integers(0, 256, (*size[::-1], 3), np.uint8)

    video, notices = shoot(tmp_path / "a.mp4", ("normal", 3), size=(640, 480), draw=grainy), []
    with Recorder(vehicle, known_order, spool=tmp_path / "spool", sync=False, limit=100_000) as recorder:
        summary = watch(video, load_model(calibration), recorder, tell=notices.append)
    assert summary.problems == 2 and all(each.record for each in notices)
    assert notices[1].event.clip is None and "the clip was not recorded" in notices[1].problem


@contextmanager
def camera():
    """A stream on loopback. Each caller is sent the next feed of bytes, and is then hung up on."""
    feeds, closing = Queue(), Event()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with suppress(OSError):
                while feed := feeds.get():
                    connection, _ = server.accept()
                    with connection:
                        for piece in feed:
                            connection.sendall(piece)

        Thread(target=serve, daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{server.getsockname()[1]}", feeds.put, closing
        finally:
            closing.set()
            feeds.put(None)


def without_end(name, closing):
    number = 0
    while not closing.wait(0.01):
        Image.fromarray(scene(name, number := number + 1)).save(jpeg := BytesIO(), "JPEG", quality=90)
        yield jpeg.getvalue()


def test_a_stream_that_drops_is_an_event_and_is_taken_up_again(recorder, calibration, tmp_path):
    notices, stop = [], Event()

    def stop_at_the_second_warning(notice):
        notices.append(notice)
        if notice.event.outcome == "camera-dark":
            stop.set()

    with camera() as (url, send, closing):
        send([shoot(tmp_path / "a.ts", ("normal", 3), ("phone", 4)).read_bytes()])
        send(without_end("dark", closing))
        summary = watch(url, load_model(calibration), recorder, tell=stop_at_the_second_warning, stop=stop)
    ended = {each.event.outcome: each.event for each in notices if not each.event.ongoing}
    assert summary.events == 3 and set(ended) == {"unusual", "camera-lost", "camera-dark"}
    assert spans([ended["unusual"]]) == [near("unusual", 3, 6.75)]
    assert ended["unusual"].clip and ended["camera-dark"].clip
    assert len({ended["unusual"].footage_sha256, ended["camera-dark"].footage_sha256} - {None}) == 2
    assert all(each.record for each in notices)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
async def test_a_signal_in_mid_event_loses_no_event(number, cluster, vehicle, calibration, tmp_path):
    order = await cluster.open_order("vehicle-3")
    with camera() as (url, send, closing):
        send(without_end("phone", closing))
        options = ("--order", order, "--model", calibration, "--spool", tmp_path / "spool", "--as", vehicle, "--json")
        command = [sys.executable, "-m", "wayseal_cli", "monitor", url, "--wait", "0", *map(str, options)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=_hear_ctrl_c) as process:
            printed = process.stdout.readline() + process.stdout.readline()
            process.send_signal(number)
            printed += process.stdout.read()
    async with cluster.connect("vehicle-3") as client:
        await client.fleet.sync(tmp_path / "spool")
    records, files = await notarised(cluster, order)
    assert records[0].outcome == "unusual" and files[records[0].key_frames[0].sha256]
    if number == signal.SIGINT:
        assert process.returncode == 0 and json.loads(printed)["events"] == 1
        (last,) = [each for each in records if not each.ongoing]
        assert {shown(each) for each in played(files[last.clip.sha256])} == {"phone"}


def _hear_ctrl_c():
    """A shell starts background jobs with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_file_that_is_cut_short_is_watched_as_far_as_it_goes(events, calibration, tmp_path):
    video = shoot(tmp_path / "a.mkv", ("normal", 1), ("phone", 9))
    os.truncate(video, video.stat().st_size * 2 // 3)
    (event,), summary = events(video, calibration)
    assert event.clip and "ends at" in summary.damage


def test_calibration_refuses_what_cannot_serve(light, tmp_path):
    video, model = shoot(tmp_path / "a.mp4", ("normal", 4), ("dark", 5)), tmp_path / "m"
    with pytest.raises(Refused, match=r"that moves needs 6 s.*20 dark or covered"):
        calibrate(video, model)
    with pytest.raises(Refused, match="will not write over"):
        calibrate(video, video)
    with pytest.raises(Refused, match="no images"):
        calibrate(tmp_path, model)
    Image.fromarray(scene("normal")).save(tmp_path / "1.png")
    with pytest.raises(Refused, match="--fps"):
        calibrate(tmp_path, model)
    assert not model.exists()


def test_the_calibrate_command_gives_the_same_bytes_again(cli, calibration, tmp_path):
    one_thread = {"OMP_NUM_THREADS": "1"}
    done = cli("cabin", "calibrate", calibration.parent / "normal.mp4", "-o", tmp_path / "m", env=one_thread)
    assert done["sha256"] == sha256(calibration.read_bytes()).hexdigest() and done["pictures"] == 24
