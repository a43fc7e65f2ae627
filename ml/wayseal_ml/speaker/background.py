"""The small parameters that ship with Wayseal: how voices vary in general, and how synthetic ones differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayseal_ml import model_file
from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.voiceprint import CONDITIONS, Condition

FILE = "background.safetensors"


class About(model_file.About, frozen=True, tag="speaker-background/1"):
    speakers: int
    generators: tuple[str, ...]
    """The synthetic speech that the check has seen."""


@dataclass(frozen=True)
class Population:
    """The background speakers in one condition. `factors` and `voices` are in standardised units."""

    mean: Array
    scale: Array
    factors: Array
    """For each encoder's columns, the leading part of the within-speaker covariance: `factors.T @ factors`."""
    voices: Array
    """Each speaker's mean."""
    probe: Array
    """Weights and, last, a bias: the log-odds that a vector is synthetic."""

    def standardised(self, vectors: Array) -> Array:
        return (vectors - self.mean) / self.scale

    def synthetic(self, vectors: Array) -> Array:
        return np.asarray(self.standardised(vectors) @ self.probe[:-1] + self.probe[-1])


@dataclass(frozen=True)
class Background:
    mel: Array
    populations: Mapping[Condition, Population]
    sha256: str = ""

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"mel": self.mel} | {
            f"{condition}/{name}": array.astype(np.float16 if name == "factors" else np.float32)
            for condition, population in self.populations.items()
            for name, array in vars(population).items()
        }


@cache
def shipped() -> Background:
    stored = model_file.decode((files(__package__) / FILE).read_bytes(), About, FILE)
    populations = {
        condition: Population(
            *(stored.arrays[f"{condition}/{n}"].astype(np.float32) for n in Population.__annotations__)
        )
        for condition in CONDITIONS
    }
    return Background(stored.arrays["mel"], populations, stored.sha256)
