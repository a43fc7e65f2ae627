"""PSNR and SSIM of one video against another, frame by frame, by FFmpeg's filters."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import zip_longest

import av
from av.filter import Graph

from wayseal_ml.video.frames import Frame
from wayseal_ml.video.writing import bit_depth, to_yuv
from wayseal_protocol.errors import Refused

MAX_PSNR_DB = 100.0
"""Stands for identical videos, whose PSNR is infinite."""


@dataclass(frozen=True)
class Quality:
    psnr_db: float
    """From the mean squared error over every sample of Y, U and V in all frames."""
    ssim: float


class _Meter:
    def __init__(self, original: av.VideoFrame, copy: av.VideoFrame) -> None:
        self._like, self._size = original, (copy.width, copy.height)
        self.peak = 2 ** bit_depth(copy) - 1
        self._format = "yuv420p" if self.peak == 255 else "yuv420p10le"
        self._graph = graph = Graph()
        graph.threads = 1
        self._inputs = []
        for name in ("psnr", "ssim"):
            pair = [
                graph.add_buffer(width=copy.width, height=copy.height, format=copy.format, time_base=Fraction(1))
                for _ in range(2)
            ]
            meter, sink = graph.add(name), graph.add("buffersink")
            for place, buffer in enumerate(pair):
                buffer.link_to(meter, 0, place)
            meter.link_to(sink)
            self._inputs.append((pair, sink))
        graph.configure()

    def read(self, number: int, original: av.VideoFrame, copy: av.VideoFrame) -> tuple[float, float]:
        """The mean squared error, and the SSIM."""
        pictures = [to_yuv(original, *self._size, self._format, self._like), copy]
        for picture in pictures:
            # Tags that differ would make the graph convert one side.
            picture.pts, picture.time_base, picture.color_range, picture.colorspace = number, Fraction(1), 0, 2
        found: dict[str, str] = {}
        for pair, sink in self._inputs:
            for buffer, picture in zip(pair, pictures, strict=True):
                buffer.push(picture)
            found |= sink.pull().metadata
        return float(found["lavfi.psnr.mse_avg"]), float(found["lavfi.ssim.All"])


def measure(originals: Iterable[Frame], copies: Iterable[Frame]) -> Quality:
    meter, count, squared_error, similarity = None, 0, 0.0, 0.0
    for original, copy in zip_longest(originals, copies):
        if original is None or copy is None:
            raise Refused("bad-video", "the two videos differ in their number of frames")
        meter = meter or _Meter(original.picture, copy.picture)
        error, ssim = meter.read(count, original.picture, copy.picture)
        count, squared_error, similarity = count + 1, squared_error + error, similarity + ssim
    if meter is None:
        raise Refused("bad-video", "there are no frames to compare")
    psnr_db = 10 * math.log10(meter.peak**2 * count / squared_error) if squared_error else MAX_PSNR_DB
    return Quality(min(psnr_db, MAX_PSNR_DB), similarity / count)
