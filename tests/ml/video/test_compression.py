import json
import math
import os
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest

from tests.ml.video.footage import brightness, film, picture, pictures, tone_span
from wayseal import Refused
from wayseal_ml.video import encoders
from wayseal_ml.video.compression import compress

COMMAND = [sys.executable, "-m", "wayseal_cli", "video", "compress"]


def test_the_default_saves_99_percent_at_40_db(data, tmp_path, cli):
    original, output = data / "video/dashcam-highway.mp4", tmp_path / "out.mp4"
    told = cli("video", "compress", original, "-o", output, "--measure")
    raw_bytes = squared_error = 0
    with av.open(original) as before, av.open(output) as after:
        assert after.streams.video[0].codec_context.codec.canonical_name == "av1"
        for a, b in zip(before.decode(video=0), after.decode(video=0), strict=True):
            difference = a.to_ndarray().astype(np.float32) - b.to_ndarray()
            raw_bytes, squared_error = raw_bytes + difference.size, squared_error + float((difference**2).sum())
    assert told["ratio"] == raw_bytes / output.stat().st_size >= 100
    assert told["psnr_db"] == pytest.approx(10 * math.log10(255**2 * raw_bytes / squared_error), abs=0.01)
    assert told["psnr_db"] >= 40


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.webm"])
def test_uneven_timing_and_rotation_are_kept(tmp_path, name):
    times = [0, 0.02, 0.1, 0.133, 0.5, 3.0, 3.04, 3.05, 3.09]
    path = film(tmp_path / "in.mp4", times, turn=(-90,), options={"bf": "0"})
    assert compress(path, tmp_path / name).damage is None
    shown = pictures(tmp_path / name)
    assert [each.time for each in shown] == pytest.approx(times, abs=1e-3)
    assert list(map(brightness, shown)) == pytest.approx(list(map(brightness, pictures(path))), abs=6)
    assert shown[0].rotation == -90
    with av.open(path) as before, av.open(tmp_path / name) as after:
        assert after.duration == pytest.approx(before.duration, abs=2000)


