"""Telling a recording of an earlier command from the same words said again.

Nobody says a word twice with the same waveform, but a loudspeaker and a room leave much of a waveform's phase as it
was. A trace is the sign of the speech between 250 and 2,000 Hz with its spectrum made flat. A replay correlates with
the original's trace at one lag, far above chance.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from wayseal.files import StrPath
from wayseal.recorder.folder import try_lock
from wayseal_ml import model_file
from wayseal_ml.speaker.audio import RATE
from wayseal_ml.speaker.speech import HOP, Speech
from wayseal_protocol.errors import Refused

REMEMBERED = 200
"""Commands for each user."""
_TRACE_RATE, _LOWEST_HZ = 4000, 250
_MAX_TRACE = 2 * _TRACE_RATE
_MATCH = 8
"""Standard deviations of the correlation between unrelated traces."""

Trace = NDArray[np.int8]


class About(model_file.About, frozen=True, tag="voice-history/1"):
    speakers: tuple[str, ...]
    """Whose each trace is, oldest first."""


def trace(speech: Speech) -> Trace:
    """Zero in the pauses."""
    step = RATE // _TRACE_RATE
    length = fft.next_fast_len(len(speech.samples) // step + 1, real=True)
    spectrum = fft.rfft(speech.samples, length * step)[: length // 2 + 1]
    spectrum[: length * _LOWEST_HZ // _TRACE_RATE] = 0
    signs = np.sign(fft.irfft(spectrum / (np.abs(spectrum) + 1e-20), length))
    spoken = np.repeat(speech.weights > 0.5, HOP // step)[:length]
    return np.asarray(signs[: len(spoken)] * spoken, np.int8)


class History:
    """The latest admitted commands. With a `path` they are kept there, and outlast the process."""

    def __init__(self, path: StrPath | None = None) -> None:
        self._path = path
        self._traces = defaultdict[str, deque[Trace]](lambda: deque(maxlen=REMEMBERED))
        if path is not None and Path(path).exists():
            stored = model_file.load(path, About)
            for number, speaker in enumerate(stored.about.speakers):
                if (found := stored.arrays.get(str(number))) is None or found.ndim != 1:
                    raise Refused("bad-model", f"{path} is damaged")
                self._traces[speaker].append(found)

    @classmethod
    @contextmanager
    def beside(cls, model: StrPath) -> Iterator[Self]:
        """A model's own history, for one holder at a time: a second would miss the first's commands, and erase them."""
        path = f"{Path(model).resolve(strict=True)}.history"
        with Path(f"{path}.lock").open("ab") as lock:
            if not try_lock(lock):
                raise Refused("busy", f"{model} is in use by another `listen`, `add` or `remove`; stop that first")
            yield cls(path)

    def has(self, speaker: str, heard: Trace) -> bool:
        earlier = self._traces[speaker]
        length = fft.next_fast_len(len(heard) + max(map(len, earlier), default=0), real=True)
        spectrum = fft.rfft(heard.astype(np.float32), length).conj()
        for each in earlier:
            peak = np.abs(fft.irfft(fft.rfft(each.astype(np.float32), length) * spectrum, length)).max()
            if peak > _MATCH * min(np.count_nonzero(each), np.count_nonzero(heard)) ** 0.5:
                return True
        return False

    def remember(self, speaker: str, heard: Trace) -> None:
        self._traces[speaker].append(heard[:_MAX_TRACE])

    def keep_only(self, speakers: Iterable[str]) -> None:
        for speaker in self._traces.keys() - speakers:
            del self._traces[speaker]

    def save(self) -> None:
        if self._path is not None:
            pairs = [(speaker, each) for speaker, traces in self._traces.items() for each in traces]
            about = About(tuple(speaker for speaker, _ in pairs))
            model_file.save(self._path, about, {str(number): each for number, (_, each) in enumerate(pairs)})
