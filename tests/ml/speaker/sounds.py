"""Synthetic sounds, and files as recorders save them."""

import av
import numpy as np
from scipy.signal import lfilter

from wayseal_ml.speaker.audio import RATE


def vowel(pitch_hz, seed, seconds=0.5):
    """Pulses through three resonances, with quiet on each side."""
    random = np.random.default_rng(seed)
    phase = np.cumsum(np.linspace(*random.uniform(0.9, 1.1, 2), int(seconds * RATE)) * pitch_hz / RATE)
    sound = np.diff(np.floor(phase), prepend=0)
    for hz in np.array([500, 1400, 2500]) * (pitch_hz / 120) ** 0.3 * random.uniform(0.95, 1.05, 3):
        sound = lfilter([1], [1, -2 * 0.97 * np.cos(2 * np.pi * hz / RATE), 0.97**2], sound)
    sound = np.pad(sound * np.hanning(len(sound)) / np.abs(sound).max() / 2, RATE // 4)
    return (sound + random.normal(0, 1e-4, len(sound))).astype(np.float32)


def save(path, samples, codec="pcm_s16le", rate=RATE, gains=(1,)):
    layout = "mono" if len(gains) == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(np.outer(gains, samples).astype(np.float32), "fltp", layout)
    frame.sample_rate = RATE
    with av.open(str(path), "w") as container:
        track = container.add_stream(codec, rate=rate, layout=layout)
        track.codec_context.bit_rate = 64_000 * len(gains)
        container.mux([*track.encode(frame), *track.encode(None)])
    return path
