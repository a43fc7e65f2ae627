"""A node set, and the range of a chain's tree that it signs."""

from collections.abc import Container
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec import Meta

from wayseal_protocol.charter import RecoveryPoint, SignedCharter
from wayseal_protocol.errors import Unproved
from wayseal_protocol.leaf import Proof, TransactionLeaf, read_leaf
from wayseal_protocol.merkle import check_inclusion, leaf_hash
from wayseal_protocol.note import LOG, WITNESS, Checkpoint, NoteKey, SignatureLine, split_note
from wayseal_protocol.wire import Chain, Count, Name, Wire

_REMEMBERED_NOTES = 256


class NodeSet(Wire, frozen=True):
    """Who signs a chain. The charter's other hosts of that chain only copy it."""

    number: Count
    epoch: Count
    charter: SignedCharter
    voters: tuple[Name, ...]

    @classmethod
    def first(cls, genesis: SignedCharter, chain: Chain) -> "NodeSet":
        # Signatures are left out: two copies of a genesis file may order them differently.
        return cls(0, 0, SignedCharter(genesis.text), genesis.charter.voting(chain))


class Handover(Wire, frozen=True, tag=1):
    """A node set's receipt for the leaf that announces the next."""

    proof: Proof


class Recovery(Wire, frozen=True, tag=2):
    """The organisations' order to go on without the old node set."""

    charters: Annotated[tuple[SignedCharter, ...], Meta(min_length=1)]
    """The recovery record, after any earlier charters that one of the chains had not yet adopted."""

    def point(self, chain: Chain) -> RecoveryPoint:
        points = self.charters[-1].charter.recovery
        if points is None:
            raise Unproved("bad-recovery", "the charter is not a recovery record")
        return points[chain]

    def checkpoint(self, chain: Chain) -> Checkpoint:
        return split_note(self.point(chain).checkpoint.encode())[0]


Transition = Handover | Recovery


def last_note(transition: Transition, chain: Chain) -> bytes:
    """The last checkpoint of the node set that a transition ends."""
    if isinstance(transition, Handover):
        return transition.proof.checkpoint
    return transition.point(chain).checkpoint.encode()


class Cosigned(NamedTuple):
    """A checkpoint whose signatures have been verified."""

    checkpoint: Checkpoint
    note: bytes
    times_s: dict[str, int]
    """When each cosigner says that it signed."""


class Proved(NamedTuple):
    """A transaction's leaf whose proof has been verified."""

    proof: Proof
    leaf: TransactionLeaf
    leaf_hash: bytes
    cosigned: Cosigned


@lru_cache(maxsize=64)
def _verified_by(network: bytes, chain: Chain, nodes: NodeSet, start: int) -> dict[bytes, Cosigned]:
    """The last notes that an era was found to have signed. A process with many clients checks each one once."""
    return {}