def test_the_shape_of_pixels_is_kept_or_the_container_is_refused(tmp_path):
    path = film(tmp_path / "in.mp4", [0], aspect=Fraction(4, 3))
    compress(path, tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
    with pytest.raises(Refused, match="not square"):
        compress(path, tmp_path / "out.mkv")


@pytest.mark.parametrize("size", [(161, 97), (33, 17), (2, 2), (2001, 9)])
def test_odd_and_tiny_sizes_are_kept(tmp_path, size):
    path = film(tmp_path / "in.mkv", [0, 0.04, 0.08], size=size, codec="ffv1")
    assert compress(path, tmp_path / "out.mp4", crf=10, measured=True).quality.psnr_db > 40
    assert [(each.width, each.height) for each in pictures(tmp_path / "out.mp4")] == [size] * 3


@pytest.mark.parametrize(
    ("codec", "pixel_format", "stored"),
    [
        ("libx264", "yuv420p10le", "yuv420p10le"),
        ("ffv1", "yuv444p12le", "yuv420p10le"),
        ("mjpeg", "yuvj422p", "yuv420p"),
        ("libx264", "yuvj420p", "yuv420p"),
        ("ffv1", "bgr0", "yuv420p"),
        ("ffv1", "gray", "yuv420p"),
    ],
)
def test_depth_and_colours_are_kept(tmp_path, codec, pixel_format, stored):
    path = film(tmp_path / "in.mkv", [0], codec=codec, pixel_format=pixel_format)
    assert compress(path, tmp_path / "out.mp4", crf=10, measured=True).quality.psnr_db > 40
    before, after = pictures(path)[0], pictures(tmp_path / "out.mp4")[0]
    assert after.format.name == stored
    for place in ((5, 5), (90, 150)):
        colours = [each.to_ndarray(format="rgb24")[place].astype(int) for each in (before, after)]
        assert colours[1] == pytest.approx(colours[0], abs=3)


def test_hdr_colour_tags_are_kept(tmp_path):
    tags = {"color_primaries": "bt2020", "color_trc": "arib-std-b67", "colorspace": "bt2020nc"}
    compress(film(tmp_path / "in.mp4", [0], pixel_format="yuv420p10le", options=tags), tmp_path / "out.mp4")
    shown = pictures(tmp_path / "out.mp4")[0]
    assert (shown.color_primaries, shown.color_trc, shown.colorspace) == (9, 18, 9)


def test_a_change_of_size_midway_is_scaled_to_the_first(tmp_path):
    halves = [film(tmp_path / "half.ts", size=size).read_bytes() for size in ((160, 96), (320, 192))]
    (tmp_path / "in.ts").write_bytes(b"".join(halves))
    compress(tmp_path / "in.ts", tmp_path / "out.mp4")
    assert [each.width for each in pictures(tmp_path / "out.mp4")] == [160] * 100


@pytest.mark.parametrize(
    ("source", "sound", "output", "stored"),
    [
        ("in.mp4", ("aac", 44100, "stereo"), "out.mp4", "aac"),
        ("in.mp4", ("aac", 44100, "stereo"), "out.mkv", "aac"),
        ("in.mp4", ("aac", 48000, "5.1"), "out.webm", "opus"),
        ("in.ts", ("aac", 48000, "mono"), "out.mp4", "opus"),
        ("in.flv", ("aac", 44100, "mono"), "out.mkv", "aac"),
        ("in.ts", ("ac3", 48000, "5.1(side)"), "out.mp4", "opus"),
        ("in.mkv", ("libopus", 48000, "stereo"), "out.mp4", "opus"),
        ("in.mkv", ("flac", 16000, "mono"), "out.mp4", "flac"),
        ("in.mkv", ("mp3", 8000, "mono"), "out.mp4", "opus"),
        ("in.avi", ("mp3", 44100, "stereo"), "out.mp4", "mp3"),
        ("in.avi", ("pcm_mulaw", 8000, "mono"), "out.mp4", "opus"),
        ("in.avi", ("adpcm_ima_wav", 22050, "stereo"), "out.mp4", "opus"),
        ("in.mov", ("pcm_s16le", 32000, "stereo"), "out.mkv", "opus"),
    ],
)
def test_sound_is_copied_or_converted_and_stays_in_step(tmp_path, source, sound, output, stored):
    # The plain reader can only guess the times of H.264 in AVI.
    codec = "msmpeg4" if source == "in.avi" else "libx264"
    path, output = film(tmp_path / source, sound=[sound], codec=codec), tmp_path / output
    assert compress(path, output).damage is None
    before, after = (np.array(tone_span(each)) - pictures(each)[0].time for each in (path, output))
    assert after[0] == pytest.approx(before[0], abs=0.01)
    assert after[1] == pytest.approx(before[1], abs=0.03)
    with av.open(output) as container:
        track = container.streams.audio[0].codec_context
        assert (track.codec.canonical_name, track.channels) == (stored, av.AudioLayout(sound[2]).nb_channels)


def test_every_sound_track_and_the_time_of_recording_are_kept(tmp_path):
    tags = {"creation_time": "2027-01-02T03:04:05.000000Z"}
    path = film(tmp_path / "in.mov", sound=[("aac", 44100, "mono"), ("pcm_s16le", 8000, "mono")], tags=tags)
    compress(path, tmp_path / "out.mp4")
    assert tone_span(tmp_path / "out.mp4", 1) == pytest.approx((1, 2), abs=0.02)
    with av.open(path) as before, av.open(tmp_path / "out.mp4") as after:
        assert list(map(bytes, after.demux(audio=0))) == list(map(bytes, before.demux(audio=0)))
        assert after.metadata["creation_time"] == tags["creation_time"]


def test_a_tag_that_is_not_utf_8_is_kept(tmp_path):
    path = film(tmp_path / "in.mkv", tags={"title": "Koeln"})
    path.write_bytes(path.read_bytes().replace(b"Koeln", "Köln!".encode("cp1252")))
    compress(path, tmp_path / "out.mp4")
    assert "Köln!".encode("cp1252") in (tmp_path / "out.mp4").read_bytes()


def test_a_file_from_two_cameras_needs_a_choice(tmp_path):
    with av.open(tmp_path / "in.mp4", "w") as container:
        streams = [container.add_stream("libx264", 25, width=width, height=96) for width in (160, 128)]
        for stream in streams:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(picture(0, stream.codec_context.width))) + stream.encode(None)
            )
    with pytest.raises(Refused, match="2 video tracks"):
        compress(tmp_path / "in.mp4", tmp_path / "out.mp4")
    done = compress(tmp_path / "in.mp4", tmp_path / "out.mp4", track=2)
    assert (done.video.width, done.left_out) == (128, ["video"])


