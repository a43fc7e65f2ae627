"""What is kept of a user's clips: their vectors as heard, and as they would be in other conditions and voices."""

from collections.abc import Sequence
from typing import Literal, get_args
from zlib import crc32

import numpy as np

from wayseal_ml.speaker import speech
from wayseal_ml.speaker.audio import Array
from wayseal_ml.speaker.conditions import in_some_noise, in_some_room, narrowed, resampled
from wayseal_ml.speaker.encoder import Encoder, Pieces

Condition = Literal["clear", "noisy", "narrow"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)

Voice = Literal["own", "deeper", "higher", "room"]
"""`deeper` and `higher` stand in for strangers who say the same words in the same cabin. `room` is the user's own."""
STAND_INS: tuple[Voice, ...] = ("deeper", "higher")
VOICES: tuple[Voice, ...] = get_args(Voice)
_STRETCH = 1.15

Take = dict[Voice, Pieces]
"""One clip in one condition."""
Clip = dict[Condition, Take]


def describe(samples: Array, encoder: Encoder) -> Clip:
    """The same samples always give the same vectors, which are rounded as a model's file holds them."""
    random = np.random.default_rng(crc32(samples.tobytes()))
    voices: dict[Voice, Array] = {
        "own": samples,
        "deeper": resampled(samples, _STRETCH),
        "higher": resampled(samples, 1 / _STRETCH),
        "room": in_some_room(samples, random),
    }
    heard = [
        *(speech.find(each) for each in voices.values()),
        *(speech.find(in_some_noise(each, random), in_noise=True) for each in voices.values()),
        *(speech.find(narrowed(each)) for each in voices.values()),
    ]
    found = (Pieces(each.vectors.astype(np.float16).astype(np.float32), each.frames) for each in encoder.pieces(heard))
    return {condition: {voice: next(found) for voice in voices} for condition in CONDITIONS}


def pooled(takes: Sequence[Take], voice: Voice) -> Pieces:
    return Pieces.joined(take[voice] for take in takes)


def within_speaker(speakers: Sequence[Sequence[Take]], columns: slice) -> Array:
    """The covariance of what changes while the speaker does not: the words and, with a lesser weight, the room."""
    groups = [pooled(takes, voice).vectors[:, columns] for takes in speakers for voice in ("own", *STAND_INS)]
    words = np.vstack([group - group.mean(axis=0) for group in groups])
    rooms = np.array([take["room"].mean() - take["own"].mean() for takes in speakers for take in takes])[:, columns]
    return np.asarray(words.T @ words / len(words) + rooms.T @ rooms / len(rooms) / 5)


def parts_of(clip: Clip, most: int) -> list[Clip]:
    """One long clip as several, so that some of it can be held out."""
    count = min(most, *(len(pieces.frames) for take in clip.values() for pieces in take.values()))

    def part(pieces: Pieces, number: int) -> Pieces:
        return Pieces(np.array_split(pieces.vectors, count)[number], np.array_split(pieces.frames, count)[number])

    return [
        {condition: {voice: part(pieces, number) for voice, pieces in take.items()} for condition, take in clip.items()}
        for number in range(count)
    ]
