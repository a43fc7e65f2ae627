"""The paper's closed-set method, and its Tables 2 to 4. Every choice is made on validation, never on the test."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mode
from sklearn import discriminant_analysis, ensemble, metrics, naive_bayes, neighbors, svm, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wayseal_ml.speaker import audio, speech
from wayseal_ml.speaker.corpus import Clips, Corpus, hold_out, recording
from wayseal_ml.speaker.features import FUSIONS, frames
from wayseal_protocol.errors import Refused

Split = Literal["recording", "clip", "frame"]
Numbers = NDArray[np.intp]

_CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "KNN": lambda: neighbors.KNeighborsClassifier(5, weights=lambda d: 1 / (d**2 + 1e-12), algorithm="brute"),
    "SVM": svm.SVC,
    "RF": lambda: ensemble.RandomForestClassifier(50, random_state=0),
    "NB": naive_bayes.GaussianNB,
    "DT": lambda: tree.DecisionTreeClassifier(random_state=0),
    "Ada": lambda: ensemble.AdaBoostClassifier(random_state=0),
    "AdaDT": lambda: ensemble.AdaBoostClassifier(
        tree.DecisionTreeClassifier(max_depth=8, max_features="sqrt"), random_state=0
    ),
    "LDA": discriminant_analysis.LinearDiscriminantAnalysis,
    "QDA": lambda: discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.01),
}


@dataclass(frozen=True)
class Scores:
    """Of frames, averaged over speakers, except for `clips`: the share of clips whose frames' majority is right."""

    accuracy: float
    f1: float
    jaccard: float
    clips: float
    seconds: float


@dataclass(frozen=True)
class Row:
    name: str
    validation: Scores
    test: Scores
    members: tuple[str, ...] = ()
    chosen: bool = False


@dataclass(frozen=True)
class Tables:
    split: Split
    fusions: list[Row]
    classifiers: list[Row]
    ensembles: list[Row]
    """A criterion that no classifier meets has no row."""


_CRITERIA: dict[str, Callable[[Scores], bool]] = {
    "Jaccard > 60%": lambda scores: scores.jaccard > 0.6,
    "Jaccard > 65%": lambda scores: scores.jaccard > 0.65,
    "Accuracy 80-90%": lambda scores: 0.8 <= scores.accuracy <= 0.9,
    "Accuracy > 80%": lambda scores: scores.accuracy > 0.8,
    "All": lambda _: True,
    "Accuracy > 90%": lambda scores: scores.accuracy > 0.9,
}


class _Guess(NamedTuple):
    speakers: Numbers
    seconds: float


class _Frames:
    """Every frame of a corpus, with its speaker's and its clip's number."""

    def __init__(self, corpus: Corpus) -> None:
        self.clips = {name: clips + corpus.test.get(name, []) for name, clips in corpus.enroll.items()}
        self.numbers = {clip: n for n, clip in enumerate(clip for clips in self.clips.values() for clip in clips)}
        found = [self._of(clip) for clip in self.numbers]
        self.features = np.vstack(found)
        self.clip = np.repeat(np.arange(len(found)), [len(each) for each in found])
        self.speaker = np.repeat(np.arange(len(self.clips)), [len(each) for each in self.clips.values()])[self.clip]

    @staticmethod
    def _of(clip: Path) -> audio.Array:
        if isinstance(heard := speech.examine(samples := audio.read(clip)), str):
            raise Refused("bad-audio", f"{clip} cannot be evaluated: {heard}")
        return frames(samples)

    def within(self, clips: Iterable[list[Path]]) -> Numbers:
        return np.flatnonzero(np.isin(self.clip, [self.numbers[clip] for each in clips for clip in each]))

    def scores(self, rows: Numbers, guess: _Guess) -> Scores:
        truth, clip = self.speaker[rows], self.clip[rows]
        right = [mode(guess.speakers[clip == each]).mode == truth[clip == each][0] for each in np.unique(clip)]
        f1, jaccard = (
            float(metric(truth, guess.speakers, labels=np.unique(truth), average="macro"))
            for metric in (metrics.f1_score, metrics.jaccard_score)
        )
        return Scores(float(np.mean(truth == guess.speakers)), f1, jaccard, float(np.mean(right)), guess.seconds)


def _divided(all_frames: _Frames, corpus: Corpus, split: Split, most: int) -> list[Numbers]:
    """The frames for training, validation and testing."""
    random = np.random.default_rng(0)
    if split == "frame":
        order = random.permutation(len(all_frames.clip))
        parts = np.split(order, [len(order) * 64 // 100, len(order) * 80 // 100])
    else:
        known: Clips = corpus.enroll
        test: Clips = corpus.test
        if split == "clip":
            test = {name: hold_out(clips)[1] for name, clips in all_frames.clips.items()}
            known = {name: hold_out(clips)[0] for name, clips in all_frames.clips.items()}
        inner = [hold_out(clips, recording) if split == "recording" else hold_out(clips) for clips in known.values()]
        if not all(kept for kept, _ in inner):
            raise Refused("too-little-speech", "each speaker needs two clips besides those for the test")
        parts = [all_frames.within(each) for each in (*zip(*inner, strict=True), test.values())]
    return [random.permutation(rows)[:limit] for rows, limit in zip(parts, (most, most // 2, most // 2), strict=True)]


def _choosing(rows: Sequence[Row]) -> list[Row]:
    best = max(rows, key=lambda row: row.validation.f1)
    return [Row(row.name, row.validation, row.test, row.members, row is best) for row in rows]


def _tables(all_frames: _Frames, split: Split, parts: list[Numbers]) -> Tables:
    train, *held = parts

    def guesses(classifier: str, fusion: str) -> list[_Guess]:
        features, found = all_frames.features[:, FUSIONS[fusion]], []
        model = make_pipeline(StandardScaler(), _CLASSIFIERS[classifier]())
        model.fit(features[train], all_frames.speaker[train])
        for rows in held:
            start = time.perf_counter()
            found.append(_Guess(model.predict(features[rows]), time.perf_counter() - start))
        return found

    def row(name: str, found: Sequence[_Guess], members: tuple[str, ...] = ()) -> Row:
        validation, test = map(all_frames.scores, held, found)
        return Row(name, validation, test, members)

    fusions = _choosing([row(fusion, guesses("KNN", fusion)) for fusion in FUSIONS])
    fusion = next(each.name for each in fusions if each.chosen)
    votes = {classifier: guesses(classifier, fusion) for classifier in _CLASSIFIERS}
    classifiers, ensembles = [row(*each) for each in votes.items()], []
    for name, meets in _CRITERIA.items():
        if members := tuple(each.name for each in classifiers if meets(each.validation)):
            majorities = [
                _Guess(mode([vote.speakers for vote in cast]).mode, sum(vote.seconds for vote in cast))
                for cast in zip(*(votes[member] for member in members), strict=True)
            ]
            ensembles.append(row(name, majorities, members))
    return Tables(split, fusions, classifiers, _choosing(ensembles))


def paper_tables(corpus: Corpus, splits: Iterable[Split], most_frames: int) -> list[Tables]:
    """At most `most_frames` are drawn for training, and half as many each for validation and the test."""
    if len(corpus.enroll) < 2:
        raise Refused("bad-folder", "the paper's classifiers need at least two speakers")
    all_frames = _Frames(corpus)
    return [_tables(all_frames, split, _divided(all_frames, corpus, split, most_frames)) for split in splits]
