"""Fits a classifier, and sets from held-out drivers how sure it must be before it names a behaviour."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import islice

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from wayseal_ml.cabin.backbones import DEVICE, nearest_distances
from wayseal_ml.cabin.classifier import Classifier, Head
from wayseal_ml.cabin.samples import KeyFrameStore, Progress, Sample
from wayseal_ml.cabin.verdicts import Recipe, Trained
from wayseal_protocol.errors import Refused

LEAST_CONFIDENCE = 0.8
_FALSE_SHARE = 0.01
"""Of held-out normal key frames, at most this share may be given a behaviour."""
_MISNAMED_SHARE = 0.05
_REACH_MARGIN = 1.5
_MAX_EXEMPLARS = 512
_BATCH = 32
_LEAST_HEAD_STEPS = 200


def class_weights(labels: NDArray[np.int_], classes: int) -> NDArray[np.float32]:
    """N / (K N_j), so that every class counts the same."""
    return np.asarray(len(labels) / (classes * np.bincount(labels, minlength=classes)), np.float32)


def _batches(samples: Sequence[Sample], recipe: Recipe) -> Iterator[tuple[NDArray[np.int_], list[int]]]:
    """Without end: the samples' numbers, and for each the row of one key frame or of its disturbed twin."""
    rng = np.random.default_rng(recipe.seed)
    while True:
        for numbers in np.array_split(rng.permutation(len(samples)), -(-len(samples) // _BATCH)):
            choices = [samples[number].rows[recipe.strategy] for number in numbers]
            rows = [each[len(each) // 2 if recipe.fixed_choice else rng.integers(len(each))] for each in choices]
            yield numbers, [row + int(rng.integers(2)) for row in rows]


def _rows(samples: Sequence[Sample], made: Trained, label: str | None = None) -> list[int]:
    wanted = [each for each in samples if label in (None, each.label)]
    return [row + twin for each in wanted for row in each.rows[made.recipe.strategy] for twin in (0, 1)]


def _fit(store: KeyFrameStore, samples: Sequence[Sample], made: Trained) -> Classifier:
    """The head first. Fine-tuning then starts from a head that makes sense, and keeps the batch statistics."""
    recipe, backbone = made.recipe, store.backbone
    labels = np.array([made.classes.index(each.label) for each in samples])
    loss = torch.nn.CrossEntropyLoss(torch.from_numpy(class_weights(labels, len(made.classes))).to(DEVICE))
    batches, steps = _batches(samples, recipe), recipe.epochs * -(-len(samples) // _BATCH)

    def descend(optimiser: torch.optim.Optimizer, numbers: NDArray[np.int_], features: torch.Tensor) -> None:
        optimiser.zero_grad()
        loss(head(features), torch.from_numpy(labels[numbers]).to(DEVICE)).backward()
        optimiser.step()

    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        head = Head(store.features(_rows(samples, made), backbone), len(made.classes)).train()
        optimiser = torch.optim.AdamW(head.parameters(), lr=1e-3, weight_decay=0.1, fused=True)
        for numbers, rows in islice(batches, max(steps, _LEAST_HEAD_STEPS)):
            descend(optimiser, numbers, torch.from_numpy(store.features(rows, backbone)).to(DEVICE))
        if recipe.fine_tune:
            backbone = deepcopy(backbone)
            optimiser = torch.optim.AdamW([*backbone.network.parameters(), *head.parameters()], lr=2e-5)
            for numbers, rows in islice(batches, steps):
                descend(optimiser, numbers, backbone.forward(store.pictures(rows)))
    exemplars = []
    for name in made.classes:
        rows = _rows(samples, made, name)
        exemplars.append(store.features(rows[:: -(-len(rows) // _MAX_EXEMPLARS) | 1], backbone))
    return Classifier(backbone, head.eval(), exemplars, made)


def _bar(confidences: list[float], share: float) -> float:
    return float(np.quantile(confidences, 1 - share, method="higher")) if confidences else 0


def fit(store: KeyFrameStore, folds: Sequence[Sequence[Sample]], made: Trained, progress: Progress) -> Classifier:
    """On all the folds. Its thresholds come from each fold in turn, as judged by a model that never saw it."""
    of_normal: list[float] = []
    of_behaviours: list[float] = []
    distances: list[float] = []
    for done, held_out in enumerate(folds):
        progress(f"Training on {made.recipe.strategy} key frames", done, len(folds) + 1)
        rest = [sample for fold in folds if fold is not held_out for sample in fold]
        classes = tuple(name for name in made.classes if any(each.label == name for each in rest))
        trial = _fit(store, rest, replace(made, classes=classes))
        for truth, name in enumerate(classes):
            if rows := _rows(held_out, made, name):
                features = store.features(rows, trial.backbone)
                distances += nearest_distances(features, trial.exemplars[truth]).tolist()
                wrong = trial.head.probabilities(features)
                wrong[:, [number for number, each in enumerate(classes) if each in (name, made.normal)]] = 0
                (of_normal if name == made.normal else of_behaviours).extend(wrong.max(axis=1))
    if not of_normal:
        raise Refused("too-few", f"no {made.normal} footage could be held out to check the model: add more drivers")
    confidence = max(LEAST_CONFIDENCE, _bar(of_normal, _FALSE_SHARE), _bar(of_behaviours, _MISNAMED_SHARE))
    made = replace(made, confidence=confidence, reach=_REACH_MARGIN * float(np.quantile(distances, 0.95)))
    return _fit(store, [sample for fold in folds for sample in fold], made)
