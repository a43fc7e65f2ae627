"""What Raft asks its host to keep, and the settings that it runs by."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from wayseal_consensus.messages import Entry, Message

T = TypeVar("T")

Outgoing = tuple[str, Message]


class Ballot(NamedTuple):
    term: int = 0
    vote: str | None = None
    life: int = 0
    """Counts this node's starts. A leader forgets what a follower acknowledged in an earlier life."""
    amnesic: bool = False
    """The node may have lost entries that it acknowledged. It neither votes nor stands until it has them again."""


@dataclass(frozen=True, slots=True)
class Write(Generic[T]):
    """To be synced, entries first, before any of `messages` leaves."""

    first: int
    entries: list[Entry[T]]
    """These replace whatever the log holds from index `first` on."""
    commit: int
    """To be stored with the entries, so that a restarted node is never two changes of members behind its log."""
    ballot: Ballot | None
    messages: list[Outgoing]


@dataclass(frozen=True, slots=True)
class Settings:
    heartbeat_ticks: int = 3
    election_ticks: int = 16
    """A follower waits between this and one and a half times this for its leader."""
    haste_ticks: int = 5
    """With no leader to wait for, it waits up to this, and longer after each failed election."""
    message_weight: int = 2 << 20
    in_flight_weight: int = 8 << 20
    in_flight_messages: int = 64
    keep_weight: int = 8 << 20
    keep_entries: int = 256
    max_reads: int = 4096