def noise(number, width, height):
    return np.random.default_rng(number).integers(256, size=(height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize(("name", "muxing"), [("in.mp4", {"movflags": "faststart"}), ("in.mkv", {}), ("in.avi", {})])
def test_a_truncated_file_is_salvaged_and_the_command_fails(tmp_path, cli, name, muxing):
    path = film(tmp_path / name, muxing=muxing, draw=noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    told = cli("video", "compress", path, "-o", tmp_path / "out.mp4", fails=True)
    assert told["damage"]
    assert 15 < told["frames"] == len(pictures(tmp_path / "out.mp4")) < 30


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.flv", "in.nut"])
@pytest.mark.parametrize("times", [[100 + n / 25 for n in range(30)], [n * 5 for n in range(12)]])
def test_a_late_start_or_a_time_lapse_is_not_damage(tmp_path, name, times):
    assert compress(film(tmp_path / name, times), tmp_path / "out.mp4").damage is None
    assert [each.time for each in pictures(tmp_path / "out.mp4")] == pytest.approx([t - times[0] for t in times])


def test_a_night_parked_is_kept_or_the_container_is_refused(tmp_path):
    path = film(tmp_path / "in.mkv", times := [0, 0.04, 8 * 3600])
    compress(path, tmp_path / "out.mkv")
    assert [each.time for each in pictures(tmp_path / "out.mkv")] == pytest.approx(times)
    with pytest.raises(Refused, match="over 6 hours"):
        compress(path, tmp_path / "out.mp4")


def test_sound_may_change_its_rate_midway(tmp_path):
    sounds = (("aac", 44100, "stereo"), ("aac", 22050, "mono"))
    (tmp_path / "in.ts").write_bytes(b"".join(film(tmp_path / "a.ts", sound=[each]).read_bytes() for each in sounds))
    compress(tmp_path / "in.ts", tmp_path / "out.mp4")
    assert tone_span(tmp_path / "out.mp4") == pytest.approx((1, 4), abs=0.1)


def test_bad_input_leaves_an_earlier_output_alone(tmp_path):
    whole, output = film(tmp_path / "whole.mp4", draw=noise).read_bytes(), tmp_path / "out.mp4"
    output.write_bytes(b"earlier")
    wide = film(tmp_path / "wide.mkv", [0], size=(17000, 8), codec="ffv1").read_bytes()
    cases = {"is empty": b"", "not a video": b"speed,12\n" * 99, "readable index": whole[:9000], "17000x8": wide}
    for message, contents in cases.items():
        (tmp_path / "in.mp4").write_bytes(contents)
        with pytest.raises(Refused, match=message):
            compress(tmp_path / "in.mp4", output)
    assert output.read_bytes() == b"earlier"
    assert not list(tmp_path.glob(".*"))


def test_the_input_is_never_the_output(tmp_path):
    path = film(tmp_path / "in.mp4", [0])
    before = path.read_bytes()
    (tmp_path / "soft.mp4").symlink_to(path)
    (tmp_path / "hard.mp4").hardlink_to(path)
    for name in ("in.mp4", "soft.mp4", "hard.mp4"):
        with pytest.raises(Refused, match="it is the input"):
            compress(path, tmp_path / name)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.avi", {}, "must end in"),
        ("missing/out.mp4", {}, "no folder"),
        ("out.mp4", {"crf": 64}, "from 1 to 63"),
        ("out.mp4", {"encoder": "av2"}, "no encoder av2"),
        ("out.mp4", {"track": 0}, "no video track 0"),
        ("out.webm", {"encoder": "libx264"}, "cannot hold"),
    ],
)
def test_wrong_options(tmp_path, name, options, message):
    with pytest.raises(Refused, match=message):
        compress(film(tmp_path / "in.mp4", [0]), tmp_path / name, **options)


def test_nvenc_is_chosen_only_if_it_opens(monkeypatch):
    """H.264 stands in for a card: FFmpeg always lists it, and it opens for even sizes only."""
    monkeypatch.setattr(encoders, "NVENC_AV1", encoders.encoder_named("libx264"))
    assert encoders.av1_encoder(160, 96, deep=False).name == "libx264"
    assert encoders.av1_encoder(161, 97, deep=False).name == "libsvtav1"


def test_the_encoder_prints_nothing(tmp_path):
    done = subprocess.run(
        [*COMMAND, film(tmp_path / "in.mp4"), "-o", tmp_path / "o.mp4", "--json"], capture_output=True
    )
    assert (json.loads(done.stdout)["frames"], done.stderr) == (50, b"")


def test_a_full_disk_leaves_nothing(tmp_path):
    command = [*COMMAND, film(tmp_path / "in.mp4", draw=noise), "-o", tmp_path / "out.mp4"]
    done = subprocess.run(["sh", "-c", 'ulimit -f 64; exec "$@"', "sh", *command], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: cannot write the video: File too large\n")
    assert [each.name for each in tmp_path.iterdir()] == ["in.mp4"]


def test_an_interruption_leaves_nothing(tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compress(film(tmp_path / "in.mp4"), tmp_path / "out.mp4", progress=interrupt)
    assert [each.name for each in tmp_path.iterdir()] == ["in.mp4"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_is_flat_at_ten_times_the_length(tmp_path):
    """Holding the longer video's frames would take 80 MB more."""
    code = (
        "import sys; from wayseal_ml.video.compression import compress; compress(*sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks_kb = []
    for count in (400, 4000):
        times, sound = [n / 25 for n in range(count)], [("pcm_s16le", 8000, "mono")]
        path = film(tmp_path / "in.mov", times, sound=sound, turn=(90,), options={"preset": "ultrafast"})
        peaks_kb.append(int(subprocess.check_output([sys.executable, "-c", code, path, tmp_path / "out.mp4"])))
    assert peaks_kb[1] - peaks_kb[0] < 15_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows each thread's scheduling")
def test_encoding_takes_no_real_time_priority(tmp_path):
    """Only root could get it."""
    policies = set()

    def look(*_):
        policies.update(os.sched_getscheduler(thread.id) for thread in psutil.Process().threads())

    compress(film(tmp_path / "in.mp4"), tmp_path / "out.mp4", encoder="libsvtav1", progress=look)
    assert policies == {os.SCHED_OTHER}
