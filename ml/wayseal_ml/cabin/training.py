"""Trains a behaviour model on labelled footage, and evaluates one."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
from msgspec.structs import replace

from wayseal.files import StrPath
from wayseal_ml import model_file
from wayseal_ml.cabin.backbones import CLIP, LIGHT, Backbone
from wayseal_ml.cabin.classifier import Classifier
from wayseal_ml.cabin.drive_and_act import DEFAULT_VIEW, NORMAL
from wayseal_ml.cabin.fitting import fit
from wayseal_ml.cabin.keyframes import STRATEGIES, Strategy
from wayseal_ml.cabin.models import load_model
from wayseal_ml.cabin.samples import KeyFrameStore, Progress, Sample, gather, quietly, read_data_set
from wayseal_ml.cabin.scoring import Scores, score
from wayseal_ml.cabin.shots import Recording
from wayseal_ml.cabin.splits import split
from wayseal_ml.cabin.verdicts import MAX_CLASSES, About, Recipe, Trained, check_destination
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import decode_json


@dataclass(frozen=True)
class Training:
    sha256: str
    classes: tuple[str, ...]
    shots: int
    """That it was trained on."""
    confidence: float
    test_drivers: list[str]
    test: Scores | None
    ablation: dict[Strategy, Scores]
    """On the test set, of a model trained with each way of choosing key frames."""
    warnings: list[str]


@dataclass(frozen=True)
class Evaluation:
    sha256: str
    test: Scores
    ablation: dict[Strategy, Scores]
    """Of this one model, given key frames chosen in each way."""
    left_out: int
    """Files that the model was trained on, or of drivers that it was."""


def _classes(recordings: list[Recording], normal: str) -> tuple[str, ...]:
    classes = tuple(sorted({name for recording in recordings for name in recording.classes}))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise Refused("bad-data", f"training takes 2 to {MAX_CLASSES} classes, and there are {len(classes)}")
    if normal not in classes:
        raise Refused(
            "no-normal",
            f"no class is called {normal}, and a model that knows only behaviours would accuse everyone: "
            f"add that folder, or name with --normal one of {', '.join(classes)}",
        )
    return classes


def train(
    data: StrPath,
    model: StrPath,
    recipe: Recipe | None = None,
    *,
    backbone: str = LIGHT,
    normal: str = NORMAL,
    test_drivers: Collection[str] | None = None,
    ablation: bool = False,
    view: str = DEFAULT_VIEW,
    weights: StrPath | None = None,
    progress: Progress = quietly,
) -> Training:
    """Write `model`. An empty `test_drivers` trains on everything."""
    recipe = decode_json(msgspec.json.encode(recipe or Recipe()), Recipe, "recipe")
    if recipe.fine_tune and backbone == CLIP:
        raise Refused("bad-backbone", "CLIP is always frozen; fine-tune a ResNet or a MobileNet")
    check_destination(model)
    recordings = read_data_set(data, view)
    classes, parts = _classes(recordings, normal), split(recordings, test_drivers, recipe.seed)
    if ablation and not parts.test:
        raise Refused("too-few", "the ablation needs a test set: give five or more drivers or files, or --test-driver")
    digests = {(parts.by_driver and each.driver_digest) or each.file_digest for fold in parts.folds for each in fold}
    made = Trained(classes, normal, 1, 0, recipe, tuple(sorted(digests)))
    strategies = STRATEGIES if ablation else (recipe.strategy,)
    with TemporaryFile(dir=Path(model).parent) if recipe.fine_tune else nullcontext() as file:
        store = KeyFrameStore(Backbone.pretrained(backbone, weights), twins=True, file=file)
        samples = gather(recordings, store, recipe, strategies, weights, progress)

        def among(wanted: list[Recording]) -> list[Sample]:
            files = {each.file for each in wanted}
            return [sample for sample in samples if sample.recording.file in files]

        folds, test, scores = [among(fold) for fold in parts.folds], among(parts.test), {}
        if empty := set(classes) - {sample.label for fold in folds for sample in fold}:
            raise Refused("too-few", f"the labels of {min(empty)} lie past the ends of their videos")
        for strategy in strategies:
            classifier = fit(store, folds, replace(made, recipe=replace(recipe, strategy=strategy)), progress)
            if strategy == recipe.strategy:
                sha256 = model_file.save(model, About(backbone, classifier.made), classifier.arrays())
                confidence = classifier.made.confidence
            if test:
                scores[strategy] = score(classifier, store, test, strategy)
    warnings = [] if test else ["nothing was held out for a test: run `wayseal cabin evaluate` on other footage"]
    if not parts.by_driver:
        warnings.append("the split is by file, so one person may be on both sides, which flatters the model")
    held_out = sorted({each.driver for each in parts.test if each.driver and parts.by_driver})
    shots, tested = sum(map(len, folds)), scores.get(recipe.strategy)
    return Training(sha256, classes, shots, confidence, held_out, tested, scores if ablation else {}, warnings)


def evaluate(
    model: StrPath,
    data: StrPath,
    *,
    view: str = DEFAULT_VIEW,
    weights: StrPath | None = None,
    progress: Progress = quietly,
) -> Evaluation:
    """On what of `data` the model has not been trained on."""
    loaded = load_model(model)
    if not isinstance(classifier := loaded.detector, Classifier):
        raise Refused(
            "bad-model", f"{model} is a calibration, which names no behaviours; try it with `wayseal monitor`"
        )
    made, recordings = classifier.made, read_data_set(data, view)
    if unknown := {name for each in recordings for name in each.classes} - set(made.classes):
        raise Refused("bad-data", f"{model} has no class {min(unknown)}; it knows {', '.join(made.classes)}")
    seen = set(made.seen)
    if not (fresh := [each for each in recordings if each.driver_digest not in seen and each.file_digest not in seen]):
        raise Refused("too-few", f"{model} was trained on every driver or file in {data}, so they cannot test it")
    store = KeyFrameStore(classifier.backbone)
    samples = gather(fresh, store, made.recipe, STRATEGIES, weights, progress)
    scores = {strategy: score(classifier, store, samples, strategy) for strategy in STRATEGIES}
    return Evaluation(loaded.sha256, scores[made.recipe.strategy], scores, len(recordings) - len(fresh))
