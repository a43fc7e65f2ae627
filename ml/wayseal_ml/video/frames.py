"""Decoded pictures and sound, each with its time."""

from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class View:
    """How a player shows the stored pixels."""

    matrix: tuple[int, ...] | None = None
    """The display matrix: a rotation, and perhaps a mirroring."""
    pixel_aspect: Fraction = Fraction(1)

    @property
    def is_sideways(self) -> bool:
        return self.matrix is not None and abs(self.matrix[1]) > abs(self.matrix[0])

    def upright(self, pixels: Pixels) -> Pixels:
        if self.matrix is None:
            return pixels
        # The matrix takes the stored point (x, y) to (ax + cy, bx + dy).
        a, b, _, c, d = self.matrix[:5]
        turned, across, down = (pixels.swapaxes(0, 1), c, b) if self.is_sideways else (pixels, a, d)
        return turned[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


@dataclass(frozen=True)
class Frame:
    index: int
    time_s: float
    """From the start of the source, and always rising."""
    duration_s: float
    picture: av.VideoFrame
    """As stored, so perhaps on its side."""
    view: View

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a player shows them."""
        width, height = max(1, round(self.picture.width * self.view.pixel_aspect)), self.picture.height
        return (height, width) if self.view.is_sideways else (width, height)

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        """Upright, as height x width x 3, stretched to `size` (width, height) if one is given."""
        return self._pixels("rgb24", size or self.size)

    def grey(self, size: tuple[int, int] | None = None) -> Pixels:
        """Upright, as height x width, from 0 to 255."""
        return self._pixels("gray", size or self.size)

    def _pixels(self, format: str, size: tuple[int, int]) -> Pixels:
        width, height = size[::-1] if self.view.is_sideways else size
        scaled = VideoReformatter().reformat(
            self.picture, width, height, format, interpolation="AREA", dst_color_range="JPEG", threads=1
        )
        return np.ascontiguousarray(self.view.upright(cast(Pixels, scaled.to_ndarray())))


@dataclass(frozen=True)
class Sound:
    track: int
    """Its place among the source's sound tracks."""
    time_s: float
    duration_s: float
    content: "av.AudioFrame | av.Packet[av.AudioStream]"
    """A packet where the track is copied as it is."""
