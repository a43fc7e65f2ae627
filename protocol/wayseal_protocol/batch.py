"""Batches of evidence: what the header says of one, and the layout of its sealed payload.

A payload is the length of its front in four bytes, the front, then the body. The body is the records' bytes, one
after another, encrypted. The front holds the capsule that leads to the batch's key, and the encrypted manifest:
one `Opening` for each record. The header's `root` is the Merkle root over those openings, so one of them, with
its path, ties one record to the chain and shows nothing of the others.
"""

import re
import struct
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.keys import Signature, derive
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.limits import MAX_BATCH_RECORDS, MAX_INLINE_BYTES
from wayseal_protocol.merkle import Tree
from wayseal_protocol.payload import PayloadRef
from wayseal_protocol.sealing import decrypt, encrypt
from wayseal_protocol.transaction import Header, Transaction, check_transaction, read_header, transaction_id
from wayseal_protocol.wire import Bytes, Count, Hash, Id, Name, Nonce, TimeMs, Wire, decode, encode

BODY_CONTEXT = b"wayseal/batch/body"
_MANIFEST_CONTEXT = b"wayseal/batch/manifest"
MAX_NAME_CHARACTERS = 255
HEARTBEAT, END_OF_TRIP = "heartbeat", "end-of-trip"
"""The kinds that open and close a recorder's stream."""
_pack_opening = struct.Struct(">x16s32sQQ").pack
"""The zero byte that marks a leaf, then the fields of fixed width."""
_RECORD_ID = re.compile(r"([0-9a-f]{64})-(0|[1-9][0-9]{0,3})")


class Batch(Wire, frozen=True):
    """The argument of `evidence.submit`."""

    order: Id
    kind: Name
    root: Hash
    count: Annotated[int, Meta(ge=1, le=MAX_BATCH_RECORDS)]
    start_ms: TimeMs
    end_ms: TimeMs
    """The claimed times of capture, both included."""
    stream: Nonce
    first: Count
    """The sequence number, within the stream, of the first record."""
    previous: Annotated[bytes, Meta(max_length=32)]
    """The id of the stream's previous batch; empty for its first."""
    anchor_size: Count
    anchor_root: Annotated[bytes, Meta(max_length=32)]
    """The newest checkpoint of the notary chain that the vehicle knew when it signed."""


LateReason = Literal["order-closed", "unassigned", "revoked", "recovered"]


class Late(Wire, frozen=True):
    """Marks a batch that was handed in. Nothing proves that it was signed while its vehicle could write."""

    signed_id: Hash
    """The id of the vehicle's own transaction."""
    handed_in_by: str
    reason: LateReason
    """Why the vehicle could no longer submit it. With `recovered` it still could, but another party had its spool."""
    completes: bytes
    """An earlier transaction that notarised this same batch and whose upload never ended, or empty."""


class Accepted(Wire, frozen=True):
    """The result of `evidence.submit` and of `evidence.hand_in`."""

    vehicle: str
    after_ms: TimeMs
    """The time of the anchor's block, or 0 if the chain has no such checkpoint."""
    conflicts_with: bytes
    """The id of an earlier batch that claims the same place in the stream, or empty."""
    late: Late | None = None


class Opening(Wire, frozen=True):
    """What a record's commitment hides."""

    salt: Nonce
    sha256: Hash
    size: Count
    time_ms: TimeMs
    name: Annotated[str, Meta(max_length=MAX_NAME_CHARACTERS)]

    def commitment(self) -> bytes:
        """The record's leaf hash in its batch's tree."""
        return _commitments([self])[0]


def _commitments(openings: list[Opening]) -> list[bytes]:
    return [
        sha256(_pack_opening(each.salt, each.sha256, each.size, each.time_ms) + each.name.encode()).digest()
        for each in openings
    ]


def records_tree(openings: list[Opening]) -> Tree:
    return Tree.of(_commitments(openings))


class Front(Wire, frozen=True):
    format: Literal[1]
    capsule: bytes
    manifest: bytes

    def open_manifest(self, key: bytes, batch: Batch) -> list[Opening]:
        """The openings, checked against what the vehicle signed."""
        openings = decode(decrypt(key, _MANIFEST_CONTEXT, self.manifest), list[Opening], "manifest")
        if len(openings) != batch.count or records_tree(openings).root() != batch.root:
            raise Unproved("unreadable", "the payload's records are not those that the vehicle signed for")
        return openings


