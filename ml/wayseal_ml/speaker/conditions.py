"""Simulated noise, rooms, microphones and other people's vocal tracts."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from wayseal_ml.speaker.audio import RATE, Array


def _padded(samples: Array, extra: int = 0) -> Array:
    """To a length whose transform is quick."""
    return np.pad(samples, (0, fft.next_fast_len(len(samples) + extra + 1, real=True) - len(samples)))


def resampled(samples: Array, ratio: float) -> Array:
    """To about `ratio` times as many samples: exactly so, if the padded length times `ratio` is whole."""
    length = 400 * fft.next_fast_len(len(samples) // 400 + 1, real=True)
    longer = fft.irfft(fft.rfft(samples, length), round(length * ratio))
    return np.asarray(longer[: round(len(samples) * ratio)] * ratio, np.float32)


def narrowed(samples: Array) -> Array:
    """As if it had been recorded at 8 kHz."""
    spectrum = fft.rfft(padded := _padded(samples))
    spectrum *= np.interp(np.linspace(0, RATE / 2, len(spectrum)), [3650, 4000], [1, 0])
    return np.asarray(fft.irfft(spectrum, len(padded))[: len(samples)], np.float32)


def with_noise(samples: Array, snr_db: float, slope: float, random: Generator) -> Array:
    """The noise is white for a `slope` of 0, pink for 1 and brown for 2. The ratio is of the whole clip's power."""
    length = len(_padded(samples))
    spectrum = fft.rfft(random.standard_normal(length, np.float32))
    spectrum /= np.linspace(0, RATE / 2, len(spectrum)).clip(50) ** (slope / 2)
    noise = fft.irfft(spectrum, length)[: len(samples)]
    return np.asarray(samples + noise * (samples.std() / noise.std() / 10 ** (snr_db / 20)), np.float32)


def in_some_noise(samples: Array, random: Generator) -> Array:
    return with_noise(samples, random.uniform(5, 25), random.uniform(0, 1.5), random)


def in_some_room(samples: Array, random: Generator) -> Array:
    """Reverberation of 0.05 to 0.4 s, 3 to 15 dB below the direct sound, and a microphone that is uneven by 3 dB."""
    seconds = np.arange(RATE // 4) / RATE
    response = random.standard_normal(len(seconds)) * 10 ** (-3 * seconds / random.uniform(0.05, 0.4))
    response *= 10 ** (-random.uniform(3, 15) / 20) / np.linalg.norm(response)
    response[0] = 1
    padded = _padded(samples, len(response))
    spectrum = fft.rfft(padded) * fft.rfft(response, len(padded))
    gains_db = np.interp(np.linspace(0, 1, len(spectrum)) ** 0.5, np.linspace(0, 1, 7), random.normal(0, 3, 7))
    return np.asarray(fft.irfft(spectrum * 10 ** (gains_db / 20), len(padded))[: len(samples)], np.float32)


def replayed(samples: Array, random: Generator) -> Array:
    """Through a small loudspeaker that clips, into a room with noise 20 dB down, starting at another moment."""
    spectrum = fft.rfft(padded := _padded(samples))
    spectrum *= np.interp(np.linspace(0, RATE / 2, len(spectrum)), [100, 300, 6000, 8000], [0, 1, 1, 0.1])
    played = fft.irfft(spectrum, len(padded))
    played = np.pad(np.tanh(1.5 * played / np.abs(played).max()) / 2, (int(random.integers(RATE // 4)), 0))
    return with_noise(in_some_room(played, random), 20, 1, random)
