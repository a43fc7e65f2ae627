"""Synthetic voices, a buzz through moving formants, put to the speaker model. They say no words."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wayseal import Recorder
from wayseal_lab.demo.route import Route
from wayseal_ml.speaker import Session, Speakers
from wayseal_ml.speaker.audio import RATE

_VOWELS_HZ = np.array([(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480), (570, 840, 2410)])
_HIGHER_FORMANTS_HZ = (3500, 4500)
_WIDTH_HZ = 70
_SYLLABLES, _SYLLABLE_S = 6, 0.24
_ENROLLED_CLIPS = 6


class _Voice(NamedTuple):
    pitch_hz: float
    formants: float
    """A shorter throat raises them all by one factor."""


_DRIVER, _MATE, _STRANGER = _Voice(110, 1.0), _Voice(205, 1.17), _Voice(320, 1.4)


def _utter(voice: _Voice, random: np.random.Generator) -> NDArray[np.float32]:
    syllables = np.arange(round(_SYLLABLES * _SYLLABLE_S * RATE)) / (_SYLLABLE_S * RATE)

    def gliding(targets: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.interp(syllables, np.arange(_SYLLABLES) + 0.5, targets))

    pitch_hz = voice.pitch_hz * gliding(random.uniform(0.9, 1.12, _SYLLABLES))
    harmonics = np.arange(1, RATE / 2.3 / voice.pitch_hz)[:, None]
    formants_hz: list[NDArray[np.float64] | int] = [
        *map(gliding, random.choice(_VOWELS_HZ, _SYLLABLES).T),
        *_HIGHER_FORMANTS_HZ,
    ]
    gains = sum(1 / np.hypot(1, (harmonics * pitch_hz - voice.formants * each) / _WIDTH_HZ) for each in formants_hz)
    buzz = (gains / np.sqrt(harmonics) * np.sin(2 * np.pi * harmonics * np.cumsum(pitch_hz) / RATE)).sum(axis=0)
    sound = np.pad(0.4 * buzz / abs(buzz).max() * abs(np.sin(np.pi * syllables)), RATE // 4)
    return np.asarray(sound + random.normal(0, 3e-4, len(sound)), np.float32)


def record(recorder: Recorder, route: Route, folder: Path) -> None:
    random, users = np.random.default_rng(0), {"synthetic driver": _DRIVER, "synthetic mate": _MATE}
    speakers = Speakers.enroll({name: [_utter(users[name], random) for _ in range(_ENROLLED_CLIPS)] for name in users})
    session, first = Session(speakers, recorder, keep_audio=True), _utter(_DRIVER, random)
    for second, sound, what in (
        (-172, first, "the driver"),
        (-96, _utter(_MATE, random), "the mate"),
        (-58, _utter(_STRANGER, random), "a stranger"),
        (-44, first, "the driver's first, played again"),
    ):
        session.hear(sound, command=f"synthetic sound of {what}", at=route.time(second))
