"""The charter: who belongs to a network and which nodes run it. The genesis file holds the first one.

A charter is JSON, so that an organisation can read what it signs. Signatures and the network's id cover its text
with the white space between tokens removed, so a file that an editor has re-indented is still the same charter.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.gas import DEFAULT_BLOCK_GAS, DEFAULT_CALL_GAS, MAX_GAS, MIN_GAS
from wayseal_protocol.keys import PublicKey, Signature, Signer, is_signed
from wayseal_protocol.limits import MAX_NODES, MAX_ORGANISATIONS
from wayseal_protocol.wire import ADDRESS_PATTERN, CHAINS, Chain, Count, Name, Wire, decode_json, encode_json

RULES = 1
"""The newest version of the execution rules that this release knows."""

_DOMAIN = b"wayseal/charter\n"

OrganisationRole = Literal["platform", "enterprise", "regulator", "insurer"]
Address = Annotated[str, Meta(pattern=ADDRESS_PATTERN)]


class Document(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A struct that people read, as JSON or TOML."""


class Organisation(Document, frozen=True):
    name: Name
    role: OrganisationRole
    admin_key: PublicKey


class Seat(Document, frozen=True):
    """A node's part in one chain."""

    voting: bool
    log_key: PublicKey
    witness_key: PublicKey


class Node(Document, frozen=True):
    name: Name
    organisation: Name
    address: Address
    key: PublicKey
    """Signs the node's own transactions, and its way into other nodes."""
    tls_key: PublicKey
    seats: dict[Chain, Seat]


class Limits(Document, frozen=True):
    """What the organisations may change by vote."""

    cosigners: Annotated[int, Meta(ge=0, le=MAX_NODES)] = 0
    """Cosignatures that a receipt needs, where that is more than a majority."""
    call_gas: Annotated[int, Meta(ge=MIN_GAS, le=MAX_GAS)] = DEFAULT_CALL_GAS
    block_gas: Annotated[int, Meta(ge=MIN_GAS, le=MAX_GAS)] = DEFAULT_BLOCK_GAS
    """A block takes no further transaction once it has used this much."""
    gas_schedule: Annotated[int, Meta(ge=1, le=1000)] = 1
    requests_per_s: Annotated[int, Meta(ge=10, le=10_000_000)] = 20_000
    """For each member at each node."""


class RecoveryPoint(Document, frozen=True):
    """The last receipted checkpoint of a chain, from which a new epoch goes on."""

    checkpoint: str
    """The cosigned note."""
    node_set: Count
    epoch: Count
    """Of the node set that takes over."""


class Charter(Document, frozen=True):
    format: Literal[1]
    name: Name
    number: Count
    previous: bytes
    """The digest of the charter that this one replaces. The first has random bytes instead."""
    rules: Count
    organisations: Annotated[tuple[Organisation, ...], Meta(min_length=1, max_length=MAX_ORGANISATIONS)]
    nodes: Annotated[tuple[Node, ...], Meta(min_length=1, max_length=MAX_NODES)]
    limits: Limits = Limits()
    recovery: dict[Chain, RecoveryPoint] | None = None
    """Makes this charter a recovery record: it takes effect by its signatures alone, with no vote on chain."""

    def __post_init__(self) -> None:
        _require_distinct("organisation", (organisation.name for organisation in self.organisations))
        _require_distinct("node", (node.name for node in self.nodes))
        _require_distinct("address", (node.address for node in self.nodes))
        _require_distinct("key", (key.hex() for key in self.keys()))
        for node in self.nodes:
            if self.organisation(node.organisation) is None:
                raise ValueError(f"node {node.name} belongs to {node.organisation}, which is not an organisation")
            if not node.seats:
                raise ValueError(f"node {node.name} hosts no chain")
        if self.recovery is not None and len(self.recovery) != len(CHAINS):
            raise ValueError("a recovery record names a checkpoint of each chain")
        for chain in CHAINS:
            if not self.voting(chain):
                raise ValueError(f"the {chain} chain has no voting node")

    def keys(self) -> list[bytes]:
        keys = [organisation.admin_key for organisation in self.organisations]
        for node in self.nodes:
            keys += [node.key, node.tls_key]
            keys += [key for seat in node.seats.values() for key in (seat.log_key, seat.witness_key)]
        return keys

    def organisation(self, name: str) -> Organisation | None:
        return next((organisation for organisation in self.organisations if organisation.name == name), None)

    def node(self, name: str) -> Node | None:
        return next((node for node in self.nodes if node.name == name), None)

    def hosts(self, chain: Chain) -> list[Node]:
        return [node for node in self.nodes if chain in node.seats]

    def voting(self, chain: Chain) -> tuple[str, ...]:
        """The nodes that vote on a chain, or will once they have caught up."""
        return tuple(node.name for node in self.hosts(chain) if node.seats[chain].voting)

    def majority(self) -> int:
        return len(self.organisations) // 2 + 1


