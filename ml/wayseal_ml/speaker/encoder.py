"""From speech to vectors, with the first layers of Whisper's encoder and with a speaker encoder, side by side.

Whisper's later layers discard the speaker and keep the words. So only the two convolutions and the first transformer
block run, on pieces of about a second and not on Whisper's usual thirty. That is little enough for NumPy.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
import safetensors
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wayseal.files import StrPath
from wayseal_ml.speaker import ge2e
from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.speech import Speech
from wayseal_protocol.errors import Refused, Unavailable

REPOSITORY = "openai/whisper-tiny"
WEIGHTS_SHA256 = "67b826b712c9ffdb326f600fa1c88bd606bd6f27c7cc33eeb9bf1877c9204912"
"""Of the tensors that are used, in the order of their names. The shipped background fits no others."""
SIZE = 768 + ge2e.SIZE
WHISPER, GE2E = slice(-ge2e.SIZE), slice(-ge2e.SIZE, None)
"""Each encoder's part of a vector."""

_FILE = "model.safetensors"
_PREFIX = "model.encoder."
_USED = ("conv", "embed_positions.", "layers.0.")
_HEADS = 6
_FLOOR = 2e-8
_NOISE_FLOOR = np.geomspace(1e-5, 1e-6, 80, dtype=np.float32)
_PIECE_FRAMES, _MIN_PIECE_FRAMES = 90, 8


@dataclass(frozen=True)
class Pieces:
    vectors: Array
    frames: Array
    """How much speech each holds."""

    def mean(self) -> Array:
        return np.asarray(self.frames @ self.vectors / self.frames.sum())

    @staticmethod
    def joined(parts: Iterable["Pieces"]) -> "Pieces":
        vectors, frames = zip(*((part.vectors, part.frames) for part in parts), strict=True)
        return Pieces(np.vstack(vectors), np.hstack(frames))


def _from_hub() -> str:
    """The cache is tried first, since a vehicle is often offline."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, _FILE), str):
        return cached
    try:
        return str(hf_hub_download(REPOSITORY, _FILE))
    except OSError:
        hint = f"go online once, or put its {_FILE} in a folder and name that in WAYSEAL_SPEECH_ENCODER"
        raise Unavailable("no-weights", f"cannot download {REPOSITORY}: {hint}") from None


def _load(folder: StrPath | None) -> dict[str, Array]:
    folder = folder or os.environ.get("WAYSEAL_SPEECH_ENCODER")
    path = Path(folder, _FILE) if folder else _from_hub()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = sorted(name for name in file.offset_keys() if name.startswith(tuple(_PREFIX + u for u in _USED)))
            weights = {name.removeprefix(_PREFIX): file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, OSError, TypeError):
        raise Refused("bad-encoder", f"{path} is missing, or is not the {_FILE} of {REPOSITORY}") from None
    if sha256(b"".join(weights.values())).hexdigest() != WEIGHTS_SHA256:
        raise Refused("bad-encoder", f"{path} does not hold the weights of {REPOSITORY}")
    return weights


def _gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x))))


def _standardised(x: Array) -> Array:
    return np.asarray((x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5))


def _spans(speech: Speech) -> list[NDArray[np.int_]]:
    """The frame numbers of each piece that has speech enough."""
    spans = np.array_split(np.arange(len(speech.power)), max(1, round(len(speech.power) / _PIECE_FRAMES)))
    least = min(_MIN_PIECE_FRAMES, max(speech.weights[span].sum() for span in spans))
    return [span for span in spans if speech.weights[span].sum() >= least]


class Encoder:
    def __init__(self, mel: Array, folder: StrPath | None = None) -> None:
        self._mel, self._weights, self._ge2e = mel, _load(folder), ge2e.shipped()

    def _linear(self, name: str, x: Array) -> Array:
        weight = self._weights[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + self._weights.get(f"{name}.bias", 0)

    def _convolve(self, name: str, x: Array, stride: int) -> Array:
        windows = sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        return _gelu(self._linear(name, windows.reshape(len(windows), -1)))

    def _norm(self, name: str, x: Array) -> Array:
        return _standardised(x) * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def _attend(self, x: Array) -> Array:
        query, key, value = (
            self._linear(f"layers.0.self_attn.{each}_proj", x).reshape(len(x), _HEADS, -1).swapaxes(0, 1)
            for each in "qkv"
        )
        logits = query @ key.mT / query.shape[-1] ** 0.5
        shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
        mixed = shares @ value / shares.sum(axis=-1, keepdims=True)
        return self._linear("layers.0.self_attn.out_proj", mixed.swapaxes(0, 1).reshape(len(x), -1))

    def _states(self, log_mel: Array) -> Array:
        """For every second frame: the convolutions' output, and the block's without the frame's position."""
        convolved = self._convolve("conv2", self._convolve("conv1", log_mel, 1), 2)
        positions = self._weights["embed_positions.weight"][: len(convolved)]
        state = convolved + positions
        state += self._attend(self._norm("layers.0.self_attn_layer_norm", state))
        hidden = _gelu(self._linear("layers.0.fc1", self._norm("layers.0.final_layer_norm", state)))
        return np.hstack([convolved, _standardised(state + self._linear("layers.0.fc2", hidden) - positions)])

    def _whisper(self, speech: Speech, span: NDArray[np.int_]) -> Array:
        """A floor hides what lossy codecs do to the faintest parts, and a higher one what is left of any noise."""
        mel = speech.power[span] @ self._mel.T
        if speech.in_noise:
            mel = (mel - 2.5 * self._mel @ speech.noise).clip(0) + _NOISE_FLOOR
        log_mel = np.asarray((np.log10(mel + _FLOOR) + 5.7) / 4, np.float32)
        return np.asarray(np.average(self._states(log_mel), axis=0, weights=speech.weights[span][::2] + 1e-6))

    def pieces(self, speeches: Sequence[Speech]) -> list[Pieces]:
        spans = [*map(_spans, speeches)]
        parts = [(speech, span) for speech, each in zip(speeches, spans, strict=True) for span in each]
        spectra = [(speech.power[span] - speech.in_noise * speech.noise).clip(0) for speech, span in parts]
        vectors = np.hstack([[self._whisper(*part) for part in parts], self._ge2e.vectors(spectra)], dtype=np.float32)
        frames = np.array([speech.weights[span].sum() for speech, span in parts], np.float32)
        ends = np.cumsum([len(each) for each in spans])[:-1]
        return [*map(Pieces, np.split(vectors, ends), np.split(frames, ends))]
