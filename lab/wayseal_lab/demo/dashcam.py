"""Synthetic footage of the last seconds before the crash, put through the video compressor."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np

from wayseal import Recorder
from wayseal_lab.demo.filming import HEIGHT, WIDTH, Colour, Picture, box, film
from wayseal_lab.demo.route import Route
from wayseal_ml.video.compression import compress

_FROM_S, _TO_S, _RATE = -6, 2, 15
_HORIZON, _FOCAL, _EYE_M, _BONNET_M = 120, 330, 1.6, 4.5

_AHEAD_M = (_FOCAL * _EYE_M / np.arange(0.5, HEIGHT - _HORIZON))[:, None]
_ASIDE_M = (np.arange(WIDTH) - WIDTH / 2) * _AHEAD_M / _FOCAL
"""Where on the ground each pixel below the horizon lies."""


def _stand(picture: Picture, ahead_m: float, aside_m: float, size: tuple[float, float, float], colour: Colour) -> None:
    """`size` is the width, and the heights of the lower and upper edge."""
    scale, (width_m, low_m, high_m) = _FOCAL / ahead_m, size
    left, right = (WIDTH / 2 + (aside_m + side * width_m / 2) * scale for side in (-1, 1))
    box(picture, left, _HORIZON + (_EYE_M - high_m) * scale, right, _HORIZON + (_EYE_M - low_m) * scale, colour)


def _view(crossing_m: float, other_m: float) -> Picture:
    picture = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    picture[:_HORIZON] = np.linspace((104, 152, 208), (206, 222, 236), _HORIZON)[:, None]
    ground, along_m = picture[_HORIZON:], _AHEAD_M - crossing_m
    ground[:] = (112, 146, 92)
    is_crossing = abs(along_m - 1) < 4
    ground[(abs(_ASIDE_M + 1.9) < 4) | is_crossing] = (84, 88, 96)
    is_line = (abs(abs(_ASIDE_M + 1.9) - 3.7) < 0.07) | ((abs(_ASIDE_M + 1.9) < 0.07) & (along_m % 9 < 3))
    ground[is_line & ~is_crossing] = (235, 235, 230)
    for ahead_m in (crossing_m + offset for offset in range(130, -150, -20)):
        for aside_m in (-11, 7) if ahead_m > 3 else ():
            _stand(picture, ahead_m, aside_m, (0.35, 0, 2.2), (92, 72, 56))
            _stand(picture, ahead_m, aside_m, (2.6, 2.2, 5.4), (58, 104, 66))
    _stand(picture, crossing_m, other_m, (4.6, 0.3, 2.0), (196, 78, 62))
    _stand(picture, crossing_m, other_m - 1.5, (1.1, 1.2, 1.8), (190, 214, 230))
    for axle_m in (-1.4, 1.4):
        _stand(picture, crossing_m, other_m + axle_m, (0.7, 0, 0.6), (30, 30, 34))
    return picture


def _pictures(route: Route) -> Iterator[Picture]:
    seconds = [min(0, step / _RATE) for step in range(_FROM_S * _RATE, _TO_S * _RATE)]
    driven_m = [*accumulate(route.speed_mps(second) / _RATE if second else 0 for second in seconds)]
    for second, metres in zip(seconds, driven_m, strict=True):
        yield _view(_BONNET_M + driven_m[-1] - metres, -second * route.scene.parties[1].speed_mps)


def record(recorder: Recorder, route: Route, folder: Path) -> None:
    compress(film(folder / "camera.mp4", _pictures(route), _RATE), clip := folder / "synthetic-dashcam.mp4")
    recorder.record_file(clip, at=route.time(_FROM_S))
