"""The leaves about an order or an accident, reduced to what a bundle needs of each."""

from dataclasses import dataclass
from typing import NamedTuple

from wayseal.receipt import Bounds
from wayseal_protocol import accident
from wayseal_protocol.batch import Notarised, is_evidence
from wayseal_protocol.era import Proved
from wayseal_protocol.export import Seal, Selection
from wayseal_protocol.facts import Fact, fact_of
from wayseal_protocol.leaf import Link, Proof, TransactionLeaf, read_leaf
from wayseal_protocol.transaction import Header, Transaction, check_transaction, transaction_id
from wayseal_protocol.wire import Chain, decode


class Stored(NamedTuple):
    """A quorum of nodes holds this batch's uploaded payload."""

    batch: bytes


class Decided(NamedTuple):
    """A fact of the key chain. The notary chain checked its receipt before importing it."""

    function: str
    fact: Fact


class Begun(NamedTuple):
    selection: Selection
    exporter: str


class AccidentCall(NamedTuple):
    """A report of an accident, a vote on it, its closing, or a grant of its measurements."""

    function: str
    leaf: TransactionLeaf


Matter = Notarised | Stored | Decided | AccidentCall | Begun | Seal | None


@dataclass(frozen=True, slots=True)
class Entry:
    id: bytes
    position: int
    leaf_hash: bytes
    links: tuple[Link, ...]
    time_ms: int
    bounds: Bounds
    signer: bytes
    """Of the transaction or, for an imported fact, of the one that decided it."""
    what: Matter

    @property
    def keys(self) -> set[bytes]:
        """Of everyone whose signature is in the leaf, but for the node that relayed it."""
        return {self.signer, self.what.header.signer} if isinstance(self.what, Notarised) else {self.signer}


def _signed_header(leaf: TransactionLeaf, network: bytes, chain: Chain) -> Header:
    return check_transaction(Transaction(leaf.header, leaf.signature), network, chain, needs_payload=False)


def read_entry(proved: Proved, network: bytes) -> Entry:
    """Checks every signature in the leaf. A failed call has no links, and counts for nothing."""
    leaf, after_ms = proved.leaf, 0
    outcome, header = leaf.outcome, _signed_header(leaf, network, "notary")
    what: Matter = None
    match header.contract, header.function:
        case _ if outcome.error:
            pass
        case _ if is_evidence(header):
            what = Notarised.verify(leaf, network) if header.function == "hand_in" else Notarised.read(leaf)
            after_ms = what.accepted.after_ms
        case "imports", "relay":
            decided = read_leaf(decode(header.arguments, tuple[Proof], "import")[0].leaf)
            header = _signed_header(decided, network, "key")
            if fact := fact_of(decided.outcome):
                what = Decided(header.function, fact)
        case "exports", "begin":
            what = Begun(decode(header.arguments, tuple[Selection], "export")[0], decode(outcome.result, str, "name"))
        case "exports", "seal":
            (what,) = decode(header.arguments, tuple[Seal], "seal")
        case accident.CONTRACT, function:
            what = AccidentCall(function, leaf)
        case _ if stored := outcome.event("payloads", "stored", bytes):
            what = Stored(stored)
    return Entry(
        id=transaction_id(leaf.header),
        position=proved.proof.position,
        leaf_hash=proved.leaf_hash,
        links=outcome.links,
        time_ms=leaf.time_ms,
        bounds=Bounds.of(proved, after_ms),
        signer=header.signer,
        what=what,
    )
