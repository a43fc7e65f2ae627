"""The two transactions of an export.

The first states what is chosen. Its link fixes how many leaves the topic has, and so what a complete bundle must
list. The second follows once the bundle is written, and fixes every byte of it.
"""

from typing import Annotated

from msgspec import Meta

from wayseal_protocol.facts import Reason
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.wire import Count, Hash, Name, TimeMs, Wire


class Selection(Wire, frozen=True):
    """The argument of `exports.begin`. Its result is the exporter's name."""

    topic: Annotated[str, Meta(pattern=r"\A(order|accident):[0-9a-f]{32}\Z")]
    vehicles: Annotated[tuple[Name, ...], Meta(max_length=64)] = ()
    kinds: Annotated[tuple[Name, ...], Meta(max_length=64)] = ()
    """Either is empty for all."""
    since_ms: TimeMs = 0
    until_ms: TimeMs = MAX_TIME_MS
    """By the records' claimed times, both included."""
    reason: Reason = ""

    @property
    def subject(self) -> str:
        """Whether the topic is an "order" or an "accident"."""
        return self.topic.partition(":")[0]

    @property
    def id(self) -> str:
        return self.topic.partition(":")[2]

    def takes_vehicle(self, vehicle: str) -> bool:
        return not self.vehicles or vehicle in self.vehicles

    def takes_kind(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds

    def takes_time(self, time_ms: int) -> bool:
        return self.since_ms <= time_ms <= self.until_ms

    def touches(self, vehicle: str, kind: str, start_ms: int, end_ms: int) -> bool:
        """Whether a batch may hold a chosen record."""
        overlaps = start_ms <= self.until_ms and end_ms >= self.since_ms
        return overlaps and self.takes_vehicle(vehicle) and self.takes_kind(kind)


class Seal(Wire, frozen=True):
    """The argument of `exports.seal`."""

    export: Hash
    """The id of the transaction that began the export."""
    index: Hash
    """The SHA-256 of the bundle's index, which has the SHA-256 of each of its members."""
    entries: Hash
    """The ids of the topic's transactions, XORed. It names one that is removed from a bundle without a trace."""
    listed: Count
    disclosed: Count
    """How many records the topic has, and how many of them the bundle shows."""