def _require_distinct(what: str, values: Iterable[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"the {what} {value} appears {count} times")


@lru_cache(maxsize=16)
def _read_charter(text: bytes) -> Charter:
    return decode_json(text, Charter, "charter")


class _CharterFile(Document, frozen=True):
    charter: msgspec.Raw
    signatures: dict[Name, Signature]


class SignedCharter(Wire, frozen=True):
    text: bytes
    signatures: tuple[tuple[Name, Signature], ...] = ()
    """By organisation."""

    @classmethod
    def draft(cls, charter: Charter) -> "SignedCharter":
        return cls(msgspec.json.encode(charter))

    @classmethod
    def from_file(cls, contents: bytes, what: str) -> "SignedCharter":
        file = decode_json(contents, _CharterFile, what)
        return cls(msgspec.json.format(bytes(file.charter), indent=-1), tuple(file.signatures.items()))

    def to_file(self) -> bytes:
        return encode_json(_CharterFile(msgspec.Raw(self.text), dict(self.signatures)))

    @property
    def charter(self) -> Charter:
        return _read_charter(self.text)

    @property
    def digest(self) -> bytes:
        return sha256(_DOMAIN + self.text).digest()

    @property
    def id(self) -> str:
        return self.digest[:16].hex()

    def sign(self, signer: Signer) -> bytes:
        return signer.sign(_DOMAIN + self.text)

    def with_signature(self, organisation: str, signature: bytes) -> "SignedCharter":
        return SignedCharter(self.text, tuple((dict(self.signatures) | {organisation: signature}).items()))

    def approvers(self, authority: Charter) -> list[str]:
        """The organisations of `authority` that have validly signed."""
        signatures = dict(self.signatures)
        return [
            organisation.name
            for organisation in authority.organisations
            if is_signed(organisation.admin_key, _DOMAIN + self.text, signatures.get(organisation.name, b""))
        ]

    def check_follows(self, old: "SignedCharter") -> None:
        if self.charter.previous != old.digest or self.charter.number != old.charter.number + 1:
            raise Unproved("bad-charter", f"charter {self.charter.number} does not follow the one in force")
        if len(self.approvers(old.charter)) < old.charter.majority():
            raise Unproved("bad-charter", f"a majority of organisations has not signed charter {self.charter.number}")


def read_genesis(contents: bytes) -> SignedCharter:
    """The first charter, which every founding organisation has signed. Its digest is the network's id."""
    genesis = SignedCharter.from_file(contents, "genesis file")
    charter = genesis.charter
    if charter.number != 0:
        raise Refused("bad-genesis", f"this is charter {charter.number}, not a genesis file")
    if missing := {organisation.name for organisation in charter.organisations} - set(genesis.approvers(charter)):
        raise Unproved("bad-genesis", f"the genesis file lacks a valid signature by {', '.join(sorted(missing))}")
    return genesis
