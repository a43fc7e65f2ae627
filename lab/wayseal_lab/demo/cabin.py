"""A drawn cabin in which a passenger gets up, watched by the cabin monitor after a calibration on the same drawing."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wayseal import Recorder
from wayseal_lab.demo.filming import HEIGHT, WIDTH, Picture, box, film
from wayseal_lab.demo.route import Route
from wayseal_ml.cabin.calibration import calibrate
from wayseal_ml.cabin.models import load_model
from wayseal_ml.cabin.monitor import watch

_RATE = 4
_CALIBRATION_S = 8
_FROM_S, _TO_S = -34, -22
_UP_S = (-30, -25)
_ROWS, _COLUMNS = np.ogrid[:HEIGHT, :WIDTH]


def _cabin(second: float, is_up: bool) -> Picture:
    picture = np.full((HEIGHT, WIDTH, 3), (74, 78, 88), np.uint8)
    box(picture, 60, 40, 420, 100, (168, 196, 220))
    for left in (70, 270):
        box(picture, left, 110, left + 140, HEIGHT, (38, 42, 52))
        box(picture, left + 40, 75, left + 100, 108, (38, 42, 52))
    x, y = (290, 52) if is_up else (140, 120)
    x += round(2 * math.sin(second))
    box(picture, x - 48, y + 30, x + 48, HEIGHT, (206, 124, 52))
    if is_up:
        box(picture, x, y + 36, WIDTH - 20, y + 66, (206, 124, 52))
    picture[(_COLUMNS - x) ** 2 + (_ROWS - y) ** 2 < 30**2] = (222, 184, 152)
    return picture


def _pictures(from_s: int, to_s: int) -> Iterator[Picture]:
    """With a sensor's noise, without which the monitor rightly finds the camera frozen."""
    random = np.random.default_rng(-from_s)
    for second in (step / _RATE for step in range(from_s * _RATE, to_s * _RATE)):
        yield _cabin(second, _UP_S[0] <= second < _UP_S[1]) + random.integers(0, 8, (HEIGHT, WIDTH, 1), np.uint8)


def record(recorder: Recorder, route: Route, folder: Path) -> None:
    usual = film(folder / "usual-cabin.mp4", _pictures(-100, -100 + _CALIBRATION_S), _RATE)
    calibrate(usual, model := folder / "cabin.model")
    footage = film(folder / "cabin.mp4", _pictures(_FROM_S, _TO_S), _RATE)
    watch(footage, load_model(model), recorder, at=route.time(_FROM_S))
