"""From one user's clips to what is kept of them."""

import logging
import unicodedata
from collections.abc import Iterable
from hashlib import sha256

import numpy as np

from wayseal.inputs import check_text
from wayseal_ml.speaker import audio, speech
from wayseal_ml.speaker.encoder import Encoder
from wayseal_ml.speaker.stored import MAX_CLIPS, MIN_CLIPS, Enrolled, User
from wayseal_ml.speaker.voiceprint import describe, parts_of, pooled
from wayseal_protocol.errors import Refused

log = logging.getLogger("wayseal.speaker")

_MAX_NAME_CHARACTERS = 100
_PARTS, _ENOUGH_S = 5, 5
_NOISIER_DB = 3


def user_name(name: str) -> str:
    if not name.strip():
        raise Refused("bad-name", "a user needs a name")
    return unicodedata.normalize("NFC", check_text(name, "user's name", _MAX_NAME_CHARACTERS))


def enrol(user: str, sounds: Iterable[audio.Sound], encoder: Encoder) -> User:
    if len(sounds := list(sounds)) > MAX_CLIPS:
        raise Refused("too-large", f"{user} has {len(sounds):,} clips; the limit is {MAX_CLIPS}")
    seen, clips, noises_db, narrow = set(), [], [], []
    for number, sound in enumerate(sounds, 1):
        samples = audio.samples_of(sound, audio.MAX_SECONDS)
        # A copy would match itself when it is held out, and so raise the threshold.
        heard = "repeated" if (digest := sha256(samples.tobytes()).digest()) in seen else speech.examine(samples)
        if isinstance(heard, str):
            name = f"clip {number} of {user}" if isinstance(sound, np.ndarray) else sound
            log.warning("%s is left out: %s", name, heard)
            continue
        seen.add(digest)
        clips.append(describe(samples, encoder))
        noises_db.append(heard.noise_db)
        narrow.append(heard.is_narrow)
    if len(clips) == 1:
        clips = parts_of(clips[0], _PARTS)
    if len(clips) < MIN_CLIPS:
        raise Refused("too-little-speech", f"{user} needs {MIN_CLIPS} different clips of speech, or one of 3 seconds")
    if (seconds := pooled([clip["clear"] for clip in clips], "own").frames.sum() / speech.FRAMES_A_SECOND) < _ENOUGH_S:
        log.warning("%s has only %.1f s of speech, and will often be mistaken: give 20 clips or more", user, seconds)
    noisy_db = round(float(np.quantile(noises_db, 0.9)) + _NOISIER_DB, 1)
    return User(Enrolled(len(clips), noisy_db, 2 * sum(narrow) > len(narrow)), clips)
