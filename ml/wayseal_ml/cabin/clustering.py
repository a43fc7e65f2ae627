"""The adaptive clustering that picks a shot's key frames from their features.

Centres are added one at a time, each the frame that most lowers the summed squared distance from the frames to their
nearest centres, up to ⌈√n⌉ of them. Frames join their nearest centre. The two nearest clusters are then merged again
and again, and the set of centres that scored best gives the key frames: the frame nearest to each.

It is quick because the distances between frames are worked out once, and a merge only adds two rows of their sums.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wayseal_protocol.errors import Refused

MAX_FRAMES = 4096
_TIE = 1e-9
"""Features are scaled to a spread of one, and then values this close are equal. Without it, rounding would choose
between the two frames of a pair, which are equally near their mean."""

Matrix = NDArray[np.float64]


def _first_least(values: Matrix) -> NDArray[np.intp]:
    """Along the first axis. Ties go to the lower index."""
    return np.asarray(np.argmax(values <= values.min(axis=0) + _TIE, axis=0))


def _squared_distances(rows: Matrix, columns: Matrix) -> Matrix:
    squared: Matrix = (rows * rows).sum(axis=1)[:, None] + (columns * columns).sum(axis=1) - 2 * (rows @ columns.T)
    squared[squared < 1e-12] = 0
    return squared


def _seeds(squared: Matrix) -> list[int]:
    """Fewer than ⌈√n⌉ if every frame is then the same as one of them."""
    seeds: list[int] = []
    nearest, scratch = np.full(len(squared), np.inf), np.empty_like(squared)
    while len(seeds) ** 2 < len(squared) and nearest.max() > _TIE:
        seeds.append(int(_first_least(np.minimum(squared, nearest, out=scratch).mean(axis=1))))
        nearest = np.minimum(nearest, squared[seeds[-1]])
    return seeds


def _score(cluster: NDArray[np.intp], summed: Matrix, to_centres: Matrix) -> float:
    """The mean of (o - s) / max(o, s): s is a frame's mean distance to its fellows, o its least to another centre."""
    frames = np.arange(len(cluster))
    own = summed[cluster, frames] / np.maximum(np.bincount(cluster)[cluster] - 1, 1)
    others = np.sqrt(to_centres)
    others[cluster, frames] = np.inf
    other = others.min(axis=0)
    return float(((other - own) / np.maximum(np.maximum(other, own), _TIE)).mean())


def adaptive_cluster(features: ArrayLike) -> list[int]:
    """The key frames' indices, in order, from one row of features for each frame. A still shot has one."""
    points = np.asarray(features, np.float64)
    if points.ndim != 2 or not 1 <= len(points) <= MAX_FRAMES or not np.isfinite(points).all():
        raise Refused(
            "bad-features", f"clustering takes a row of finite numbers for each of 1 to {MAX_FRAMES:,} frames"
        )
    if (points == points[0]).all():
        return [0]
    points = points - points.mean(axis=0)
    points /= math.sqrt((points * points).sum(axis=1).mean())
    squared = _squared_distances(points, points)
    seeds = _seeds(squared)
    centres, to_centres = points[seeds], squared[seeds]
    cluster = _first_least(to_centres)
    summed = (cluster == np.arange(len(seeds))[:, None]) @ np.sqrt(squared)
    best, key_frames = -math.inf, _first_least(to_centres.T)
    while len(centres) >= 2:
        if (score := _score(cluster, summed, to_centres)) > best + _TIE:
            best, key_frames = score, _first_least(to_centres.T)
        pairs = np.triu_indices(len(centres), 1)
        pair = _first_least(_squared_distances(centres, centres)[pairs])
        kept, gone = pairs[0][pair], pairs[1][pair]
        cluster[cluster == gone] = kept
        centres[kept] = points[cluster == kept].mean(axis=0)
        to_centres[kept] = _squared_distances(centres[kept, None], points)[0]
        summed[kept] += summed[gone]
        centres, to_centres, summed = (np.delete(each, gone, axis=0) for each in (centres, to_centres, summed))
        cluster[cluster > gone] -= 1
    return sorted({int(index) for index in key_frames})
