"""The kinds of record that Wayseal knows, and the typed contents of those that are not plain files.

A typed record is one JSON object in UTF-8, so that it can be read from a bundle with no program of ours. Its `format`
names the type and its version. A time is ISO 8601 with a zone, and null stands for what is not known.
"""

from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self

import msgspec
from msgspec import Meta, Struct, field

from wayseal_protocol import batch
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import decode_json

FILE = "file"
VIDEO = "video"
KEY_FRAME = "key-frame"
TELEMETRY = "telemetry"
"""Bytes as the vehicle gave them, such as one line of a live stream. These four kinds have no type."""
SAMPLE = "sample"
EVENT = "event"
HEARTBEAT = batch.HEARTBEAT
END_OF_TRIP = batch.END_OF_TRIP
CABIN_EVENT = "cabin-event"
VOICE_COMMAND = "voice-command"

Time = Annotated[datetime, Meta(tz=True)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]

EventName = Literal["automation-on", "automation-off", "takeover-request", "emergency-manoeuvre", "collision"]
CabinOutcome = Literal[
    "behaviour", "unusual", "unsure", "normal", "camera-dark", "camera-covered", "camera-frozen", "camera-lost"
]


class Source(Struct, frozen=True):
    """Names another record."""

    sha256: Sha256
    record: str | None = None
    """Its id as the vehicle signed it. None if it had none yet, and then the SHA-256 alone identifies it."""


class Typed(Struct, frozen=True, tag_field="format"):
    kind: ClassVar[str]

    def encode(self) -> bytes:
        """Refuses contents that `decode` would refuse, such as a time with no zone."""
        try:
            data = msgspec.json.encode(self)
        except (TypeError, UnicodeEncodeError) as error:
            raise Refused("malformed", f"malformed {self.kind}: {error}") from None
        self.decode(data)
        return data

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return decode_json(data, cls, cls.kind)


class Sample(Typed, frozen=True, tag="sample/1"):
    """One row or fix of a log."""

    kind: ClassVar[str] = SAMPLE
    time: Time | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    speed_mps: float | None = None
    cargo: dict[str, float | None] = field(default_factory=dict)
    """Readings by name, which ends with the unit, as in `temperature_c`."""
    other: dict[str, str | int | float | None] = field(default_factory=dict)
    """The log's remaining columns, by their own names."""
    source: Source | None = None
    """The file that it was read from. The recorder fills this in."""


class Event(Typed, frozen=True, tag="event/1"):
    kind: ClassVar[str] = EVENT
    name: EventName
    time: Time
    lat: Latitude | None = None
    lon: Longitude | None = None
    speed_mps: float | None = None
    detail: str = ""


class Heartbeat(Typed, frozen=True, tag="heartbeat/1"):
    """The recorder is running. One opens each trip's stream, and one follows every `interval_s`."""

    kind: ClassVar[str] = HEARTBEAT
    time: Time
    elapsed_s: float
    """Since the trip began, by a clock that is never set."""
    interval_s: float
    spool_bytes: int
    refused: int
    """How many records the trip has had to refuse so far because the spool was full."""


class EndOfTrip(Typed, frozen=True, tag="end-of-trip/1"):
    """The last record of its stream. Its batch's header thereby says how many records came before."""

    kind: ClassVar[str] = END_OF_TRIP
    time: Time
    elapsed_s: float
    refused: int


class CabinEvent(Typed, frozen=True, tag="cabin-event/1"):
    kind: ClassVar[str] = CABIN_EVENT
    time: Time
    outcome: CabinOutcome
    behaviour: str | None = None
    """The model's label, if the outcome is `behaviour`."""
    score: float | None = None
    duration_s: float | None = None
    model_sha256: Sha256 | None = None
    footage_sha256: Sha256 | None = None
    """Of the source footage, before compression."""
    clip: Source | None = None
    key_frames: tuple[Source, ...] = ()
    offset_s: float | None = None
    """Where in the footage it begins."""
    ongoing: bool = False
    """Another record of this event is to come. If none did, the monitor was cut off."""
    follows: Source | None = None
    """The record of this event that came before. Its first has none."""


class VoiceCommand(Typed, frozen=True, tag="voice-command/1"):
    """The decision on who gave a command. It holds no voiceprint."""

    kind: ClassVar[str] = VOICE_COMMAND
    time: Time
    speaker: str | None
    """None if the command was refused."""
    refusal: str | None = None
    """Why, such as `unknown`, `synthetic`, `replay`, `silence` or `too-short`."""
    score: float | None = None
    threshold: float | None = None
    command: str | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    model_sha256: Sha256 | None = None
    audio: Source | None = None


Contents = Sample | Event | Heartbeat | EndOfTrip | CabinEvent | VoiceCommand
TYPES: dict[str, type[Contents]] = {
    each.kind: each for each in (Sample, Event, Heartbeat, EndOfTrip, CabinEvent, VoiceCommand)
}


def decode(kind: str, data: bytes) -> Contents | None:
    """A record's typed contents, or None if its kind has no type. A vehicle can sign anything, so this may refuse."""
    return TYPES[kind].decode(data) if kind in TYPES else None
