"""The encoder and the decoder, their files, and the coding of latents. Using a trained model takes only NumPy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from msgspec import Meta, Struct

from wayseal_ml import model_file
from wayseal_ml.bvib.dataset import MAX_FEATURES, Array, Dataset
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MAX_CLASSES

T = TypeVar("T", bound=Any)
Part = Literal["encoder", "decoder", "generator"]
"""Only an autoencoder has a generator, which rebuilds the input."""
Coding = Literal["int8", "float32"]
"""A byte for each mean, or four for each mean and each variance."""
Layout = dict[str, tuple[int, ...]]

MAX_LATENT = 512
STEPS_A_UNIT = 16
"""The prior is a unit Gaussian, so a signed byte covers eight of its standard deviations either way."""
_INPUT_LIMIT = 8.0
_CHUNK = 4096
_UNIT_FACTOR = 100
_VALUES_TO_JUDGE = 256

_Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=4096)], ...], Meta(max_length=8)]


class Code(Struct, frozen=True):
    """What a reader of latents must know."""

    latent: Annotated[int, Meta(ge=1, le=MAX_LATENT)]
    coding: Coding
    decoder: _Widths
    """The hidden layers."""
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)]

    @property
    def sample_bytes(self) -> int:
        return self.latent * (1 if self.coding == "int8" else 8)

    def layout(self) -> Layout:
        return _layers("decoder", (self.latent, *self.decoder, len(self.classes)))


class Design(model_file.About, frozen=True, tag="bvib-model/1"):
    inputs: Annotated[int, Meta(ge=1, le=MAX_FEATURES)]
    encoder: _Widths
    code: Code
    peak: float
    """The `typical_peak` of the training samples."""
    generator: Literal["vae", "cvae"] | None = None

    def layout(self, *parts: Part) -> Layout:
        """The shapes of the trained weights, of these parts or of all."""
        code = self.code
        layout = _layers("encoder", (self.inputs, *self.encoder, 2 * code.latent)) | code.layout()
        if self.generator:
            given = code.latent + (len(code.classes) if self.generator == "cvae" else 0)
            layout |= _layers("generator", (given, *code.decoder, self.inputs))
        return {name: shape for name, shape in layout.items() if not parts or name.startswith(parts)}


class _DecoderDesign(model_file.About, frozen=True, tag="bvib-decoder/1"):
    code: Code


def _layers(part: Part, widths: Sequence[int]) -> Layout:
    layout: Layout = {}
    for number, (inputs, outputs) in enumerate(pairwise(widths)):
        layout |= {f"{part}.{number}.weight": (inputs, outputs), f"{part}.{number}.bias": (outputs,)}
    return layout


def forward(weights: Mapping[str, T], part: Part, values: T) -> T:
    """Dense layers with ReLU between them, on NumPy's arrays or on torch's."""
    for number in range(sum(name.startswith(part) for name in weights) // 2):
        values = values.clip(min=0) if number else values
        values = values @ weights[f"{part}.{number}.weight"] + weights[f"{part}.{number}.bias"]
    return values


def gaussian(weights: Mapping[str, T], inputs: T, library: Any = np) -> tuple[T, T]:
    """The mean and the standard deviation of each sample's latent."""
    outputs = forward(weights, "encoder", inputs)
    latent = outputs.shape[1] // 2
    # A softplus, moved so that training begins with little noise, and kept from zero for the sake of its logarithm.
    spread = library.logaddexp(outputs[:, latent:] - 2, library.zeros_like(outputs[:, latent:])) + 1e-4
    return outputs[:, :latent], spread


def pack(arrays: Iterable[Array]) -> bytes:
    return b"".join(array.astype("<f4", copy=False).tobytes() for array in arrays)


def unpack(data: bytes, layout: Layout) -> dict[str, Array]:
    ends = np.cumsum([prod(shape) for shape in layout.values()])
    if len(data) != 4 * ends[-1]:
        raise Refused("malformed", f"{len(data):,} bytes of numbers came where {4 * ends[-1]:,} were expected")
    if not np.isfinite(values := np.frombuffer(data, "<f4")).all():
        raise Refused("diverged", "a number that is not finite came up; training has diverged")
    return {name: each.reshape(layout[name]) for name, each in zip(layout, np.split(values, ends[:-1]), strict=True)}


def _require(arrays: Mapping[str, Array], layout: Layout, name: str) -> None:
    is_sound = all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values())
    if not is_sound or {key: array.shape for key, array in arrays.items()} != layout:
        raise Refused("bad-model", f"{name} is damaged: its weights do not fit its description")


def typical_peak(features: Array) -> float:
    """The median of the first samples' largest magnitudes. It tells pixels up to 255 from pixels up to 1."""
    some = features[:_CHUNK].astype(np.float64)
    return float(np.median(np.abs(some.reshape(len(some), -1)).max(1)))


