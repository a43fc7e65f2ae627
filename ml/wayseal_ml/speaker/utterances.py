"""Cutting a live stream of sound into commands."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wayseal_ml.speaker.audio import RATE, Array

_STEP = RATE // 50
_FLOOR_STEPS, _LEAD_STEPS, _PAUSE_STEPS, _MIN_LOUD_STEPS, _MAX_STEPS = 150, 15, 25, 4, 750
_RISE = 10 ** (9 / 10)
_QUIETEST = 1e-7


class Utterance(NamedTuple):
    start_s: float
    """From the start of the stream."""
    samples: Array


def _steps(blocks: Iterable[Array]) -> Iterator[Array]:
    rest = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        whole = len(rest) // _STEP * _STEP
        yield from rest[:whole].reshape(-1, _STEP)
        rest = rest[whole:]


def utterances(blocks: Iterable[Array]) -> Iterator[Utterance]:
    """One starts 9 dB above the last three seconds' noise, and ends after half a second's pause or 15 seconds."""
    levels, held = deque[float](maxlen=_FLOOR_STEPS), list[Array]()
    loud = quiet = count = 0
    for count, step in enumerate(_steps(blocks), 1):
        # Differences leave out the engine's rumble.
        levels.append(level := max(float(np.square(step[2:] - step[:-2]).mean()), _QUIETEST))
        held.append(step)
        if level > _RISE * sorted(levels)[len(levels) // 10]:
            loud, quiet = loud + 1, 0
        elif loud:
            quiet += 1
        else:
            del held[:-_LEAD_STEPS]
        if quiet == _PAUSE_STEPS or len(held) == _MAX_STEPS:
            if loud >= _MIN_LOUD_STEPS:
                yield Utterance((count - len(held)) * _STEP / RATE, np.concatenate(held))
            held, loud, quiet = [], 0, 0
    if loud >= _MIN_LOUD_STEPS:
        yield Utterance((count - len(held)) * _STEP / RATE, np.concatenate(held))
