"""Where in a clip the speech is, and whether there is any."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from wayseal_ml.speaker.audio import RATE, Array

WINDOW, HOP = 400, 160
FRAMES_A_SECOND = RATE // HOP
Unusable = Literal["too-short", "silence", "noise"]

_HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
_FIRST_BIN = 3
"""Below 120 Hz a cabin has rumble and little else."""
_MARGIN_FRAMES = 8
_MIN_CLIP_S, _MIN_SPEECH_S = 0.35, 0.1
_SILENCE_DBFS = -70
_MIN_SWING_DB = 8
_MIN_PERIODICITY, _MIN_VOICED_FRAMES = 0.4, 4


@dataclass(frozen=True)
class Speech:
    """A clip without the quiet at its ends."""

    samples: Array
    power: Array
    """A spectrum for each frame, scaled to the speech's own level so that the microphone's gain does not matter."""
    weights: Array
    """For each frame: 1 within 15 dB of that level, falling to 0 at 25 dB below."""
    noise: Array
    """The spectrum of the clip's quietest frames, on the same scale."""
    in_noise: bool

    @property
    def noise_db(self) -> float:
        """Averaged over the telephone band, in decibels, and so nearly the same at any sample rate."""
        return float(10 * np.log10(self.noise[_FIRST_BIN:85] + 1e-7).mean())

    @property
    def is_narrow(self) -> bool:
        """It has next to nothing above 4 kHz."""
        return bool(self.power[:, 115:170].mean() < self.power[:, 60:85].mean() / 10_000)


def _spectra(samples: Array) -> Array:
    frames = sliding_window_view(np.pad(samples - samples.mean(), WINDOW // 2), WINDOW)[::HOP]
    return np.asarray(np.abs(fft.rfft(frames * _HANN)) ** 2, np.float32)


def _noise(power: Array) -> Array:
    loudness = ndimage.uniform_filter1d(power[:, _FIRST_BIN:].sum(axis=1, dtype=np.float64), 5)
    # Digital silence, such as a codec's padding, says nothing of the noise.
    loudness[ndimage.minimum_filter1d(loudness, 9) < loudness.max() / 1e9] = np.inf
    return np.asarray(power[np.argsort(loudness)[: max(5, len(power) // 10)]].mean(axis=0))


def find(samples: Array, *, in_noise: bool = False) -> Speech:
    """`in_noise`, only what rises above the steady noise counts as speech."""
    noise = _noise(power := _spectra(samples))
    if in_noise:
        excess = ndimage.uniform_filter(power, (3, 3)) - 3 * ndimage.uniform_filter1d(noise, 3)
        energy = excess[:, _FIRST_BIN:].clip(0).sum(axis=1) + power.mean() / 1e4 + 1e-20
    else:
        energy = power[:, _FIRST_BIN:].sum(axis=1) + 1e-20
    # The peak is a tenth of a second's, so that neither a click nor a long silence moves it.
    peak = np.sort(energy)[-10:][0]
    level = np.median(energy[energy > peak / 10])
    weights = np.clip((10 * np.log10(energy / level) + 25) / 10, 0, 1)
    loud = np.flatnonzero(weights > 0.5)
    start, end = max(0, loud[0] - _MARGIN_FRAMES), loud[-1] + _MARGIN_FRAMES
    return Speech(
        samples[start * HOP : end * HOP], power[start:end] / level, weights[start:end], noise / level, in_noise
    )


def _swing_db(power: Array) -> float:
    """How far the most changeable band rises and falls. A fan, an engine or a tone stays level; syllables do not."""
    bands = np.add.reduceat(power, [_FIRST_BIN, 10, 18, 28, 40, 60, 90], axis=1)
    smooth = ndimage.uniform_filter1d(bands.astype(np.float64), 7, axis=0)
    floor = smooth.max() / 1000
    return float(10 * np.log10((smooth.max(axis=0) + floor) / (np.quantile(smooth, 0.1, axis=0) + floor)).max())


def _voiced_frames(samples: Array) -> int:
    """Frames that repeat 60 to 500 times a second, judged below 1.5 kHz with the spectrum's slope halved."""
    frames = sliding_window_view(np.pad(samples, 400), 800)[::HOP]
    spectra = np.abs(fft.rfft(frames * np.hanning(800).astype(np.float32), 1280))[:, :120] ** 2
    spectra[:, :6] = 0
    spectra /= np.sqrt(ndimage.uniform_filter1d(spectra, 25, axis=1).clip(1e-20))
    correlation = fft.irfft(spectra, 640)
    return int((correlation[:, 16:134].max(axis=1) > _MIN_PERIODICITY * correlation[:, 0]).sum())


def examine(samples: Array) -> Speech | Unusable:
    if len(samples) < _MIN_CLIP_S * RATE:
        return "too-short"
    if sliding_window_view(samples, WINDOW)[::HOP].std(axis=1).max() < 10 ** (_SILENCE_DBFS / 20):
        return "silence"
    if _swing_db(_spectra(samples)[2:-2]) < _MIN_SWING_DB:
        return "noise"
    speech = find(samples)
    if speech.weights.sum() < _MIN_SPEECH_S * FRAMES_A_SECOND:
        return "too-short"
    return speech if _voiced_frames(speech.samples) >= _MIN_VOICED_FRAMES else "noise"
