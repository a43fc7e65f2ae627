"""The orders that a vehicle has seen, kept with their receipts in its profile so that it can seal to them offline."""

from contextlib import suppress
from typing import Literal

from wayseal.files import write_private
from wayseal.inputs import check_id
from wayseal.profile import Profile
from wayseal.register import fact_in
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.facts import Order
from wayseal_protocol.fleet import is_standing
from wayseal_protocol.leaf import Proof
from wayseal_protocol.wire import Wire, decode, encode

STANDING = "standing"
"""Stands for the id of the vehicle's standing order."""


def check_label(order: str) -> str:
    return order if order == STANDING else check_id(order, "an order")


class _Kept(Wire, frozen=True):
    format: Literal[1]
    receipt: Proof


class KnownOrders:
    """A profile that cannot be written fails no call: the recorder then holds its batches until it is online."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._folder = profile.path / "orders"

    def keep(self, proved: Proved, label: str | None = None) -> None:
        order = fact_in(proved, Order)
        label = label or order.id
        if self._profile.name in order.vehicles and self.find(label) != order:
            with suppress(OSError, Refused):
                self._folder.mkdir(mode=0o700, exist_ok=True)
                write_private(self._folder / label, encode(_Kept(1, proved.proof)))

    def keep_assigned(self, leaves: list[Proved]) -> None:
        for proved in leaves:
            self.keep(proved)
        if standing := [proved for proved in leaves if is_standing(fact_in(proved, Order))]:
            self.keep(standing[0], STANDING)

    def find(self, label: str) -> Order | None:
        """By id or `STANDING`. The receipt is verified each time, so a changed file cannot divert evidence."""
        with suppress(OSError, WaysealError):
            receipt = decode((self._folder / label).read_bytes(), _Kept, "order").receipt
            order = fact_in(self._profile.load_trust().check_proof("key", receipt), Order)
            if self._profile.name in order.vehicles and (
                order.id == label or (label == STANDING and is_standing(order))
            ):
                return order
        return None