def _chunks(rows: Array) -> Iterator[Array]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))


@dataclass(frozen=True)
class Decoder:
    code: Code
    weights: Mapping[str, Array]

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Self:
        stored = model_file.decode(data, _DecoderDesign, name)
        _require(stored.arrays, stored.about.code.layout(), name)
        return cls(stored.about.code, stored.arrays)

    def to_bytes(self) -> bytes:
        return model_file.encode(_DecoderDesign(self.code), self.weights)

    def predict(self, latents: bytes) -> list[int]:
        """Each sample's place in `code.classes`."""
        code = self.code
        count, rest = divmod(len(latents), code.sample_bytes)
        if rest or not count:
            raise Refused("malformed", f"{len(latents):,} bytes are not latents of {code.sample_bytes:,} bytes each")
        if code.coding == "int8":
            means = np.frombuffer(latents, np.int8).reshape(count, -1) / np.float32(STEPS_A_UNIT)
        else:
            means = unpack(latents, {"latents": (count, 2, code.latent)})["latents"][:, 0]
        return [int(best) for chunk in _chunks(means) for best in forward(self.weights, "decoder", chunk).argmax(1)]


@dataclass(frozen=True)
class Model:
    design: Design
    weights: Mapping[str, Array]
    """The trained ones, and `input.centre` and `input.scale`."""

    @classmethod
    def untrained(cls, design: Design, data: Dataset, seed: int) -> Self:
        generator = np.random.default_rng(seed)
        weights = {
            name: generator.uniform(-1, 1, shape) / np.sqrt(shape[0]) if len(shape) == 2 else np.zeros(shape)
            for name, shape in design.layout().items()
        }
        some = data.limited(10_000).train.features.reshape(-1, design.inputs).astype(np.float64)
        axis = None if data.is_images else 0
        # A feature that is seldom set has a small deviation, and must not tower over the others when it is.
        scale = np.maximum(some.std(axis), np.ptp(some, axis) / 4).astype(np.float32)
        weights["input.centre"] = np.broadcast_to(some.mean(axis), design.inputs)
        weights["input.scale"] = np.broadcast_to(np.where(scale > 0, scale, 1), design.inputs)
        return cls(design, {name: array.astype(np.float32) for name, array in weights.items()})

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Self:
        stored = model_file.decode(data, Design, name)
        design = stored.about
        _require(
            stored.arrays, design.layout() | dict.fromkeys(("input.centre", "input.scale"), (design.inputs,)), name
        )
        return cls(design, stored.arrays)

    def to_bytes(self) -> bytes:
        return model_file.encode(self.design, self.weights)

    @property
    def decoder(self) -> Decoder:
        return Decoder(self.design.code, {name: self.weights[name] for name in self.design.code.layout()})

    def standardised(self, features: Array) -> Array:
        if (count := prod(features.shape[1:])) != self.design.inputs:
            raise Refused("bad-data", f"the model takes {self.design.inputs:,} features a sample, not {count:,}")
        values = features.reshape(len(features), count).astype(np.float32)
        values -= self.weights["input.centre"]
        values /= self.weights["input.scale"]
        return values.clip(-_INPUT_LIMIT, _INPUT_LIMIT, out=values)

    def require_fit(self, features: Array) -> None:
        """Refuses samples that are plainly in another unit than the training samples were."""
        self.standardised(features[:1])
        trained, peak = self.design.peak, typical_peak(features)
        if features.size >= _VALUES_TO_JUDGE and 0 < _UNIT_FACTOR * min(trained, peak) < max(trained, peak):
            scales = f"reach about {peak:.3g}, and the training samples reached {trained:.3g}"
            raise Refused("bad-data", f"these samples {scales}: give both in the same unit")

    def compress(self, features: Array) -> bytes:
        """`design.code.sample_bytes` for each row."""
        latents = []
        for chunk in _chunks(features):
            mean, spread = gaussian(self.weights, self.standardised(chunk))
            if not np.isfinite(mean).all():
                raise Refused("bad-data", "a sample has a feature that is not a number")
            if self.design.code.coding == "int8":
                latents.append((mean * STEPS_A_UNIT).round().clip(-127, 127).astype(np.int8).tobytes())
            else:
                latents.append(pack([np.hstack((mean, spread**2))]))
        return b"".join(latents)

    def averaged(self, copies: Sequence[bytes]) -> Self:
        """The mean of packed copies of the weights. Sums run in one order, so any machine gets the same bits."""
        total = np.zeros(len(copies[0]) // 4)
        for copy in copies:
            total += np.frombuffer(copy, "<f4")
        return type(self)(self.design, {**self.weights, **unpack(pack([total / len(copies)]), self.design.layout())})
