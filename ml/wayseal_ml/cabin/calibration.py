"""Learns what one cabin normally looks like, with no labels.

A picture is cut into a grid, and each cell is compared with the same cell of the calibration's pictures. Each cell has
its own usual distance, so a window may change much and a seat little. That distance comes from the calibration alone:
it is the larger of how far its stretches of time lie from each other, and how far a nuisance moves a picture.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from wayseal.files import StrPath
from wayseal.kinds import CabinOutcome
from wayseal_ml import model_file
from wayseal_ml.cabin.backbones import LIGHT, Backbone, Features, nearest_distances
from wayseal_ml.cabin.camera import blindness
from wayseal_ml.cabin.footage import LOOKS_PER_S, looked_at, open_footage
from wayseal_ml.cabin.pictures import NUISANCES, Picture, Thinned, is_near, picture_of
from wayseal_ml.cabin.verdicts import About, Calibrated, Verdict, check_destination
from wayseal_protocol.errors import Refused

UNUSUAL_SCORE = 2.0
"""A score is a multiple of the usual distance. Up to one is normal, and from there to this is unsure."""
_CELLS_SCORED = 2
_LEAST_STILL_S = 3
_LEAST_MOVING_S = 6
"""In less, a driver can keep one pose, and every other would then be unusual."""
_LEAST_PICTURES = 8
_MAX_PICTURES = 1024
_STRETCH_S = 60
_DISTURBED_PICTURES = 12
_LEAST_USUAL = 0.02


@dataclass(frozen=True)
class Calibration:
    backbone: Backbone
    exemplars: Features
    """As cells x pictures x features."""
    usual: NDArray[np.float32]

    def judge(self, picture: Picture) -> Verdict:
        (cells,) = self.backbone.cells([picture])
        multiples = nearest_distances(cells[:, None], self.exemplars)[:, 0] / self.usual
        score = float(np.sort(multiples)[-_CELLS_SCORED:].mean())
        outcome: CabinOutcome = "unusual" if score > UNUSUAL_SCORE else "unsure" if score > 1 else "normal"
        return Verdict(outcome, None, score, cells.ravel())


@dataclass(frozen=True)
class Calibrating:
    sha256: str
    footage_s: float
    pictures: int
    warnings: list[str]


def _usual(backbone: Backbone, pictures: list[Picture], exemplars: Features, stretches: NDArray[np.int_]) -> Features:
    apart = [
        nearest_distances(exemplars[:, stretches == each], exemplars[:, stretches != each]) for each in set(stretches)
    ]
    few = pictures[:: -(-len(pictures) // _DISTURBED_PICTURES)]
    disturbed = [nearest_distances(backbone.cells(map(each, few)).swapaxes(0, 1), exemplars) for each in NUISANCES]
    # These are squared distances, and a new stretch varies from n known ones by 1 + 1/n times their variance.
    drift = np.quantile(np.hstack(apart), 0.99, axis=1) * (1 + 1 / len(apart))
    usual = np.max([drift, *np.median(disturbed, axis=2)], axis=0)
    # A cell where nothing happened to move must not become a hair trigger.
    return np.asarray(np.maximum(usual, max(np.median(usual), _LEAST_USUAL)), np.float32)


def _check_length(pictures: list[Picture], seen_s: float, notes: list[str]) -> None:
    is_still = all(is_near(pictures[0], each) for each in pictures)
    least_s, scene = (_LEAST_STILL_S, "") if is_still else (_LEAST_MOVING_S, " of a scene that moves")
    if seen_s + 1 / LOOKS_PER_S < least_s or len(pictures) < _LEAST_PICTURES:
        found = "; ".join([f"there are {seen_s:.1f} s and {len(pictures)}", *notes])
        raise Refused(
            "too-short", f"a calibration{scene} needs {least_s} s and {_LEAST_PICTURES} pictures, and {found}"
        )


def calibrate(
    footage: StrPath | Iterable[StrPath],
    model: StrPath,
    *,
    start_s: float = 0,
    end_s: float | None = None,
    fps: float | None = None,
    weights: StrPath | None = None,
) -> Calibrating:
    """Write `model` from normal footage, of which only `start_s` to `end_s` is used. What is live needs an end."""
    check_destination(model)
    backbone = Backbone.pretrained(LIGHT, weights)
    sample, warnings = Thinned[tuple[float, Picture]](_MAX_PICTURES), []
    seen_s, blind, last_s = 0.0, 0, 0.0
    for each in [footage] if isinstance(footage, str | PathLike) else footage:
        with open_footage(each, fps) as source:
            if source.is_live and end_s is None:
                raise Refused("bad-source", f"{source.name} has no end: say with --to how many seconds to take")
            for frame in looked_at(source.frames()):
                step_s, last_s = min(max(frame.time_s - last_s, frame.duration_s), 2), frame.time_s
                if end_s is not None and frame.time_s >= end_s:
                    break
                if frame.time_s < start_s:
                    continue
                if blindness(picture := picture_of(frame)):
                    blind += 1
                    continue
                seen_s += step_s
                if sample.wants_next():
                    sample.items.append((seen_s, picture))
        warnings += [f"{source.name}: {source.damage}"] if source.damage else []
    left_out = [f"{blind:,} dark or covered pictures were left out"] if blind else []
    pictures = [picture for _, picture in sample.items]
    _check_length(pictures, seen_s, left_out)
    if seen_s < 5 * _STRETCH_S:
        warnings.append(f"{seen_s:.0f} s shows little of what is normal: for real use give several drives")
    exemplars = backbone.cells(pictures).swapaxes(0, 1)
    stretches = np.array([(time_s - 1e-6) // min(seen_s / 2, _STRETCH_S) for time_s, _ in sample.items], int)
    arrays = {"exemplars": exemplars, "usual": _usual(backbone, pictures, exemplars, stretches)}
    made = Calibrated(round(seen_s, 2), len(pictures))
    sha256 = model_file.save(model, About(backbone.name, made), arrays | backbone.arrays())
    return Calibrating(sha256, made.footage_s, made.pictures, left_out + warnings)
