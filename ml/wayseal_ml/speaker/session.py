"""The driving session: each command is decided, and the decision is recorded whatever it is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import IO

import numpy as np

from wayseal import kinds
from wayseal.recorder import Recorder
from wayseal_ml.speaker import audio
from wayseal_ml.speaker.model import MAX_COMMAND_S, Decision, Speakers
from wayseal_ml.speaker.replay import History
from wayseal_ml.speaker.utterances import utterances
from wayseal_protocol.errors import Refused

AUDIO_KIND = "voice-audio"


@dataclass(frozen=True)
class Heard:
    decision: Decision
    evidence: kinds.VoiceCommand
    record: str | None
    """None while the recorder does not know the order's key."""
    error: str | None
    """Why the sound was `unreadable`. That too is recorded as a refusal."""


class Session:
    """For one thread. The record names the sound by its SHA-256; only with `keep_audio` is the sound sealed too."""

    def __init__(
        self, speakers: Speakers, recorder: Recorder, history: History | None = None, *, keep_audio: bool = False
    ) -> None:
        self._speakers, self._recorder, self._keep_audio = speakers, recorder, keep_audio
        self._history = history or History()

    def hear(
        self,
        sound: audio.Sound,
        *,
        command: str | None = None,
        at: datetime | None = None,
        lat: float | None = None,
        lon: float | None = None,
    ) -> Heard:
        """Returns once the decision is in the spool. `command` is its words, if the vehicle knows them."""
        at = at or datetime.now(UTC)
        if (lat is None) != (lon is None) or not math.isfinite((lat or 0) + (lon or 0)):
            raise Refused("malformed", "a place is a latitude and a longitude, both finite, or neither")
        # Whatever the record would be refused for is refused before the command counts as heard.
        kinds.VoiceCommand(at, None, command=command, lat=lat, lon=lon).encode()
        data = error = None
        try:
            if isinstance(sound, np.ndarray):
                data = audio.to_flac(samples := audio.checked(sound, "the clip"))
            else:
                samples = audio.decode(data := audio.file_bytes(sound), str(sound), MAX_COMMAND_S)
            decision = self._speakers.identify(samples, self._history)
        except (Refused, OSError) as problem:
            decision, error = Decision(None, "unreadable"), str(problem)
        kept = self._recorder.record(data, AUDIO_KIND, at=at) if data and self._keep_audio else None
        evidence = kinds.VoiceCommand(
            time=at,
            speaker=decision.speaker,
            refusal=decision.refusal,
            score=decision.score,
            threshold=decision.threshold,
            command=command,
            lat=lat,
            lon=lon,
            model_sha256=self._speakers.sha256,
            audio=kinds.Source(sha256(data).hexdigest(), kept) if data else None,
        )
        record = self._recorder.add(evidence)
        if decision.speaker is not None:
            self._history.save()
        return Heard(decision, evidence, record, error)


def commands_in(source: IO[bytes], start: datetime | None = None) -> Iterator[tuple[datetime, audio.Array]]:
    """Each utterance of a stream, with the time that it began. Without `start`, the stream is taken to be live."""
    for each in utterances(audio.stream(source, "the stream")):
        if start:
            yield start + timedelta(seconds=each.start_s), each.samples
        else:
            yield datetime.now(UTC) - timedelta(seconds=len(each.samples) / audio.RATE), each.samples
