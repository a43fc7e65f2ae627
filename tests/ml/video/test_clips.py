import pytest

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
