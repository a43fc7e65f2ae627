"""How the default method does on a corpus, with all of its checks on."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from wayseal_ml.speaker import audio, conditions
from wayseal_ml.speaker.corpus import Corpus
from wayseal_ml.speaker.model import MAX_COMMAND_S, Decision, Speakers
from wayseal_ml.speaker.replay import History

_NOISES_DB = (20, 10, 0)
_PINK = 1


@dataclass(frozen=True)
class Trial:
    """Shares of clips. The last two are None without strangers."""

    condition: str
    ranked_first: float
    admitted: float
    """Under the right name."""
    misnamed: float
    refusals: dict[str, int]
    """Of the users' own clips."""
    strangers_admitted: float | None
    equal_error_rate: float | None


@dataclass(frozen=True)
class Attack:
    name: str
    clips: int
    caught: int
    """By the check that is meant for it."""
    admitted: int


@dataclass(frozen=True)
class Trials:
    users: int
    test_clips: int
    stranger_clips: int
    enrolment_s: float
    decision_ms: float
    """The median."""
    trials: list[Trial]
    attacks: list[Attack]


def equal_error_rate(users: Sequence[float], strangers: Sequence[float]) -> float:
    cuts = np.unique([*users, *strangers, np.inf])
    refused = np.searchsorted(np.sort(users), cuts) / len(users)
    admitted = 1 - np.searchsorted(np.sort(strangers), cuts) / len(strangers)
    return float((refused + admitted)[np.abs(refused - admitted).argmin()] / 2)


def _trial(condition: str, names: list[str], own: list[Decision], strangers: list[Decision]) -> Trial:
    own_scores, stranger_scores = ([-1 if d.score is None else d.score for d in each] for each in (own, strangers))
    pairs = [*zip(names, own, strict=True)]
    return Trial(
        condition,
        ranked_first=sum(each.best == name for name, each in pairs) / len(own),
        admitted=sum(each.speaker == name for name, each in pairs) / len(own),
        misnamed=sum(each.speaker not in (name, None) for name, each in pairs) / len(own),
        refusals=dict(Counter(each.refusal for each in own if each.refusal)),
        strangers_admitted=sum(each.refusal is None for each in strangers) / len(strangers) if strangers else None,
        equal_error_rate=equal_error_rate(own_scores, stranger_scores) if strangers else None,
    )


def _attack(name: str, refusal: str, decisions: list[Decision]) -> Attack:
    refusals = [each.refusal for each in decisions]
    return Attack(name, len(decisions), sum(each == refusal for each in refusals), refusals.count(None))


def run_trials(corpus: Corpus, synthetic: Mapping[str, Sequence[Path]]) -> Trials:
    """`synthetic` has each generator's clips."""
    start = perf_counter()
    speakers = Speakers.enroll(corpus.enroll)
    enrolment_s, random, seconds = perf_counter() - start, np.random.default_rng(0), []
    read = partial(audio.read, max_seconds=MAX_COMMAND_S)
    names = [name for name, clips in corpus.test.items() for _ in clips]
    own, strangers = [read(clip) for clips in corpus.test.values() for clip in clips], [*map(read, corpus.strangers)]

    history, first = History(), []
    for samples in own:
        start = perf_counter()
        first.append(speakers.identify(samples, history))
        seconds.append(perf_counter() - start)
    trials = [_trial("as recorded", names, first, [*map(speakers.identify, strangers)])]
    changes: dict[str, Callable[[audio.Array], audio.Array]] = {
        "8 kHz": conditions.narrowed,
        "simulated room": partial(conditions.in_some_room, random=random),
    }
    for db in _NOISES_DB:
        changes[f"pink noise, {db} dB"] = partial(conditions.with_noise, snr_db=db, slope=_PINK, random=random)
    for condition, change in changes.items():
        trials.append(_trial(condition, names, *([speakers.identify(change(s)) for s in g] for g in (own, strangers))))

    admitted = [samples for samples, decision in zip(own, first, strict=True) if decision.refusal is None]
    played = [conditions.replayed(samples, random) for samples in admitted]
    attacks = [
        _attack("exact copy", "replay", [speakers.identify(samples, history) for samples in admitted]),
        _attack("simulated replay", "replay", [speakers.identify(samples, history) for samples in played]),
        _attack("simulated replay, original never heard", "replay", [*map(speakers.identify, played)]),
        *(_attack(name, "synthetic", [*map(speakers.identify, clips)]) for name, clips in synthetic.items()),
    ]
    return Trials(len(speakers.users), len(own), len(strangers), enrolment_s, 1000 * median(seconds), trials, attacks)
