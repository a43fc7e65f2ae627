"""How like each user a vector is, in one condition.

Vectors are whitened by what varies within a speaker, half as the background speakers vary and half as these users do.
A score is the mean of two cosines: to the user's mean, and to the nearest of the user's clips.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.background import Population
from wayseal_ml.speaker.voiceprint import STAND_INS, Take, pooled, within_speaker

_SHRINKAGE = 0.08
_MOST_CENTRING = 0.7
"""With all of it, a lone user would be their own centre and have no direction."""


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


class Scorer:
    def __init__(self, users: Sequence[Sequence[Take]], population: Population) -> None:
        self._population, scale = population, population.scale
        within = population.factors.T @ population.factors + within_speaker(users) / np.outer(scale, scale)
        within[np.diag_indices(len(within))] += _SHRINKAGE * within.diagonal().mean()
        self._whitening: Array = linalg.lapack.strtri(linalg.cholesky(within))[0]
        self._centre = self._cabin(users)
        self._means = self._directions(np.array([pooled(takes, "own").mean() for takes in users]))
        self._clips = [self._directions(np.array([take["own"].mean() for take in takes])) for takes in users]

    def _cabin(self, users: Sequence[Sequence[Take]]) -> Array:
        """What these users share, such as a language and a microphone, tells nobody apart and is taken away.

        It is their offset from the background, less what so few speakers would show by chance.
        """
        means = [pooled(takes, voice).mean() for takes in users for voice in ("own", *STAND_INS)]
        offset = self._population.standardised(np.mean(means, axis=0)) @ self._whitening
        others = self._population.voices @ self._whitening
        chance = others.var(axis=0, ddof=1).sum() * (1 / len(users) + 1 / len(others))
        return np.asarray(_MOST_CENTRING * max(0, 1 - chance / (offset @ offset)) * offset)

    def _directions(self, vectors: Array) -> Array:
        return _unit(self._population.standardised(vectors) @ self._whitening - self._centre)

    def scores(self, vectors: Array) -> Array:
        """A row for each vector and a column for each user."""
        directions = self._directions(vectors)
        nearest = np.column_stack([(directions @ clips.T).max(axis=1) for clips in self._clips])
        return np.asarray((directions @ self._means.T + nearest) / 2)
