"""What a replica needs from the process, or the simulation, around it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from wayseal_node.replica.messages import Message
from wayseal_node.store.ledger import Applied

T = TypeVar("T")

TICK_MS = 50


class Host(Protocol):
    def now_ms(self) -> int:
        """The wall clock. Timeouts count ticks instead."""

    def draw(self, low: int, high: int) -> int: ...

    def send(self, peer: str, message: Message) -> None:
        """May lose the message."""

    def run(self, job: Callable[[], T], then: Callable[[T], None], light: bool = False) -> None:
        """Run jobs on the store one at a time, in order, and hand each result back. If one raises, drop the replica.

        A `light` job waits for no sync and runs no member's contract.
        """

    def may_lead(self, peer: str) -> bool:
        """Whether the newest charter that the host knows of, which may be ahead of the ledger, gives `peer` a vote."""

    def newest_epoch(self) -> int:
        """By the recoveries that the host has proof of, which may be ahead of the ledger."""

    def require_room(self) -> None:
        """Raises `Unavailable` while the disk is too full for new evidence."""

    def on_applied(self, blocks: list[Applied]) -> None: ...

    def on_checkpoint(self) -> None:
        """A new cosigned checkpoint can be read from the ledger."""

    def alarm(self, event: str, **details: object) -> None:
        """Something that the operator should know: a peer has lied, or a clock is wrong."""
