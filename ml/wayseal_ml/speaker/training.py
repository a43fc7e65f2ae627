"""Makes the shipped background from public speech, and measures its check for synthetic speech."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
from sklearn.linear_model import LogisticRegression

from wayseal.files import StrPath, write_public
from wayseal_ml import model_file
from wayseal_ml.speaker import audio, speech
from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.background import About, Background, Population
from wayseal_ml.speaker.encoder import GE2E, WHISPER, Encoder
from wayseal_ml.speaker.folders import speakers_in
from wayseal_ml.speaker.model import one_thread
from wayseal_ml.speaker.trials import equal_error_rate
from wayseal_ml.speaker.voiceprint import CONDITIONS, STAND_INS, VOICES, Take, describe, pooled, within_speaker
from wayseal_protocol.errors import Refused

_RANK = 160
_FOLDS = 3
_WHISPER_IN_PROBE = 0.25
"""Whisper's numbers tell the generators in training well and mislead on others, so they are held back."""


@dataclass(frozen=True)
class HeldOut:
    """A check that was trained without this generator, on it and on real speakers that it had not heard either."""

    generator: str
    clips: int
    equal_error_rate: float


def _every_voice(takes: Sequence[Take]) -> Array:
    return np.vstack([pooled(takes, voice).vectors for voice in VOICES])


def _factors(covariance: Array, scale: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    return np.asarray((axes[:, -_RANK:] * np.sqrt(variances[-_RANK:].clip(0))).T)


def _population(speakers: Sequence[Sequence[Take]], synthetic: Sequence[Take]) -> Population:
    """Real and synthetic clips pass through the same rooms and noise, so that those cannot give them away."""
    real, fake = _every_voice([take for takes in speakers for take in takes]), _every_voice(synthetic)
    mean, scale = real.mean(axis=0), real.std(axis=0)
    # The speaker encoder's numbers already share a scale, and some of them are nearly always zero.
    scale[GE2E] = np.square(scale[GE2E]).mean() ** 0.5
    voices = np.array([np.mean([pooled(takes, v).mean() for v in ("own", *STAND_INS)], axis=0) for takes in speakers])
    probe = LogisticRegression(C=0.01, class_weight="balanced", max_iter=300)
    emphasis = np.ones_like(scale)
    emphasis[WHISPER] = _WHISPER_IN_PROBE
    probe.fit((np.vstack([real, fake]) - mean) / scale * emphasis, [0] * len(real) + [1] * len(fake))
    factors = np.hstack([_factors(within_speaker(speakers, each), scale[each]) for each in (WHISPER, GE2E)])
    weights = np.append(probe.coef_ * emphasis, probe.intercept_)
    return Population(mean, scale, factors, (voices - mean) / scale, weights)


def _held_out(speakers: Sequence[Sequence[Take]], seen: Sequence[Take], unseen: Sequence[Take]) -> float:
    """Both sides are scored after a simulated room and microphone."""
    rates = []
    for fold in range(_FOLDS):
        population = _population([each for n, each in enumerate(speakers) if n % _FOLDS != fold], seen)
        real = [take for takes in speakers[fold::_FOLDS] for take in takes]
        scores = ([-float(population.synthetic(take["room"].mean())) for take in each] for each in (real, unseen))
        rates.append(equal_error_rate(*scores))
    return float(np.mean(rates))


@one_thread()
def train(real: StrPath, generators: Mapping[str, Sequence[Path]], out: StrPath) -> list[HeldOut]:
    """`real` has one folder a speaker."""
    if len(people := speakers_in(real)) < _FOLDS or len(generators) < 2:
        raise Refused("bad-folder", f"training needs {_FOLDS} real speakers and two generators, to hold some out")
    encoder = Encoder(mel := librosa.filters.mel(sr=audio.RATE, n_fft=speech.WINDOW, n_mels=80))
    speakers = [[describe(audio.read(clip), encoder) for clip in clips] for clips in people.values()]
    made = {name: [describe(audio.read(clip), encoder) for clip in clips] for name, clips in generators.items()}
    populations, results = {}, []
    for condition in CONDITIONS:
        takes = [[clip[condition] for clip in clips] for clips in speakers]
        fakes = {name: [clip[condition] for clip in clips] for name, clips in made.items()}
        populations[condition] = _population(takes, [take for each in fakes.values() for take in each])
        for name, unseen in fakes.items() if condition == "clear" else ():
            seen = [take for other, each in fakes.items() if other != name for take in each]
            results.append(HeldOut(name, len(unseen), _held_out(takes, seen, unseen)))
    about = About(len(speakers), tuple(generators))
    write_public(Path(out), model_file.encode(about, Background(mel, populations).arrays()))
    return results
