"""Resemblyzer's speaker encoder, in NumPy: three LSTM layers that were trained to tell thousands of voices apart."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from wayseal_ml import model_file
from wayseal_ml.speaker.audio import Array

FILE = "ge2e.safetensors"
SIZE = 256

_LAYERS, _BATCH = 3, 64
_LEVEL = 100
"""Puts speech at about -25 dBFS, like the speech that it was trained on."""


class About(model_file.About, frozen=True, tag="speaker-ge2e/1"):
    credit: str


class Network:
    def __init__(self, stored: model_file.Stored[About]) -> None:
        self.sha256 = stored.sha256
        self._weights = {name: np.ascontiguousarray(array.T, np.float32) for name, array in stored.arrays.items()}

    def _layer(self, number: int, steps: Array) -> Array:
        """`steps` is indexed by time, then by piece."""
        inward, onward, *biases = (
            self._weights[f"lstm.{name}_l{number}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        drive = steps.reshape(-1, len(inward)) @ inward
        drive += sum(biases)
        states = np.empty((*steps.shape[:2], SIZE), np.float32)
        state = cell = np.zeros_like(states[0])
        for time, gates in enumerate(drive.reshape(*steps.shape[:2], -1)):
            gates += state @ onward
            # The logistic function, by way of tanh, which is quicker and cannot overflow.
            opened = np.tanh(gates / 2) / 2 + 0.5
            cell = opened[:, SIZE : 2 * SIZE] * cell + opened[:, :SIZE] * np.tanh(gates[:, 2 * SIZE : -SIZE])
            state = states[time] = opened[:, -SIZE:] * np.tanh(cell)
        return states

    def _batch(self, spectra: Sequence[Array]) -> Array:
        lengths = np.array([len(each) for each in spectra])
        mels = [_LEVEL * each @ self._weights["mel"] for each in spectra]
        steps = np.stack([np.pad(mel, ((0, lengths.max() - len(mel)), (0, 0))) for mel in mels], 1, dtype=np.float32)
        for number in range(_LAYERS):
            steps = self._layer(number, steps)
        last = steps[lengths - 1, np.arange(len(spectra))]
        vectors = (last @ self._weights["linear.weight"] + self._weights["linear.bias"]).clip(0)
        return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))

    def vectors(self, spectra: Sequence[Array]) -> Array:
        """A unit vector for each run of power spectra. Many together take far less time than each alone."""
        return np.vstack([self._batch(spectra[start : start + _BATCH]) for start in range(0, len(spectra), _BATCH)])


@cache
def shipped() -> Network:
    return Network(model_file.decode((files(__package__) / FILE).read_bytes(), About, FILE))
