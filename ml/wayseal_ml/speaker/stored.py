"""The file of a vehicle's enrolled users."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from wayseal_ml import model_file
from wayseal_ml.speaker.encoder import SIZE, Pieces
from wayseal_ml.speaker.thresholds import Threshold
from wayseal_ml.speaker.voiceprint import CONDITIONS, VOICES, Clip, Condition
from wayseal_protocol.errors import Refused

MAX_USERS, MIN_CLIPS, MAX_CLIPS = 100, 2, 500


class Enrolled(Struct, frozen=True):
    clips: Annotated[int, Meta(ge=MIN_CLIPS, le=MAX_CLIPS)]
    noisy_db: float
    """A command with more noise than this is unlike the user's clips."""
    is_narrow: bool


class User(NamedTuple):
    about: Enrolled
    clips: Sequence[Clip]


Users = Mapping[str, User]


class About(model_file.About, frozen=True, tag="speakers/1"):
    users: Annotated[dict[str, Enrolled], Meta(min_length=1, max_length=MAX_USERS)]
    """In the order of the arrays."""
    thresholds: Annotated[dict[Condition, Annotated[list[Threshold], Meta(min_length=1)]], Meta(min_length=3)]
    whisper_sha256: str
    ge2e_sha256: str
    background_sha256: str
    """With these three, the file's own hash covers everything that a decision depends on."""


def arrays_of(users: Users) -> dict[str, NDArray[Any]]:
    clips = (clip for each in users.values() for clip in each.clips)
    parts = [clip[condition][voice] for clip, condition, voice in product(clips, CONDITIONS, VOICES)]
    whole = Pieces.joined(parts)
    counts = np.array([len(part.frames) for part in parts], np.int32)
    return {"vectors": whole.vectors.astype(np.float16), "frames": whole.frames, "pieces": counts}


def users_of(stored: model_file.Stored[About], name: str) -> Users:
    vectors, frames, counts = (stored.arrays.get(each, np.zeros(0)) for each in ("vectors", "frames", "pieces"))
    takes = sum(each.clips for each in stored.about.users.values()) * len(CONDITIONS) * len(VOICES)
    fits = counts.shape == (takes,) and counts.dtype == np.int32 and counts.min() > 0
    fits = fits and vectors.shape == (counts.sum(), SIZE) and frames.shape == (len(vectors),)
    if not (fits and np.isfinite(vectors).all() and (frames > 0).all()):
        raise Refused("bad-model", f"{name} is damaged")
    parts = map(Pieces, *(np.split(each.astype(np.float32), counts.cumsum()[:-1]) for each in (vectors, frames)))

    def clip() -> Clip:
        return {condition: {voice: next(parts) for voice in VOICES} for condition in CONDITIONS}

    return {user: User(about, [clip() for _ in range(about.clips)]) for user, about in stored.about.users.items()}
