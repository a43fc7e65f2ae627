"""Opens a cabin model of either kind. Its file holds the backbone too, so its hash covers all that decides."""

import math
from dataclasses import dataclass

import numpy as np

from wayseal.files import StrPath
from wayseal_ml import model_file
from wayseal_ml.cabin.backbones import Backbone
from wayseal_ml.cabin.calibration import Calibration
from wayseal_ml.cabin.classifier import Classifier
from wayseal_ml.cabin.pictures import SIDE
from wayseal_ml.cabin.verdicts import About, Trained
from wayseal_protocol.errors import Refused


@dataclass(frozen=True)
class Model:
    detector: Calibration | Classifier
    sha256: str


def load_model(path: StrPath) -> Model:
    """It needs no network and no other file."""
    stored = model_file.load(path, About)
    about, arrays = stored.about, stored.arrays
    detector: Calibration | Classifier
    try:
        backbone = Backbone.from_arrays(about.backbone, arrays)
        if isinstance(about.made, Trained):
            about.made.classes.index(about.made.normal)
            detector = Classifier.from_arrays(backbone, about.made, arrays)
        else:
            detector = Calibration(backbone, arrays["exemplars"].copy(), arrays["usual"])
        with np.errstate(all="ignore"):
            is_sound = math.isfinite(detector.judge(np.zeros((SIDE, SIDE, 3), np.uint8)).score or 0)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise Refused("bad-model", f"{path} is damaged: its arrays do not make a cabin model")
    return Model(detector, stored.sha256)
