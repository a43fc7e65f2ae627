"""The orders that a vehicle has seen, kept with their receipts to tell offline where it may seal."""

from contextlib import suppress
from pathlib import Path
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
    """They are kept in the profile or, where that cannot be written, in the spool. Failing both fails no call."""

    def __init__(self, profile: Profile, spool: Path | None = None) -> None:
        self._profile = profile
        self._folders = [place / "orders" for place in (profile.path, spool) if place]
        self._verified: dict[Path, tuple[bytes, Proved, Order]] = {}

    def keep(self, proved: Proved, label: str | None = None) -> None:
        """A node that lags cannot reopen an order: an older receipt never takes the place of a newer one."""
        order = fact_in(proved, Order)
        label = label or order.id
        # Only a vehicle has the folder, and it also keeps the receipt that took it off an order.
        if self._profile.name not in order.vehicles and not any(folder.is_dir() for folder in self._folders):
            return
        kept = self._load(label)
        if kept is None or kept[1].id != order.id or kept[0].proof.position < proved.proof.position:
            for folder in self._folders:
                with suppress(OSError, Refused):
                    folder.mkdir(mode=0o700, exist_ok=True)
                    write_private(folder / label, encode(_Kept(1, proved.proof)))
                    return

    def keep_assigned(self, leaves: list[Proved]) -> None:
        for folder in self._folders:
            with suppress(OSError):
                folder.mkdir(mode=0o700, exist_ok=True)
                break
        for proved in leaves:
            self.keep(proved)
        if standing := [proved for proved in leaves if is_standing(fact_in(proved, Order))]:
            self.keep(standing[0], STANDING)

    def _load(self, label: str) -> tuple[Proved, Order] | None:
        found = filter(None, (self._read(folder / label) for folder in self._folders))
        return max(found, key=lambda kept: kept[0].proof.position, default=None)

    def _read(self, file: Path) -> tuple[Proved, Order] | None:
        """The receipt is verified whenever the file has changed, so a changed file cannot divert evidence."""
        with suppress(OSError, WaysealError):
            contents, seen = file.read_bytes(), self._verified.get(file)
            if seen is None or seen[0] != contents:
                proved = self._profile.load_trust().check_proof("key", decode(contents, _Kept, "order").receipt)
                seen = self._verified[file] = (contents, proved, fact_in(proved, Order))
            if seen[2].id == file.name or (file.name == STANDING and is_standing(seen[2])):
                return seen[1:]
        return None

    def _may_write(self, order: Order) -> bool:
        return order.status == "open" and self._profile.name in order.vehicles

    def find(self, label: str) -> Order | None:
        """By id, even if it is over, or `STANDING` for one that is not."""
        if (kept := self._load(label)) is None or self._profile.name not in (order := kept[1]).vehicles:
            return None
        return None if label == STANDING and self.is_over(order.id) else order

    def is_over(self, id: str) -> bool:
        """Whether a receipt shows that the order has closed, or that the vehicle was taken off it."""
        kept = None if id == STANDING else self._load(id)
        return kept is not None and not self._may_write(kept[1])

    def running(self) -> set[str]:
        """The ids of those not known to be over."""
        kept = [self._load(path.name) for folder in self._folders for path in folder.glob("?" * 32)]
        return {each[1].id for each in kept if each and self._may_write(each[1])}