def capsule_context(network: bytes, order: str) -> bytes:
    return b"wayseal/batch" + network + order.encode()


def batch_key(secret: bytes, signer: bytes, nonce: bytes) -> bytes:
    # With the signer bound, a vehicle that copies another's capsule and nonce does not get to share its key.
    return derive(secret, b"batch" + signer + nonce)


def write_front(capsule: bytes, key: bytes, openings: list[Opening]) -> bytes:
    front = encode(Front(1, capsule, encrypt(key, _MANIFEST_CONTEXT, encode(openings))))
    return len(front).to_bytes(4) + front


def front_end(start: Bytes) -> int:
    """Where the body begins, from a payload's first four bytes."""
    end = 4 + int.from_bytes(start[:4])
    if end > MAX_INLINE_BYTES:
        raise Unproved("unreadable", "the payload's manifest is larger than any batch can have")
    return end


def read_front(start: bytes) -> Front:
    return decode(memoryview(start)[4 : front_end(start)], Front, "payload")


def read_submission(header: Header) -> tuple[Batch, PayloadRef]:
    """What a vehicle's own header says."""
    if (header.contract, header.function) != ("evidence", "submit") or header.payload is None:
        raise Refused("not-evidence", "the transaction is not a batch of evidence")
    return decode(header.arguments, tuple[Batch], "batch")[0], header.payload


def is_evidence(header: Header) -> bool:
    """Whether `Notarised.read` is for this transaction."""
    return header.contract == "evidence" and header.function in ("submit", "hand_in")


def is_hand_in(header: Header) -> bool:
    return (header.contract, header.function) == ("evidence", "hand_in")


def _as_signed(leaf: TransactionLeaf, header: Header) -> Transaction:
    """The vehicle's own transaction, which a hand-in carries as its arguments."""
    if is_hand_in(header):
        return Transaction(*decode(header.arguments, tuple[bytes, Signature], "hand-in"))
    return Transaction(leaf.header, leaf.signature)


class Notarised(NamedTuple):
    """A batch as the chain recorded it, whether its vehicle submitted it or a party handed it in."""

    id: bytes
    """Of the transaction in the leaf. Record ids, payloads and grants go by it."""
    header: Header
    """Always the one that the vehicle signed."""
    payload: PayloadRef
    batch: Batch
    accepted: Accepted

    @property
    def late(self) -> Late | None:
        return self.accepted.late

    @property
    def signed_id(self) -> bytes:
        """Of the vehicle's own transaction: what its stream's next batch, and an erasure, name."""
        return self.late.signed_id if self.late else self.id

    @classmethod
    def read(cls, leaf: TransactionLeaf) -> "Notarised":
        header, signed = read_header(leaf.header), leaf.header
        if leaf.outcome.error and is_evidence(header):
            raise Refused(leaf.outcome.error, f"the chain rejected this batch: {leaf.outcome.error}")
        carried = header.payload
        if header.function == "hand_in":
            header = read_header(signed := _as_signed(leaf, header).header)
        batch, payload = read_submission(header)
        accepted = decode(leaf.outcome.result, Accepted, "result")
        notarised = cls(transaction_id(leaf.header), header, payload, batch, accepted)
        if (signed is not leaf.header or accepted.late) and (
            notarised.signed_id != transaction_id(signed) or carried != payload
        ):
            raise Unproved("bad-hand-in", "the hand-in is not of the batch that its vehicle signed")
        return notarised

    @classmethod
    def verify(cls, leaf: TransactionLeaf, network: bytes) -> "Notarised":
        """`read`, having checked the signature of the leaf's signer and, on a hand-in, the vehicle's own as well."""
        header = check_transaction(Transaction(leaf.header, leaf.signature), network, "notary", needs_payload=False)
        if (signed := _as_signed(leaf, header)).header is not leaf.header:
            check_transaction(signed, network, "notary", needs_payload=False)
        return cls.read(leaf)


def record_id(transaction: bytes, index: int) -> str:
    return f"{transaction.hex()}-{index}"


def parse_record_id(record: str) -> tuple[bytes, int]:
    if not (match := _RECORD_ID.fullmatch(record.strip().lower())):
        raise Refused("malformed", f"{record!r} is not a record id: 64 hex digits, a dash and a number")
    return bytes.fromhex(match[1]), int(match[2])
