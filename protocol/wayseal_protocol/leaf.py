"""The leaves of a chain's tree, and the proof that one is in it."""

from typing import TypeVar

from wayseal_protocol.errors import Unproved
from wayseal_protocol.keys import Signature
from wayseal_protocol.wire import Count, Hash, TimeMs, Wire, decode

T = TypeVar("T")

FACTS_TOPIC = "facts"
"""Numbers what the key chain exports, on both chains."""


def order_topic(order: str) -> str:
    return "order:" + order


class Event(Wire, frozen=True):
    contract: str
    name: str
    data: bytes
    """One MessagePack value."""


class Link(Wire, frozen=True):
    """A leaf's place among all the leaves about one topic, such as an order. Links prove that none is left out."""

    topic: str
    count: Count
    """1 for the topic's first leaf."""
    previous: bytes
    """The leaf hash of the topic's previous leaf; empty for the first."""


class Outcome(Wire, frozen=True):
    error: str
    """A code, or empty on success. A failed call changes no state and has no events or links."""
    result: bytes
    """One MessagePack value."""
    events: tuple[Event, ...]
    links: tuple[Link, ...]
    gas: Count

    def link(self, topic: str) -> Link | None:
        return next((link for link in self.links if link.topic == topic), None)

    def event(self, contract: str, name: str, shape: type[T]) -> T | None:
        """The data of the first event of that name."""
        for event in self.events:
            if event.name == name and event.contract == contract:
                return decode(event.data, shape, f"{name} event")
        return None


class TransactionLeaf(Wire, frozen=True, tag=1):
    header: bytes
    signature: Signature
    height: Count
    time_ms: TimeMs
    outcome: Outcome


class BlockLeaf(Wire, frozen=True, tag=2):
    """Closes a block."""

    height: Count
    previous: Hash
    """The leaf hash of the previous block's closing leaf. Block 0 has the network's id."""
    time_ms: TimeMs
    rules: Count
    changes: Hash
    """The digest of the state that the block wrote."""


class Proof(Wire, frozen=True):
    """A receipt on the wire: a leaf, and its inclusion under a cosigned checkpoint."""

    position: Count
    leaf: bytes
    path: list[Hash]
    checkpoint: bytes
    """A signed note."""
    era: Count = 0
    """Which node set signed. Only a hint that the reader may have to learn of a change first."""


def is_transaction(leaf: bytes) -> bool:
    return leaf[1:2] == b"\x01"


def read_leaf(leaf: bytes) -> TransactionLeaf:
    if not is_transaction(leaf):
        raise Unproved("bad-proof", "the leaf is not a transaction")
    return decode(leaf, TransactionLeaf, "leaf")
