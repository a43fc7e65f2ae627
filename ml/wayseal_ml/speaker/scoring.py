"""How like each user a vector is, in one condition.

Vectors are whitened by what varies within a speaker, half as the background speakers vary and half as these users do.
Each encoder's score is the mean of two cosines: to the user's mean, and to the nearest of the user's clips.
The clips count both as recorded and in a simulated room.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.background import Population
from wayseal_ml.speaker.encoder import GE2E, WHISPER, Pieces
from wayseal_ml.speaker.voiceprint import STAND_INS, Take, pooled, within_speaker

_SHRINKAGES = ((WHISPER, 0.08), (GE2E, 5))
"""The speaker encoder has already learnt to ignore the words, and needs little whitening."""
_FRAMES, _GE2E_SHARES = (50, 200), (0.2, 0.5)
"""It was trained on 1.6 s at a time, and counts for less in a single word."""
_MOST_CENTRING = 0.7
"""With all of it, a lone user would be their own centre and have no direction."""


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


class _EncoderScorer:
    def __init__(
        self, users: Sequence[Sequence[Take]], population: Population, columns: slice, shrinkage: float
    ) -> None:
        self._population, self._columns = population, columns
        factors, scale = population.factors[:, columns], population.scale[columns]
        within = factors.T @ factors + within_speaker(users, columns) / np.outer(scale, scale)
        within[np.diag_indices(len(within))] += shrinkage * within.diagonal().mean()
        self._whitening: Array = linalg.lapack.strtri(linalg.cholesky(within))[0]
        self._centre = self._cabin(users)
        heard = [[take[voice] for take in takes for voice in ("own", "room")] for takes in users]
        self._means = self._directions(np.array([Pieces.joined(clips).mean() for clips in heard]))
        self._clips = [self._directions(np.array([clip.mean() for clip in clips])) for clips in heard]

    def _whitened(self, standardised: Array) -> Array:
        return standardised[..., self._columns] @ self._whitening

    def _cabin(self, users: Sequence[Sequence[Take]]) -> Array:
        """What these users share, such as a language and a microphone, tells nobody apart and is taken away.

        It is their offset from the background, less what so few speakers would show by chance.
        """
        means = [pooled(takes, voice).mean() for takes in users for voice in ("own", *STAND_INS)]
        offset = self._whitened(self._population.standardised(np.mean(means, axis=0)))
        others = self._whitened(self._population.voices)
        chance = others.var(axis=0, ddof=1).sum() * (1 / len(users) + 1 / len(others))
        return np.asarray(_MOST_CENTRING * max(0, 1 - chance / (offset @ offset)) * offset)

    def _directions(self, vectors: Array) -> Array:
        return _unit(self._whitened(self._population.standardised(vectors)) - self._centre)

    def scores(self, vectors: Array) -> Array:
        directions = self._directions(vectors)
        nearest = np.column_stack([(directions @ clips.T).max(axis=1) for clips in self._clips])
        return np.asarray((directions @ self._means.T + nearest) / 2)


class Scorer:
    def __init__(self, users: Sequence[Sequence[Take]], population: Population) -> None:
        self._parts = [_EncoderScorer(users, population, *each) for each in _SHRINKAGES]

    def scores(self, speeches: Sequence[Pieces]) -> Array:
        """A row for each speech and a column for each user."""
        vectors = np.array([each.mean() for each in speeches])
        shares = np.interp([each.frames.sum() for each in speeches], _FRAMES, _GE2E_SHARES)
        whisper, ge2e = (part.scores(vectors) for part in self._parts)
        return np.asarray(whisper + shares[:, None] * (ge2e - whisper))
