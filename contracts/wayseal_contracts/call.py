"""What a running contract can see and do."""

from collections.abc import Callable
from dataclasses import dataclass, field

from wayseal_contracts.state import State
from wayseal_protocol.facts import Identity
from wayseal_protocol.leaf import Event
from wayseal_protocol.payload import PayloadRef
from wayseal_protocol.wire import Chain, encode


@dataclass(frozen=True, slots=True)
class Block:
    """The block that a call runs in. A view sees the last one."""

    network: bytes
    chain: Chain
    height: int
    time_ms: int
    checkpoint_time_ms: Callable[[int, bytes], int]
    """The time of the earlier block that ended with this tree size and root, or 0 if none did."""
    earlier_leaf: Callable[[bytes], bytes | None] = lambda transaction: None
    """The leaf of the transaction with this id, if an earlier block holds it."""
    transactions_in: Callable[[int, int], list[int]] = lambda start, stop: []
    """The positions, within a range of earlier leaves, that hold transactions. Only for views."""


@dataclass(slots=True)
class Call:
    state: State
    block: Block
    signer: Identity
    transaction: bytes = b""
    position: int = 0
    """Where the transaction's leaf will be."""
    payload: PayloadRef | None = None
    events: list[Event] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    gas: int = 0

    def emit(self, contract: str, name: str, data: object) -> None:
        self.events.append(Event(contract, name, encode(data)))

    def link(self, topic: str) -> None:
        """Chain this transaction's leaf to the earlier ones about `topic`."""
        if topic not in self.topics:
            self.topics.append(topic)
