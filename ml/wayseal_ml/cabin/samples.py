"""Reads a labelled data set once, and keeps of each shot only its key frames."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from wayseal.files import StrPath
from wayseal_ml.cabin import drive_and_act
from wayseal_ml.cabin.backbones import Backbone, Features
from wayseal_ml.cabin.keyframes import Strategy, choose, features_of
from wayseal_ml.cabin.pictures import NUISANCES, SIDE, Picture
from wayseal_ml.cabin.shots import Recording, labelled_folder, shots_of
from wayseal_ml.cabin.verdicts import Recipe
from wayseal_protocol.errors import Refused

Progress = Callable[[str, int, int], None]
"""Is told a stage's name, how much of it is done, and its total."""


def quietly(stage: str, done: int, total: int) -> None:
    """Shows no progress."""


def read_data_set(data: StrPath, view: str = drive_and_act.DEFAULT_VIEW) -> list[Recording]:
    if not (folder := Path(data)).is_dir():
        raise Refused("bad-path", f"{folder} is not a folder")
    if activities := drive_and_act.activities_in(folder):
        return drive_and_act.recordings(folder, activities, view)
    return labelled_folder(folder)


class Sample(NamedTuple):
    label: str
    recording: Recording
    rows: dict[Strategy, list[int]]
    """Of its key frames, by each way of choosing them."""


class KeyFrameStore:
    """Rows of features, and with `file` their pictures too, on disk. With `twins`, each row is followed by the same
    picture under a nuisance, so that a model learns that light and shaking mean nothing."""

    def __init__(self, backbone: Backbone, *, twins: bool = False, file: IO[bytes] | None = None) -> None:
        self.backbone, self._twins, self._file = backbone, twins, file
        self._features: list[Features] = []

    def add(self, pictures: list[Picture], rng: np.random.Generator) -> range:
        first, step = len(self._features), 1 + self._twins
        if self._twins:
            disturbed = [NUISANCES[rng.integers(len(NUISANCES))](picture) for picture in pictures]
            pictures = [each for pair in zip(pictures, disturbed, strict=True) for each in pair]
        self._features += list(self.backbone.features(pictures))
        if self._file:
            self._file.writelines(picture.tobytes() for picture in pictures)
        return range(first, len(self._features), step)

    def pictures(self, rows: Iterable[int]) -> Iterable[Picture]:
        assert self._file
        for row in rows:
            self._file.seek(int(row) * SIDE * SIDE * 3)
            yield np.frombuffer(self._file.read(SIDE * SIDE * 3), np.uint8).reshape(SIDE, SIDE, 3)

    def features(self, rows: Iterable[int], backbone: Backbone) -> Features:
        """A backbone that has been tuned works them out afresh."""
        if backbone is self.backbone:
            return np.stack([self._features[row] for row in rows])
        return backbone.features(self.pictures(rows))


def gather(
    recordings: Sequence[Recording],
    store: KeyFrameStore,
    recipe: Recipe,
    strategies: Sequence[Strategy],
    weights: StrPath | None,
    progress: Progress,
) -> list[Sample]:
    @cache
    def encoder() -> Backbone:
        is_same = store.backbone.name == recipe.encoder and not recipe.fine_tune
        return store.backbone if is_same else Backbone.pretrained(recipe.encoder, weights)

    def features(pictures: list[Picture]) -> Features:
        return features_of(encoder(), pictures)

    rng, samples = np.random.default_rng(recipe.seed), []
    for done, recording in enumerate(recordings):
        progress("Reading footage", done, len(recordings))
        for label, pictures in shots_of(recording, recipe.frames):
            chosen = {
                each: choose(each, len(pictures), partial(features, pictures), rng) if len(pictures) > 1 else [0]
                for each in strategies
            }
            wanted = sorted({index for indices in chosen.values() for index in indices})
            row_of = dict(zip(wanted, store.add([pictures[index] for index in wanted], rng), strict=True))
            rows = {each: [row_of[index] for index in indices] for each, indices in chosen.items()}
            samples.append(Sample(label, recording, rows))
    return samples
