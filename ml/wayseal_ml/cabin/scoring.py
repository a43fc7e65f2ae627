"""How well a classifier names shots."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from wayseal.files import StrPath
from wayseal_ml.cabin.classifier import Classifier
from wayseal_ml.cabin.keyframes import Strategy
from wayseal_ml.cabin.samples import KeyFrameStore, Sample


@dataclass(frozen=True)
class Figures:
    precision: float
    recall: float
    f1: float
    shots: int


@dataclass(frozen=True)
class KeyFrameVerdicts:
    """What the monitor would make of each key frame alone, before it smooths."""

    right: int = 0
    unsure: int = 0
    missed: int = 0
    """A behaviour, called normal."""
    misnamed: int = 0
    """One behaviour, called another."""
    falsely_accused: int = 0
    """Normal, and called a behaviour."""


@dataclass(frozen=True)
class Scores:
    macro: Figures
    """Over the classes that occur or were predicted."""
    weighted: Figures
    top3: float | None
    """None with three classes or fewer, where it cannot be missed."""
    classes: dict[str, Figures]
    confusion: list[list[int]]
    """A row for each true class, and a column for each predicted one."""
    key_frames: KeyFrameVerdicts


def _grade(outcome: str, behaviour: str | None, truth: str, normal: str) -> str:
    if outcome == "unsure":
        return "unsure"
    if (behaviour or normal) == truth:
        return "right"
    return "falsely_accused" if truth == normal else "misnamed" if behaviour else "missed"


def score(classifier: Classifier, store: KeyFrameStore, samples: Sequence[Sample], strategy: Strategy) -> Scores:
    """A shot's answer is the mean over its key frames, or with a fixed choice that of the middle one."""
    made, answers, grades = classifier.made, [], Counter[str]()
    for sample in samples:
        features = store.features(sample.rows[strategy], classifier.backbone)
        each = classifier.head.probabilities(features)
        answers.append(each[len(each) // 2] if made.recipe.fixed_choice else each.mean(axis=0))
        grades.update(_grade(*classifier.verdict(row).finding, sample.label, made.normal) for row in features)
    truth = np.array([made.classes.index(sample.label) for sample in samples])
    ranked = np.argsort(-np.array(answers), axis=1, kind="stable")

    def figures(average: str, labels: list[int] | None = None) -> Figures:
        found = precision_recall_fscore_support(truth, ranked[:, 0], labels=labels, average=average, zero_division=0)
        precision, recall, f1 = (round(float(value), 4) for value in found[:3])
        return Figures(precision, recall, f1, int(np.isin(truth, labels or truth).sum()))

    return Scores(
        figures("macro"),
        figures("weighted"),
        round(float((ranked[:, :3] == truth[:, None]).any(axis=1).mean()), 4) if len(made.classes) > 3 else None,
        {name: figures("macro", [number]) for number, name in enumerate(made.classes)},
        confusion_matrix(truth, ranked[:, 0], labels=range(len(made.classes))).tolist(),
        KeyFrameVerdicts(**grades),
    )


def plot_confusion(scores: Scores, path: StrPath) -> None:
    from wayseal_ml.figures import drawing

    names, counts = [name[:32] for name in scores.classes], np.array(scores.confusion)
    shares, side_in = counts / counts.sum(axis=1, keepdims=True).clip(1), min(4 + 0.45 * len(names), 24)
    with drawing(path, side_in + 0.8, side_in) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="Share of the true class", shrink=0.7)
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Predicted", ylabel="True", title=f"{counts.sum():,} shots")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
