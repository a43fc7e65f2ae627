"""What readers learn of a record."""

from dataclasses import dataclass
from datetime import datetime

from wayseal.inputs import from_ms
from wayseal_protocol.batch import Late, Notarised, Opening, record_id
from wayseal_protocol.era import Proved


@dataclass(frozen=True, slots=True)
class Record:
    """What a record's batch says in the open. Its receipt has been verified."""

    id: str
    order: str
    vehicle: str
    kind: str
    start: datetime
    end: datetime
    """When the vehicle claims to have captured the batch."""
    notarised: datetime
    """The time of its block."""
    conflicts_with: str | None
    """An earlier batch that claims the same place in the vehicle's stream."""
    late: Late | None = None
    """Set if it was handed in, and not submitted by its vehicle in the ordinary way."""
    cursor: str | None = None
    """From a subscription: where to resume, just after this record."""


@dataclass(frozen=True, slots=True)
class Description:
    """What is sealed with a record's bytes."""

    name: str
    size: int
    sha256: str
    captured: datetime
    """The vehicle's claim."""

    @classmethod
    def of(cls, opening: Opening) -> "Description":
        return cls(opening.name, opening.size, opening.sha256.hex(), from_ms(opening.time_ms))


def records_of(proved: Proved, notarised: Notarised, count: int | None = None) -> list[Record]:
    """A batch's records. `count` is the number of the order's entry with which a subscription delivers them."""
    batch, accepted = notarised.batch, notarised.accepted
    times = (from_ms(batch.start_ms), from_ms(batch.end_ms), from_ms(proved.leaf.time_ms))
    shared = (batch.order, accepted.vehicle, batch.kind, *times, accepted.conflicts_with.hex() or None, accepted.late)
    return [
        Record(record_id(notarised.id, index), *shared, None if count is None else f"{count}.{index}")
        for index in range(batch.count)
    ]
