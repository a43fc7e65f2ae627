"""The requests that a node answers. `docs/http-api.md` describes how they travel."""

import json
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.leaf import Proof
from wayseal_protocol.limits import KIB, MIB
from wayseal_protocol.transaction import Transaction
from wayseal_protocol.wire import Chain, Count, Hash, Wire, decode_json, encode

FAILURE_HEADER = "Wayseal-Failure"
MAX_SMALL_PAYLOAD_BYTES = 384 * KIB
_USUAL_FRAME_BYTES = MIB

Text = Annotated[str, Meta(max_length=200)]


class Submit(Wire, frozen=True, tag="submit"):
    """Record a transaction. Answered with its `Proof`."""

    chain: Chain
    transaction: Transaction


class Lookup(Wire, frozen=True, tag="lookup"):
    """Answered with the `Proof` of a recorded transaction."""

    chain: Chain
    transaction: Hash


class SmallPayload(Wire, frozen=True, tag="payload"):
    """Answered with the payload's bytes, or with nil if they must be downloaded: they are many, or not at hand."""

    chain: Chain
    transaction: Hash


class View(Wire, frozen=True, tag="view"):
    """Run a read-only function. Answered with its result as bytes, which nothing proves."""

    chain: Chain
    contract: Text
    function: Text
    arguments: bytes


class Find(Wire, frozen=True, tag="find"):
    """Run a read-only function that gives a `Page`. Answered with `Found`: the proofs of those leaves."""

    chain: Chain
    contract: Text
    function: Text
    arguments: bytes
    wait_topic: Text | None = None
    """If nothing is found, wait a while for a new leaf about this topic, then look once more."""


class Status(Wire, frozen=True, tag="status"):
    """Answered with `ChainStatus`, from the node's own point of view."""

    chain: Chain


class Consistency(Wire, frozen=True, tag="consistency"):
    """Answered with the hashes that prove the older tree a prefix of the newer."""

    chain: Chain
    old_size: Count
    size: Count


Read = Lookup | SmallPayload | View | Find | Status | Consistency
Request = Submit | Read


class Page(Wire, frozen=True):
    positions: list[Count]
    cursor: bytes | None = None
    """Where the next page starts, if there may be one."""


class Found(Wire, frozen=True):
    proofs: list[Proof]
    cursor: bytes | None


class ChainStatus(Wire, frozen=True):
    role: Literal["leader", "follower", "candidate", "learner"]
    leader: str | None
    term: Count
    height: Count
    size: Count
    root: Hash
    checkpoint: bytes | None
    """The newest cosigned checkpoint."""
    missing_payloads: Count
    pending_erasures: Count
    repairing: bool


class _FailureText(msgspec.Struct):
    code: str
    message: str
    retry: bool


class Failure(Wire, frozen=True):
    code: str
    message: str
    retry: bool

    @classmethod
    def of(cls, error: WaysealError) -> "Failure":
        return cls(error.code, error.message, isinstance(error, Unavailable))

    @classmethod
    def from_header(cls, text: str | None, status: int) -> "Failure":
        if text is None:
            return cls("bad-answer", f"the node answered with HTTP status {status}", True)
        return cls(*msgspec.structs.astuple(decode_json(text.encode(errors="replace"), _FailureText, "failure")))

    def to_header(self) -> str:
        return json.dumps({"code": self.code, "message": self.message[:1000], "retry": self.retry})

    def error(self) -> WaysealError:
        return (Unavailable if self.retry else Refused)(self.code, self.message)


class Asked(Wire, frozen=True):
    """A request on a session. It stays undecoded here so that a malformed one fails alone."""

    id: Count
    request: msgspec.Raw


class Answer(Wire, frozen=True):
    id: Count
    failure: Failure | None
    value: msgspec.Raw
    leader: str | None = None
    """A node that would answer sooner."""


def take_frame(waiting: list[Asked] | list[Answer]) -> tuple[bytes, int, int]:
    """Encode and remove as many as belong in one message. Also returns their number, and the size of their contents."""
    count = size = 0
    for each in waiting:
        count, size = count + 1, size + len(each.request if isinstance(each, Asked) else each.value)
        if size >= _USUAL_FRAME_BYTES:
            break
    frame = encode(waiting[:count])
    del waiting[:count]
    return frame, count, size
