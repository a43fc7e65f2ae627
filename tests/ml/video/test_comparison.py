import json
import math
import subprocess
import sys

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tests.ml.video.footage import film
from wayseal import Refused
from wayseal_ml.video.comparison import Trial, at_psnr, compare
from wayseal_ml.video.frames import Frame, View
from wayseal_ml.video.quality import Quality, measure


def ripples(number, width, height):
    y, x = np.mgrid[:height, :width]
    waves = [np.sin((x + number) * y / scale) for scale in (90, 150, 400)]
    return (128 + 90 * np.stack(waves, axis=2)).astype(np.uint8)


def frames_of(arrays):
    return [Frame(n, n, 1, av.VideoFrame.from_ndarray(each, "yuv420p"), View()) for n, each in enumerate(arrays)]


def plain_ssim(a, b):
    """The paper's Eq. 16 on windows of 8 by 8, four pixels apart."""
    a, b = (sliding_window_view(each.astype(float), (8, 8))[::4, ::4].reshape(-1, 64) for each in (a, b))
    mean_a, mean_b, c1, c2 = a.mean(1), b.mean(1), 2.55**2, 7.65**2
    covariance = ((a - mean_a[:, None]) * (b - mean_b[:, None])).sum(1) / 63
    light = (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1)
    return (light * (2 * covariance + c2) / (a.var(1, ddof=1) + b.var(1, ddof=1) + c2)).mean()


def test_psnr_and_ssim_follow_their_definitions():
    random = np.random.default_rng(0)
    originals = random.integers(100, 140, (3, 96, 64), np.uint8)
    copies = (originals + random.normal(size=originals.shape) * [[[1]], [[5]], [[12]]]).round().astype(np.uint8)
    found = measure(frames_of(originals), frames_of(copies))
    assert found.psnr_db == pytest.approx(10 * math.log10(255**2 / ((originals - copies.astype(float)) ** 2).mean()))
    by_frame = [
        (4 * plain_ssim(a[:64], b[:64]) + sum(map(plain_ssim, a[64:].reshape(2, 32, 32), b[64:].reshape(2, 32, 32))))
        / 6
        for a, b in zip(originals, copies, strict=True)
    ]
    assert found.ssim == pytest.approx(np.mean(by_frame), abs=1e-3)
    assert measure(frames_of(originals), frames_of(originals)) == Quality(100, 1)
    with pytest.raises(Refused, match="number of frames"):
        measure(frames_of(originals), frames_of(copies[:2]))


@given(st.lists(st.floats(20, 60), min_size=1, max_size=63), st.integers(1, 63))
def test_the_search_finds_the_coarsest_level_that_is_good_enough(decibels, start):
    decibels.sort(reverse=True)

    def trial(level):
        return Trial("", "", level, round(1e6 * 1.2 ** decibels[level - 1]), 0, 0, 0, 0, decibels[level - 1], 0)

    found = at_psnr(40, range(1, len(decibels) + 1), min(start, len(decibels)), trial)
    assert found.crf == max(1, sum(each >= 40 for each in decibels))
    assert found.bytes_at_target == (pytest.approx(1e6 * 1.2**40) if decibels[0] >= 40 > decibels[-1] else None)


def test_every_encoder_is_compared_on_an_awkward_file(tmp_path):
    times = np.cumsum([0] + [0.03, 0.11] * 8)
    path = film(tmp_path / "in.mkv", times, size=(129, 97), codec="ffv1", pixel_format="yuv444p10le", draw=ripples)
    command = ["video", "compare", path, "--seconds", "0.7", "--psnr", "36", "--plot", tmp_path / "a.svg", "--json"]
    done = subprocess.run([sys.executable, "-m", "wayseal_cli", *command], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert (found["frames"], found["is_whole_file"], found["raw_bytes"]) == (10, False, 10 * 128 * 96 * 3 // 2)
    names = [each["encoder"] for each in found["equal_crf"]]
    assert {"mpeg2video", "mpeg4", "libx264", "libx265", "libvpx-vp9", "libsvtav1"} <= set(names)
    assert ("av1_nvenc" in names) != ("av1_nvenc" in found["absent"])
    assert {each["crf"] for each in found["equal_crf"]} == {30}
    trials = {(each["encoder"], each["crf"]): each for each in found["trials"]}
    for best in found["equal_psnr"]:
        coarser = trials[best["encoder"], best["crf"] + 1]
        assert best["psnr_db"] >= 36 > coarser["psnr_db"]
        assert min(best["bytes"], coarser["bytes"]) <= best["bytes_at_target"] <= max(best["bytes"], coarser["bytes"])
        assert best["encoder"] in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize("wrong", [{"crf": 0}, {"psnr_db": math.nan}, {"seconds": -1}, {"encoders": ["gzip"]}])
def test_wrong_options(tmp_path, wrong):
    with pytest.raises(Refused, match=r"must be|no encoder"):
        compare(film(tmp_path / "in.mp4", [0]), **wrong)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_too_few_frames_to_reorder(tmp_path, count):
    found = compare(film(tmp_path / "in.mp4", [n / 25 for n in range(count)]))
    assert found.frames == count
    assert min(each.psnr_db for each in found.equal_psnr) >= 40
