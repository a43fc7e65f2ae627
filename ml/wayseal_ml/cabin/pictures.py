"""Pictures as the networks take them: upright, and squeezed whole into a square so that no edge goes unwatched."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wayseal_ml.video.frames import Frame
from wayseal_protocol.errors import Refused

SIDE = 224
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_NEAR_LEVELS = 6

Picture = NDArray[np.uint8]
T = TypeVar("T")


def picture_of(frame: Frame) -> Picture:
    return frame.rgb((SIDE, SIDE))


def read_image(path: Path) -> Image.Image:
    """Upright, in eight-bit RGB."""
    try:
        with Image.open(path, formats=("JPEG", "PNG", "BMP", "WEBP", "TIFF")) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Refused("bad-image", f"cannot read {path} as an image: {error}") from None


def read_picture(path: Path) -> Picture:
    return np.asarray(read_image(path).resize((SIDE, SIDE), Image.Resampling.BOX))


def blocks(picture: Picture, side: int) -> NDArray[np.int16]:
    """The mean colour of each square of `side` pixels, which evens out a sensor's noise."""
    return np.asarray(Image.fromarray(picture).reduce(side), np.int16)


def is_near(one: Picture, other: Picture) -> bool:
    """Whether they differ by no more than noise and coding do. A small change in one place counts as a difference."""
    return bool(np.abs(blocks(one, 8) - blocks(other, 8)).max() <= _NEAR_LEVELS)


def _relit(gain: float | tuple[float, float, float], gamma: float = 1) -> Callable[[Picture], Picture]:
    levels = (255 * (np.arange(256)[:, None] / 255) ** gamma * (np.ones(3) * gain)).clip(0, 255).astype(np.uint8)
    return lambda picture: levels[picture, np.arange(3)]


def _shaken(picture: Picture) -> Picture:
    return np.pad(picture, ((4, 0), (4, 0), (0, 0)), "edge")[:SIDE, :SIDE]


def _noisy(picture: Picture) -> Picture:
    return (picture + np.random.default_rng(0).normal(0, 4, picture.shape)).clip(0, 255).astype(np.uint8)


def _blurred(picture: Picture) -> Picture:
    return np.asarray(Image.fromarray(picture).reduce(2).resize((SIDE, SIDE)))


NUISANCES = (
    _relit(0.6),
    _relit(1.4),
    _relit(1, 0.7),
    _relit(1, 1.4),
    _relit((1.1, 1, 0.8)),
    _shaken,
    _noisy,
    _blurred,
)
"""What the light, the road and the camera do to a picture, and nobody in it is to blame for."""


class Thinned(Generic[T]):
    """An evenly spaced sample of a sequence of unknown length: all of it, or from half of `limit` items to `limit`."""

    def __init__(self, limit: int) -> None:
        self.items: list[T] = []
        self._limit, self._step, self._offered = limit, 1, 0

    def wants_next(self) -> bool:
        """Ask once for each item, and if so append it to `items`. The others need never be made."""
        if self._offered % self._step == 0 and len(self.items) == self._limit:
            self.items, self._step = self.items[::2], self._step * 2
        self._offered += 1
        return (self._offered - 1) % self._step == 0
