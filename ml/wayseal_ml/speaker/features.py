"""The paper's features, frame by frame, and its five fusions of them."""

from functools import cache

import librosa
import numpy as np
from scipy import fft, signal

from wayseal_ml.speaker.audio import RATE, Array

_WINDOW, _HOP, _FFT = RATE * 30 // 1000, RATE * 5 // 1000, 512
_COEFFICIENTS, _BANDS = 13, 32
_VOICED_ENERGY, _VOICED_CROSSINGS = 0.005, 0.2
_SILENCE = 1e-3

_GTCC, _MFCC = [*range(_COEFFICIENTS)], [*range(_COEFFICIENTS, 2 * _COEFFICIENTS)]
PITCH, ENERGY, CROSSINGS = _PROSODY = [*range(2 * _COEFFICIENTS, 2 * _COEFFICIENTS + 3)]
FUSIONS = {
    "GTCC": _GTCC,
    "MFCC": _MFCC,
    "GTCC+pitch+STE+ZCR": _GTCC + _PROSODY,
    "MFCC+pitch+STE+ZCR": _MFCC + _PROSODY,
    "MFCC+GTCC+pitch+STE+ZCR": _MFCC + _GTCC + _PROSODY,
}
"""The columns of `frames` that each takes."""


@cache
def _filter_banks() -> list[Array]:
    """Fourth-order gammatone filters, evenly spaced in equivalent rectangular bandwidths, and mel filters."""
    centres_hz = np.geomspace(50 + 228.8, 7500 + 228.8, _BANDS) - 228.8
    responses = [signal.gammatone(centre, "fir", numtaps=_FFT, fs=RATE)[0] for centre in centres_hz]
    return [np.abs(fft.rfft(responses)) ** 2, librosa.filters.mel(sr=RATE, n_fft=_FFT, n_mels=_BANDS)]


def frames(samples: Array) -> Array:
    """A row for each frame that is not silent. Its pitch is 0 unless its energy and crossings say that it is voiced."""
    samples = librosa.util.normalize(samples)
    power = np.abs(librosa.stft(samples, n_fft=_FFT, hop_length=_HOP, win_length=_WINDOW, window="hamming")) ** 2
    cepstra = [librosa.feature.mfcc(S=librosa.power_to_db(b @ power), n_mfcc=_COEFFICIENTS) for b in _filter_banks()]
    energy = librosa.feature.rms(y=samples, frame_length=_WINDOW, hop_length=_HOP)[0] ** 2
    crossings = librosa.feature.zero_crossing_rate(samples, frame_length=_WINDOW, hop_length=_HOP)[0]
    pitch = librosa.yin(samples, fmin=60, fmax=500, sr=RATE, frame_length=640, hop_length=_HOP)
    voiced = (energy > _VOICED_ENERGY) & (crossings < _VOICED_CROSSINGS)
    rows = np.vstack([*cepstra, pitch * voiced, energy, crossings]).T
    return np.asarray(rows[energy > _SILENCE * energy.max()], np.float32)
