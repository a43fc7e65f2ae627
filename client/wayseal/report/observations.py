"""What the typed records of a bundle say. All of it is the vehicles' word."""

from collections import Counter, defaultdict
from typing import NamedTuple

from wayseal import kinds
from wayseal_protocol.batch import Notarised, Opening, record_id
from wayseal_protocol.errors import Refused

KMH_PER_MPS = 3.6
_MAX_SPEED_MPS = 1e6
"""Only keeps a chart's arithmetic finite."""


class Fix(NamedTuple):
    time_ms: float
    lat: float | None
    lon: float | None
    speed_mps: float | None


class Noted(NamedTuple):
    record: str
    vehicle: str
    is_late: bool
    contents: kinds.Contents

    @property
    def time_ms(self) -> float:
        return self.contents.time.timestamp() * 1000 if self.contents.time else 0


class Observations:
    def __init__(self) -> None:
        self.fixes: dict[str, list[Fix]] = defaultdict(list)
        """By vehicle."""
        self.noted: dict[str, list[Noted]] = defaultdict(list)
        """By kind."""
        self.refused: dict[tuple[str, bytes], int] = {}
        """By vehicle and stream: how many records the recorder says that it had no room for."""
        self.malformed: Counter[str] = Counter()
        """By kind: intact records that are not of their kind's type."""

    def take(self, notarised: Notarised, records: list[tuple[int, Opening, bytes]]) -> None:
        kind, vehicle = notarised.batch.kind, notarised.accepted.vehicle
        for index, opening, data in records if kind in kinds.TYPES else ():
            try:
                contents = kinds.TYPES[kind].decode(data)
            except Refused:
                self.malformed[kind] += 1
                continue
            if isinstance(contents, kinds.Sample):
                if abs(contents.speed_mps or 0) > _MAX_SPEED_MPS:
                    self.malformed[kind] += 1
                    continue
                time_ms = contents.time.timestamp() * 1000 if contents.time else opening.time_ms
                self.fixes[vehicle].append(Fix(time_ms, contents.lat, contents.lon, contents.speed_mps))
            elif isinstance(contents, kinds.Heartbeat | kinds.EndOfTrip):
                stream = (vehicle, notarised.batch.stream)
                self.refused[stream] = max(contents.refused, self.refused.get(stream, 0))
            else:
                self.noted[kind].append(Noted(record_id(notarised.id, index), vehicle, bool(notarised.late), contents))

    def in_order(self, kind: str) -> list[Noted]:
        return sorted(self.noted[kind], key=lambda each: each.time_ms)
