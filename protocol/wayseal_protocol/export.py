"""The two transactions of an export.

The first states what is chosen. Its link fixes how many leaves the topic has, and so what a complete bundle must
list. The second follows once the bundle is written, and fixes every byte of it.
"""

from typing import Annotated

from msgspec import Meta

from wayseal_protocol.facts import Reason, Scope
from wayseal_protocol.wire import Count, Hash, Name, Wire


class Selection(Wire, frozen=True):
    """The argument of `exports.begin`. Its result is the exporter's name."""

    topic: Annotated[str, Meta(pattern=r"\A(order|accident):[0-9a-f]{32}\Z")]
    scope: Scope
    kinds: Annotated[tuple[Name, ...], Meta(max_length=64)]
    """Empty for every kind."""
    reason: Reason

    @property
    def subject(self) -> str:
        """Whether the topic is an "order" or an "accident"."""
        return self.topic.partition(":")[0]

    @property
    def id(self) -> str:
        return self.topic.partition(":")[2]

    def touches(self, vehicle: str, kind: str, start_ms: int, end_ms: int) -> bool:
        """Whether a batch may hold a chosen record."""
        scope = self.scope
        overlaps = start_ms <= scope.until_ms and end_ms >= scope.since_ms
        return overlaps and scope.vehicle in (None, vehicle) and (not self.kinds or kind in self.kinds)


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
