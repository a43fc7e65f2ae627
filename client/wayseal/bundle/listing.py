"""Everything notarised about one order or accident up to an export, and what follows from that alone."""

from functools import reduce
from operator import xor
from typing import Literal, NamedTuple

from wayseal.bundle.entries import AccidentCall, Begun, Decided, Entry, Stored
from wayseal_protocol.accident import Accident, History, accident_in, replay
from wayseal_protocol.batch import Notarised
from wayseal_protocol.facts import Access, Erasure, Order, Scope
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.measurement import Claim

VOTE, MEASUREMENT = "vote", "measurement"
"""The kinds in an accident's scope. Its votes are its listing, so they are always there."""

Status = Literal["intact", "altered", "missing", "pending", "withheld", "erased", "unreadable"]


class State(NamedTuple):
    status: Status
    reason: str = ""


INTACT = State("intact")
NOT_CHOSEN = State("withheld", "outside the export's scope")
NOT_GRANTED = State("withheld", "no grant to the exporter covers it")
PENDING = State("pending", "its header is notarised, but its upload had not ended")
COMPLETED = State("pending", "its upload never ended; a party handed the same batch in later")
ERASED = State("erased", "a majority of organisations had its payload erased")


class Listing:
    def __init__(self, entries: list[Entry], begun: Begun, export: Entry) -> None:
        """`entries` are in order. They end with `export`."""
        self.entries = entries
        self.export = export
        self.selection, self.exporter = begun
        self.batches: list[tuple[Entry, Notarised]] = []
        self.order: Order | None = None
        self.accidents: dict[str, Accident] = {}
        """By id: those that were reported for the order."""
        self.history: History | None = None
        """Of an accident, after `recount`."""
        self._stored: set[bytes] = set()
        self._completed: set[bytes] = set()
        self._erased: set[bytes] = set()
        self._grants: dict[str, Scope] = {}
        for entry in entries:
            match entry.what:
                case Notarised() as notarised:
                    self.batches.append((entry, notarised))
                    if notarised.late:
                        self._completed.add(notarised.late.completes)
                case Stored(batch):
                    self._stored.add(batch)
                case AccidentCall(_, leaf) if accident := accident_in(leaf):
                    self.accidents[accident.id] = accident
                case Decided(_, Order() as order):
                    self.order = order
                case Decided(_, Erasure(status="erased", batch=batch)):
                    self._erased.add(batch)
                case Decided(_, Access(status="granted") as access) if access.requester == self.exporter:
                    self._grants[access.id] = access.scope or Scope()

    @property
    def accident_leaves(self) -> list[TransactionLeaf]:
        return [entry.what.leaf for entry in self.entries if isinstance(entry.what, AccidentCall)]

    def claims(self) -> list[Claim]:
        """The reports and votes whose measurements the export chose."""
        if self.history is None or not self.selection.takes_kind(MEASUREMENT):
            return []
        return [claim for leaf in self.accident_leaves if (claim := Claim.of(leaf))]

    @property
    def has_measurement_keys(self) -> bool:
        if self.history is None:
            return False
        return self.exporter in (self.history.accident.regulator, *(each.member for each in self.history.disclosures))

    def recount(self) -> None:
        """Raises `Unproved` unless an accident's findings follow from its votes."""
        if self.selection.subject == "accident":
            self.history = replay(self.accident_leaves)

    @property
    def records(self) -> int:
        return sum(notarised.batch.count for _, notarised in self.batches)

    def mixed_ids(self, start: bytes = bytes(32)) -> bytes:
        return reduce(xor, (int.from_bytes(entry.id) for entry in self.entries), int.from_bytes(start)).to_bytes(32)

    def is_erased(self, payload: bytes) -> bool:
        return not self._erased.isdisjoint((b"", payload))

    def absence(self, notarised: Notarised) -> State | None:
        """Why the chain itself says that none of a batch belongs in the bundle. None if the exporter owes it."""
        batch, vehicle = notarised.batch, notarised.accepted.vehicle
        if self.is_erased(notarised.id) or self.is_erased(notarised.signed_id):
            return ERASED
        if not (notarised.payload.inline or notarised.id in self._stored):
            return COMPLETED if notarised.id in self._completed else PENDING
        if not self.selection.touches(vehicle, batch.kind, batch.start_ms, batch.end_ms):
            return NOT_CHOSEN
        holds_key = self.order is None or self.exporter in self.order.holders
        if not holds_key and not any(s.covers(vehicle, batch.start_ms, batch.end_ms) for s in self._grants.values()):
            return NOT_GRANTED
        return None

    def is_wholly_chosen(self, notarised: Notarised) -> bool:
        """Otherwise the batch lies on the edge of the time window, and each record's sealed time decides."""
        return self.selection.takes_time(notarised.batch.start_ms) and self.selection.takes_time(notarised.batch.end_ms)
