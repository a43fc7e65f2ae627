import hashlib
import shutil
from base64 import b64encode

import av
import pytest
from playwright.sync_api import sync_playwright

from tests.ml.video.footage import brightness, film, pictures, tone_span
from wayseal import Refused
from wayseal_ml.video.clips import encode_clip
from wayseal_ml.video.source import open_source


def clip_of(path, start_s, end_s, keep_s=5):
    with open_source(path, keep_s=keep_s) as source:
        for _ in source.frames():
            pass
        stretch = source.cut(start_s, end_s)
    with path.with_name("clip.mp4").open("wb") as file:
        return stretch, encode_clip(stretch, file), path.with_name("clip.mp4")


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.h264", "libx264", "yuv420p"),
        ("a.avi", "libx264", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.nut", "rawvideo", "yuyv422"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
    ],
)
def test_a_clip_holds_exactly_the_frames_asked_for(tmp_path, name, codec, pixel_format):
    path = film(tmp_path / name, codec=codec, pixel_format=pixel_format)
    stretch, written, clip = clip_of(path, 0.61, 1.41)
    assert (stretch.start_s, stretch.end_s) == pytest.approx((0.6, 1.44))
    assert (written.frames, written.duration_s) == (21, pytest.approx(0.84))
    shown = pictures(clip)
    assert [each.time for each in shown] == pytest.approx([n / 25 for n in range(21)])
    assert list(map(brightness, shown)) == pytest.approx(list(map(brightness, pictures(path)[15:36])), abs=6)


def test_a_clip_keeps_sound_in_step_and_rotation(tmp_path):
    path = film(tmp_path / "a.mp4", sound=[("aac", 44100, "stereo")], turn=(90,))
    _, _, clip = clip_of(path, 0.6, 1.6)
    assert tone_span(clip) == pytest.approx((0.4, 1.04), abs=0.03)
    assert pictures(clip)[0].rotation == 90


def test_only_the_last_seconds_are_kept(tmp_path):
    path = film(tmp_path / "a.mp4", [n / 25 for n in range(250)])
    stretch, _, _ = clip_of(path, 0, 10, keep_s=2)
    assert 7.4 <= stretch.start_s <= 7.96
    with pytest.raises(Refused, match=r"no frame .* is kept"):
        clip_of(path, 1, 2, keep_s=2)


def test_a_stretch_names_the_packets_that_it_came_from(tmp_path):
    path = film(tmp_path / "a.mp4", options={"bf": "0", "sc_threshold": "0"})
    with av.open(path) as container:
        packets = [bytes(each) for each in container.demux()]
    assert clip_of(path, 0.61, 1.41)[0].sha256 == hashlib.sha256(b"".join(packets[12:36])).hexdigest()


PLAY = """async () => {
    const video = document.querySelector("video");
    await new Promise((ended, failed) => {
        video.onended = ended;
        video.onerror = () => failed(video.error.message);
        video.play().catch(failed);
    });
    const frames = video.getVideoPlaybackQuality().totalVideoFrames;
    return [video.videoWidth, video.videoHeight, video.duration, frames, video.webkitAudioDecodedByteCount];
}"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_clip_plays_upright_in_chromium(tmp_path):
    path = film(tmp_path / "a.mov", sound=[("pcm_s16le", 16000, "mono")], turn=(90,))
    _, _, clip = clip_of(path, 0.8, 1.3)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(f'<video muted src="data:video/mp4;base64,{b64encode(clip.read_bytes()).decode()}">')
        width, height, duration_s, frames, sound_bytes = page.evaluate(PLAY)
    assert (width, height, duration_s) == (96, 160, pytest.approx(0.52, abs=0.03))
    assert frames > 0 and sound_bytes > 0
