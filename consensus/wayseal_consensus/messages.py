"""What Raft nodes say to each other. Messages may be lost, repeated or reordered."""

from typing import Annotated, Generic, TypeVar

import msgspec

T = TypeVar("T")

Number = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]


class _Struct(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True, gc=False):
    pass


class Entry(_Struct, Generic[T], frozen=True):
    term: Number
    weight: Number
    """What it costs to hold and send, in bytes. It only paces replication."""
    data: T


class Mark(_Struct, frozen=True, order=True):
    """An entry's identity. Two logs that share one are equal up to it, and the greater mark is the newer log."""

    term: Number
    index: Number


class Message(_Struct, frozen=True):
    term: Number


class VoteRequest(Message, frozen=True, tag=1):
    last: Mark
    trial: bool
    """A pre-vote: `term` is the one that the sender would take, and nobody's state changes."""
    invited: bool
    """The leader asked for this election, so its lease does not count against it."""


class VoteReply(Message, frozen=True, tag=2):
    trial: bool
    granted: bool
    commit: Mark
    """Lets a candidate learn of a change of members whose commit notice it missed."""


class Append(Message, Generic[T], frozen=True, tag=3):
    attempt: Number
    previous: Mark
    entries: list[Entry[T]]
    commit: Number


class Appended(Message, frozen=True, tag=4):
    life: Number
    index: Number
    """The follower has synced the leader's log up to here."""


class Mismatch(Message, frozen=True, tag=5):
    life: Number
    attempt: Number
    commit: Mark
    """Every leader has this entry, so replication starts again from it."""


class Heartbeat(Message, frozen=True, tag=6):
    commit: Mark
    round: Number
    """0 asks for no reply."""
    life: Number
    needed: Number
    """The follower, in that life, cannot have acknowledged anything past this index in an earlier one."""


class HeartbeatReply(Message, frozen=True, tag=7):
    life: Number
    round: Number


class ReadRequest(Message, frozen=True, tag=8):
    life: Number
    id: Number


class ReadReply(Message, frozen=True, tag=9):
    life: Number
    id: Number
    commit: Mark


class Invite(Message, frozen=True, tag=10):
    """The leader asks a follower that has its whole log to take over."""
