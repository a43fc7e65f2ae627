"""Vehicles: what makes one fit to enrol, its standing order, and what the notary chain has heard from it."""

from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Order
from wayseal_protocol.wire import Wire

_VIN_CHARACTERS = frozenset("ABCDEFGHJKLMNPRSTUVWXYZ0123456789")


def check_vehicle(vin: str, plate: str) -> None:
    if len(vin) != 17 or not _VIN_CHARACTERS.issuperset(vin):
        raise Refused("bad-vin", "a vehicle needs a VIN of 17 digits and capital letters, without I, O or Q")
    if not plate:
        raise Refused("bad-plate", "a vehicle needs a plate")


def is_standing(order: Order) -> bool:
    """A standing order has a platform on both sides."""
    return order.organisations[0] == order.organisations[1]


class Gap(Wire, frozen=True):
    order: str
    stream: bytes
    records: int
    """How many that come before the stream's furthest record are not on the chain."""


class OpenTrip(Wire, frozen=True):
    """A recorder's stream with no end of trip: it is still running, or was cut off, or the rest is withheld."""

    order: str
    stream: bytes
    heard_ms: int
    """The time of the block with its latest heartbeat."""


class PendingUpload(Wire, frozen=True):
    order: str
    batch: bytes
    size: int


class Heard(Wire, frozen=True):
    """Each list stops at a page's length."""

    vehicle: str
    plate: str
    revoked: bool
    seen_ms: int | None
    pending: list[PendingUpload]
    gaps: list[Gap]
    open_trips: list[OpenTrip]


class HeardPage(Wire, frozen=True):
    vehicles: list[Heard]
    cursor: bytes | None
