"""A run's settings, and what follows from them: the model's design, the plan, and each vehicle's batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from wayseal_ml.bvib.dataset import Dataset, Samples
from wayseal_ml.bvib.model import MAX_LATENT, Code, Coding, Design, Model, typical_peak
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MAX_BATCH_SAMPLES, MAX_EPOCHS, MAX_ROUND_BATCHES, Plan
from wayseal_protocol.wire import decode_json

Method = Literal["bvib", "fedavg", "vib", "vae", "cvae"]
ALONE: tuple[Method, ...] = ("vib", "vae", "cvae")
"""One vehicle holds all the data, trains with no server, and reports for itself."""

_LEAST_ROUNDS = 10
_LEAST_EPOCH_BATCHES = 25
_WARM_UP_STEPS = 5


class Preset(NamedTuple):
    encoder: tuple[int, ...]
    latent: int
    coding: Coding
    decoder: tuple[int, ...]
    epochs: int
    batch: int
    learning_rate: float
    shift: int


PRESETS = {
    "compact": Preset((384, 128), 16, "int8", (128,), epochs=20, batch=100, learning_rate=3e-3, shift=1),
    "paper": Preset((1024,), 512, "float32", (784,), epochs=300, batch=300, learning_rate=1e-3, shift=0),
}


class Recipe(Struct, frozen=True, tag_field="format", tag="bvib-recipe/1", forbid_unknown_fields=True):
    method: Method
    seed: Annotated[int, Meta(ge=0)]
    batch: Annotated[int, Meta(ge=1, le=MAX_BATCH_SAMPLES)]
    learning_rate: Annotated[float, Meta(gt=0)]
    beta: Annotated[float, Meta(ge=0)]
    shift: Annotated[int, Meta(ge=0, le=8)]
    """Images are moved by up to so many pixels, anew for each batch."""
    delivered: Annotated[float, Meta(gt=0, le=1)]
    """The share of a turn's batches that is used."""
    label_entropy: float
    """H(Y) in nats: the term of the lower bound on I(Z, Y) that no model changes."""


@dataclass(frozen=True)
class Settings:
    preset: str = "compact"
    epochs: int | None = None
    latent: int | None = None
    beta: float = 1e-3
    seed: int = 0
    method: Method = "bvib"
    delivered: float = 1.0

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise Refused("bad-setting", f"there is no preset {self.preset}; there are {' and '.join(PRESETS)}")
        for name, value, least, most in (
            ("number of epochs", self.epochs, 1, MAX_EPOCHS),
            ("size of the latent", self.latent, 1, MAX_LATENT),
            ("weight beta", self.beta, 0, 1000),
            ("seed", self.seed, 0, 2**32),
            ("share of batches delivered", self.delivered, 1e-9, 1),
        ):
            if value is not None and not least <= value <= most:
                raise Refused("bad-setting", f"the {name} is from {least:,} to {most:,}, not {value}")

    def prepare(self, data: Dataset, servers: Sequence[str], vehicles: Sequence[str]) -> tuple[Plan, Model]:
        """The plan, and the untrained model that it names."""
        if len(data.train) < len(vehicles) or not len(data.test):
            counts = f"{len(data.train)} training and {len(data.test)} test samples"
            raise Refused("bad-data", f"{counts} are too few for {len(vehicles)} vehicles")
        preset = PRESETS[self.preset]
        code = Code(self.latent or preset.latent, preset.coding, preset.decoder, data.classes)
        generator = self.method if self.method == "vae" or self.method == "cvae" else None
        some = data.limited(1000).train.features
        design = Design(some[0].size, preset.encoder, code, typical_peak(some), generator)
        model = Model.untrained(design, data, self.seed)
        model.require_fit(data.test.features)

        epochs, share = self.epochs or preset.epochs, math.ceil(len(data.train) / len(vehicles))
        batch = min(preset.batch, max(4, share // _LEAST_EPOCH_BATCHES))
        # Copies that train for long apart average badly, so a short run averages more than once an epoch.
        often = min(math.ceil(_LEAST_ROUNDS / epochs), max(1, share // (batch * _WARM_UP_STEPS * 2)))
        epoch_rounds = max(often, math.ceil(share / (batch * (MAX_ROUND_BATCHES // len(vehicles)))))

        counts_by_class = np.unique(data.train.labels, return_counts=True)[1] / len(data.train)
        entropy = round(float(-(counts_by_class * np.log(counts_by_class)).sum()), 6)
        shift = preset.shift if data.is_images else 0
        recipe = Recipe(self.method, self.seed, batch, preset.learning_rate, self.beta, shift, self.delivered, entropy)
        digest = sha256(model.to_bytes()).digest()
        return Plan(
            1, tuple(servers), tuple(vehicles), epochs, epoch_rounds, digest, msgspec.json.encode(recipe)
        ), model


class Schedule:
    """One vehicle's turn in one round. It depends on the plan alone, so a turn can be taken again anywhere."""

    def __init__(self, plan: Plan, vehicle: str, round: int) -> None:
        self.recipe = recipe_of(plan)
        self._plan, self._vehicle, self._round = plan, plan.vehicles.index(vehicle), round

    def random(self, purpose: str, number: int | None = None) -> np.random.Generator:
        number = self._round if number is None else number
        return np.random.default_rng([self.recipe.seed, self._vehicle, number, *purpose.encode()])

    def picks(self, samples: int) -> list[np.ndarray]:
        """Which samples make each batch. An epoch's turns use each sample once."""
        epoch, part = divmod(self._round, self._plan.epoch_rounds)
        turn = np.array_split(self.random("order", epoch).permutation(samples), self._plan.epoch_rounds)[part]
        picks = np.array_split(turn, math.ceil(len(turn) / self.recipe.batch))
        return picks[: math.ceil(len(picks) * self.recipe.delivered)]

    def batches(self, samples: Samples) -> Iterator[Samples]:
        shift, offsets = self.recipe.shift, self.random("shift")
        for pick in self.picks(len(samples)):
            images = samples.features[pick]
            if shift:
                padded = np.pad(images, ((0, 0), (shift, shift), (shift, shift)), "edge")
                windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], (1, 2))
                images = windows[np.arange(len(pick)), *offsets.integers(2 * shift + 1, size=(2, len(pick)))]
            yield Samples(images, samples.labels[pick])

    def learning_rate(self, step: int, steps: int) -> float:
        """Half a cosine over the run. Adam begins each turn afresh, so each turn warms up."""
        progress = (self._round + step / steps) / self._plan.rounds
        warmth = min(1, (step + 1) / min(steps, _WARM_UP_STEPS))
        return self.recipe.learning_rate * warmth * (1 + math.cos(math.pi * progress)) / 2


def recipe_of(plan: Plan) -> Recipe:
    return decode_json(plan.recipe, Recipe, "recipe")
