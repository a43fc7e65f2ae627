"""Tells a camera that is dark, covered or frozen, so that what it shows is never held against a person."""

import numpy as np
from numpy.typing import NDArray

from wayseal.kinds import CabinOutcome
from wayseal_ml.cabin.pictures import SIDE, Picture, blocks, is_near

FREEZE_AFTER_S = 1.0
_DARK_LEVEL = 32
_LEAST_DETAIL_LEVELS = 12
_REPEAT_LEVELS = 0.01
"""A working sensor's noise moves the mean pixel by more than this, even through heavy compression."""


def _unstamped(picture: Picture) -> Picture:
    """Cameras write the time along the top or the bottom, whatever they see."""
    return picture[SIDE // 7 : -SIDE // 7]


def _detail(grey: NDArray[np.float64]) -> float:
    """How sharp the sharpest edges are. Smooth shading, as through a finger or tape, has none."""
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    return float(np.quantile(np.abs(4 * grey[1:-1, 1:-1] - around), 0.99))


def blindness(picture: Picture) -> CabinOutcome | None:
    grey = blocks(_unstamped(picture), 8).mean(axis=2)
    if np.quantile(grey, 0.99) < _DARK_LEVEL:
        return "camera-dark"
    return "camera-covered" if _detail(grey) < _LEAST_DETAIL_LEVELS else None


class CameraCheck:
    def __init__(self) -> None:
        self._last: Picture | None = None
        self._moved_s = 0.0
        self._was_repeat = False

    def fault(self, picture: Picture, time_s: float) -> CabinOutcome | None:
        """Give it the pictures of one source, in order."""
        last, self._last = self._last, _unstamped(picture)
        if last is None or not is_near(last, self._last):
            self._moved_s = time_s
        is_repeat = last is not None and np.abs(self._last.astype(np.int16) - last).mean() < _REPEAT_LEVELS
        # An encoder redraws even a frozen picture at each of its key frames.
        is_frozen = (is_repeat or self._was_repeat) and time_s - self._moved_s >= FREEZE_AFTER_S
        self._was_repeat = bool(is_repeat)
        return blindness(picture) or ("camera-frozen" if is_frozen else None)