class Era:
    """The time of one node set. It signs the tree sizes above `start`, up to the next era's `start`."""

    def __init__(self, network: bytes, chain: Chain, nodes: NodeSet, start: int) -> None:
        self.network = network
        self.chain = chain
        self.nodes = nodes
        self.start = start
        self.charter = nodes.charter.charter
        self.origin = f"wayseal/{network.hex()}/{chain}/{nodes.epoch}"
        count = len(nodes.voters)
        self.cosigners = min(count, max(count // 2 + 1, self.charter.limits.cosigners))
        seats = {node.name: node.seats[chain] for node in self.charter.hosts(chain) if node.name in nodes.voters}
        self.logs = {name: NoteKey(self.origin, LOG, seat.log_key) for name, seat in seats.items()}
        self.witnesses = {name: NoteKey(f"wayseal/{name}", WITNESS, seat.witness_key) for name, seat in seats.items()}
        self._keys = {
            (key.name, key.id): (name, key) for keys in (self.logs, self.witnesses) for name, key in keys.items()
        }
        self._verified = _verified_by(network, chain, nodes, start)

    @classmethod
    def after(cls, network: bytes, chain: Chain, recovery: Recovery) -> "Era":
        """The era that a recovery opens, taking it on trust."""
        point, record = recovery.point(chain), recovery.charters[-1]
        nodes = NodeSet(point.node_set, point.epoch, record, record.charter.voting(chain))
        return cls(network, chain, nodes, recovery.checkpoint(chain).size)

    @property
    def crashes_tolerated(self) -> int:
        return len(self.nodes.voters) - self.cosigners

    @property
    def liars_tolerated(self) -> int:
        return 2 * self.cosigners - len(self.nodes.voters) - 1

    def signers(
        self, text: bytes, lines: list[bytes], verified: Container[bytes] = ()
    ) -> tuple[list[str], dict[str, int]]:
        """The nodes that signed `text` as the log, and those that cosigned it with their times.

        Lines by unknown keys are ignored. `verified` are lines that the caller has already checked against `text`.
        """
        logs, times_s = [], {}
        for line in dict.fromkeys(lines):
            parsed = SignatureLine.parse(line)
            if known := self._keys.get((parsed.name, parsed.key_id)):
                name, key = known
                if line not in verified:
                    key.check(text, parsed)
                if key.kind == LOG:
                    logs.append(name)
                else:
                    times_s[name] = parsed.time_s
        return logs, times_s

    def check_note(self, note: bytes, verified: Container[bytes] = ()) -> Cosigned:
        """Verify a checkpoint: this chain, this era, a log's signature and enough cosignatures."""
        if cosigned := self._verified.get(note):
            return cosigned
        checkpoint, text, lines = split_note(note)
        if checkpoint.origin != self.origin:
            raise Unproved("wrong-network", f"the checkpoint is from {checkpoint.origin}, not {self.origin}")
        if checkpoint.size <= self.start:
            raise Unproved("bad-note", f"the checkpoint is from before node set {self.nodes.number}")
        logs, times_s = self.signers(text, lines, verified)
        if not logs:
            raise Unproved("bad-note", "no node of the chain has signed the checkpoint as its log")
        if len(times_s) < self.cosigners:
            raise Unproved("bad-note", f"the checkpoint has {len(times_s)} of the {self.cosigners} cosignatures needed")
        if len(self._verified) >= _REMEMBERED_NOTES:
            self._verified.clear()
        cosigned = self._verified[note] = Cosigned(checkpoint, note, times_s)
        return cosigned

    def check_proof(self, proof: Proof) -> Proved:
        cosigned = self.check_note(proof.checkpoint)
        digest = leaf_hash(proof.leaf)
        check_inclusion(digest, proof.position, cosigned.checkpoint.size, proof.path, cosigned.checkpoint.root)
        return Proved(proof, read_leaf(proof.leaf), digest, cosigned)

    def successor(self, proof: Proof) -> "Era":
        """The next era, from this one's receipt for the leaf that announces it.

        A node set signs nothing past the block that announces its successor, so the receipt's size ends its range.
        """
        proved = self.check_proof(proof)
        nodes = proved.leaf.outcome.event("nodes", "announced", NodeSet)
        if nodes is None or (nodes.number, nodes.epoch) != (self.nodes.number + 1, self.nodes.epoch):
            raise Unproved("bad-handover", f"the leaf does not announce node set {self.nodes.number + 1}")
        if nodes.charter.text != self.nodes.charter.text:
            nodes.charter.check_follows(self.nodes.charter)
        if not nodes.voters or not set(nodes.voters) <= set(nodes.charter.charter.voting(self.chain)):
            raise Unproved("bad-handover", f"node set {nodes.number} has voters that its charter does not allow")
        return Era(self.network, self.chain, nodes, proved.cosigned.checkpoint.size)

    def recovered(self, recovery: Recovery) -> "Era":
        """The next era, from a record that a majority signed and that names a checkpoint of this one."""
        point, charter = recovery.point(self.chain), self.nodes.charter
        for newer in recovery.charters:
            if newer.charter.number > self.charter.number:
                newer.check_follows(charter)
                charter = newer
        if (
            charter is not recovery.charters[-1]
            or point.node_set != self.nodes.number + 1
            or point.epoch <= self.nodes.epoch
        ):
            raise Unproved("bad-recovery", f"the recovery record does not follow node set {self.nodes.number}")
        self.check_note(point.checkpoint.encode())
        return Era.after(self.network, self.chain, recovery)

    def followed_by(self, transition: Transition) -> "Era":
        return self.successor(transition.proof) if isinstance(transition, Handover) else self.recovered(transition)
