"""The least score that is admitted, from the enrolment clips alone.

Each part of the clips is held out in turn and scored against the rest. The threshold is the score that only 5% of the
other users' clips reach, and only 10% of the stand-ins', who are closer than strangers are. It is lowered if it would
refuse more than a quarter of the users' own clips, but only if they are plenty: few clips match each other poorly, and
strangers would get in. Scores grow with the length of the speech, so each of several lengths has its own threshold.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.background import Population
from wayseal_ml.speaker.encoder import Pieces
from wayseal_ml.speaker.scoring import Scorer
from wayseal_ml.speaker.voiceprint import STAND_INS, Take, pooled

OTHERS_ADMITTED, STAND_INS_ADMITTED, USERS_REFUSED = 0.05, 0.1, 0.25
FOLDS, PLENTY_OF_CLIPS = 4, 20
_SYNTHETIC_LOG_ODDS = 2.0
_RUNS = (1, 2, 4, 8)
"""Lengths, in pieces."""


class Threshold(NamedTuple):
    frames: float
    score: float


def _runs(pieces: Pieces, length: int) -> Iterator[Pieces]:
    for start in range(max(1, len(pieces.frames) - length + 1)):
        yield Pieces(pieces.vectors[start : start + length], pieces.frames[start : start + length])


def calibrate(users: Sequence[Sequence[Take]], population: Population, *, may_lower: bool) -> list[Threshold]:
    """Each user needs at least two clips."""
    frames, own, stand_ins, others = (defaultdict[int, list[float]](list) for _ in range(4))
    for fold in range(min(FOLDS, max(map(len, users)))):
        scorer = Scorer([[t for n, t in enumerate(takes) if n % FOLDS != fold] for takes in users], population)
        for user, takes in enumerate(users):
            for length in _RUNS if (held := takes[fold::FOLDS]) else ():
                runs = [*_runs(pooled(held, "own"), length)]
                scores = scorer.scores(runs)
                frames[length] += [float(run.frames.sum()) for run in runs]
                own[length] += scores[:, user].tolist()
                others[length] += np.delete(scores, user, axis=1).max(axis=1, initial=-1).tolist()
                changed = [run for voice in STAND_INS for run in _runs(pooled(held, voice), length)]
                stand_ins[length] += scorer.scores(changed).max(axis=1).tolist()
    thresholds = {}
    for length in _RUNS:
        safe = max(
            np.quantile(others[length], 1 - OTHERS_ADMITTED), np.quantile(stand_ins[length], 1 - STAND_INS_ADMITTED)
        )
        if may_lower and min(map(len, users)) >= PLENTY_OF_CLIPS:
            safe = min(safe, np.quantile(own[length], USERS_REFUSED))
        thresholds[float(np.median(frames[length]))] = float(safe)
    return [Threshold(*each) for each in sorted(thresholds.items())]


def threshold_for(thresholds: Sequence[Threshold], frames: Array) -> float:
    lengths, scores = zip(*thresholds, strict=True)
    return float(np.interp(np.log(frames.sum()), np.log(lengths), scores))


def seems_synthetic(heard: Pieces, takes: Sequence[Take], population: Population) -> bool:
    """An unusual cabin or language can make a real voice seem so.

    The log-odds must therefore be high, and also three standard errors above those of the user's own clips.
    """
    own = population.synthetic(pooled(takes, "own").vectors)
    limit = max(_SYNTHETIC_LOG_ODDS, float(own.mean() + 3 * own.std() / len(heard.frames) ** 0.5))
    return bool(population.synthetic(heard.mean()) > limit)
