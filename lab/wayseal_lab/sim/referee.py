"""Watches every node, and raises `Violation` the moment that one breaks a rule of Raft or a promise of the design."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wayseal_consensus.messages import Appended, Mark, VoteReply, VoteRequest
from wayseal_lab.sim import cast
from wayseal_lab.sim.world import Violation
from wayseal_node.replica.messages import Cosignature, CosignRequest, Message
from wayseal_node.store.ledger import Applied, Recorded
from wayseal_node.store.schema import BlockRow
from wayseal_protocol.era import Era, Proved
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.leaf import Proof
from wayseal_protocol.limits import MAX_CLOCK_LEAD_MS
from wayseal_protocol.note import split_note
from wayseal_protocol.transaction import Transaction, transaction_id
from wayseal_protocol.trust import Trust

if TYPE_CHECKING:
    from wayseal_lab.sim.machine import Process
    from wayseal_lab.sim.simulation import Simulation


@dataclass(slots=True)
class _Dossier:
    """What one node has held and said, in all its lives."""

    terms: dict[int, int] = field(default_factory=dict)
    """Its log, by index."""
    last: tuple[int, int | None] = (0, 0)
    commit: int = 0
    led: int | None = None
    acknowledged: int = 0
    owed: int = 0
    """The last committed entry that it acknowledged and then lost."""
    is_amnesic: bool = False
    vote: tuple[int, str | None] = (0, None)
    signed_size: int = 0


def _require(holds: object, rule: str, detail: str) -> None:
    if not holds:
        raise Violation(rule, detail)


class Referee:
    def __init__(self, sim: "Simulation") -> None:
        self._sim = sim
        self._world = sim.world
        self.trust = Trust(sim.genesis)
        self.on_moment: Callable[[str, str], None] = lambda moment, name: None
        """Told the worst times for a fault: a node has just `voted`, been `elected`, `proposed` a block, `committed`
        an entry of its own term or an `inherited` one, or `acknowledged` a client's write."""
        self.dossiers: dict[str, _Dossier] = {}
        self.leaders: dict[int, str] = {}
        self.committed: list[tuple[int, int]] = [(0, 0)]
        """By index: the entry's term, and the term in which it was first seen committed."""
        self._previous_terms: dict[tuple[int, int], int | None] = {}
        self.blocks: dict[int, BlockRow] = {}
        self._roots: dict[int, bytes] = {}
        self.recorded: dict[bytes, Recorded] = {}

    @property
    def era(self) -> Era:
        return self.trust.eras[cast.CHAIN][-1]

    # Raft.

    def opened(self, process: "Process") -> None:
        """A node must come back with all that it has promised, or else know that it has not."""
        name, raft, ledger = process.name, process.replica.raft, process.store.ledger
        log, ballot, dossier = raft.log, raft.ballot, self.dossiers.setdefault(name, _Dossier())
        state = f"term {ballot.term}, block {log.applied}, log to {log.last_index}"
        self._world.say(name, f"starts at {state}{', amnesic' * ballot.amnesic}")
        term, vote = dossier.vote
        remembers = ballot.term > term or (ballot.term, ballot.vote) == dossier.vote or vote is None
        _require(remembers, "vote-kept", f"{name} has forgotten its vote for {vote} in term {term}")
        signed = process.store.pledges.signed.size
        _require(signed >= dossier.signed_size, "signature-kept", f"{name} has forgotten a checkpoint that it signed")
        if ballot.amnesic:
            _require(process.machine.drive.is_rotten, "no-false-alarm", f"{name} takes a sound journal for damaged")
            held = range(1, min(dossier.acknowledged + 1, len(self.committed)))
            dossier.owed = max([dossier.owed, *(at for at in held if dossier.terms.get(at) == self.committed[at][0])])
            dossier.acknowledged, dossier.is_amnesic = 0, True
        elif (index := dossier.acknowledged) > log.base.index:
            kept = log.term(index) == dossier.terms.get(index)
            _require(kept, "log-kept", f"{name} has lost entry {index}, which it acknowledged, and does not know it")
        dossier.terms = {index: term for index, term in dossier.terms.items() if index <= log.base.index}
        dossier.last, dossier.commit, dossier.led = (-1, 0), log.commit, None
        if log.base.index:
            self._commit(process, log.base)
            self._agree(name, ledger.tip)
        self._learn_node_set(process)
        self.observe(process)

    def observe(self, process: "Process") -> None:
        """Called after every change to a replica."""
        raft, dossier = process.replica.raft, self.dossiers[process.name]
        log = raft.log
        last = log.last_index
        if (last, log.term(last)) != dossier.last:
            dossier.last = (last, log.term(last))
            self._log_changed(process, dossier)
        if raft.leading and dossier.led != raft.term:
            dossier.led = raft.term
            self._elected(process)
        while dossier.commit < log.commit:
            dossier.commit += 1
            self._commit(process, log.mark(dossier.commit))
        if dossier.is_amnesic and not raft.ballot.amnesic:
            dossier.is_amnesic = False
            self._world.reach("repairs", process.name, "is repaired")
            whole = dossier.owed <= log.base.index or log.term(dossier.owed) == self.committed[dossier.owed][0]
            _require(whole, "log-kept", f"{process.name} would vote again without entry {dossier.owed}")

    def _log_changed(self, process: "Process", dossier: _Dossier) -> None:
        name, raft, terms = process.name, process.replica.raft, dossier.terms
        log, first = raft.log, raft.log.last_index + 1
        while first - 1 > log.base.index and terms.get(first - 1) != log.term(first - 1):
            first -= 1
        if first in terms:
            self._world.reach("truncations", name, f"drops its entries from {first} on")
            _require(first > dossier.commit, "committed-kept", f"{name} drops entry {first}, which it knew committed")
            _require(dossier.led != raft.term, "leader-append-only", f"the leader {name} drops entry {first}")
            dossier.terms = terms = {index: term for index, term in terms.items() if index < first}
            dossier.acknowledged = min(dossier.acknowledged, first - 1)
        for index, entry in enumerate(log.slice(first, log.last_index, float("inf")), first):
            terms[index], previous = entry.term, log.term(index - 1)
            same = self._previous_terms.setdefault((index, entry.term), previous) == previous
            _require(same, "log-matching", f"two logs share entry {index} of term {entry.term}, but not the one before")
            lead_ms = entry.data.time_ms - process.machine.latest_clock_ms()
            _require(lead_ms <= MAX_CLOCK_LEAD_MS, "clock", f"{name} takes a block dated {lead_ms} ms ahead of it")
        if dossier.led == raft.term:
            self.on_moment("proposed", name)

    def _elected(self, process: "Process") -> None:
        name, raft = process.name, process.replica.raft
        self._world.reach("elections", name, f"leads term {raft.term}")
        other = self.leaders.setdefault(raft.term, name)
        _require(other == name, "election-safety", f"{other} and {name} both lead term {raft.term}")
        for index, (term, known_in) in enumerate(self.committed):
            if index > raft.log.base.index and known_in < raft.term:
                held = raft.log.term(index) == term
                _require(held, "leader-completeness", f"{name} leads term {raft.term} without committed entry {index}")
        self.on_moment("elected", name)

    def _commit(self, process: "Process", mark: Mark) -> None:
        name, raft, index = process.name, process.replica.raft, mark.index
        if index < len(self.committed):
            same = self.committed[index][0] == mark.term
            _require(same, "state-machine-safety", f"{name} commits another entry at {index} than was committed before")
            return
        _require(raft.leading, "state-machine-safety", f"{name} takes entry {index} for committed before any leader")
        self.committed.append((mark.term, raft.term))
        for transaction in raft.log.slice(index, index, 0)[0].data.transactions[:1]:
            self._require_durable(transaction.header, len(raft.voters), f"committed entry {index}")
        self.on_moment("committed" if mark.term == raft.term else "inherited", name)

    def sent(self, process: "Process", peer: str, message: Message) -> None:
        name, dossier = process.name, self.dossiers[process.name]
        match message:
            case Appended(term=term, index=index) if term == process.replica.raft.term:
                dossier.acknowledged = max(dossier.acknowledged, index)
            case VoteRequest(trial=False):
                self._voted(dossier, name, message.term, name)
            case VoteReply(trial=False, granted=True):
                self._voted(dossier, name, message.term, peer)
            case Cosignature(size=size):
                self._signed(dossier, name, size)
            case CosignRequest():
                self.check_note(name, message.note)
                self._signed(dossier, name, split_note(message.note)[0].size)

    def _voted(self, dossier: _Dossier, name: str, term: int, candidate: str) -> None:
        _require(not dossier.is_amnesic, "log-kept", f"{name} votes on a log that it has lost")
        if dossier.vote != (term, candidate):
            _require(term > dossier.vote[0], "one-vote", f"{name} votes for {candidate} too in term {term}")
            dossier.vote = (term, candidate)
            self._world.say(name, f"votes for {candidate} in term {term}")
            self.on_moment("voted", name)

    def begin_epoch(self, height: int, term: int) -> None:
        """The organisations abandon all after that block, and every node starts on a new store."""
        self.committed[height + 1 :] = [(term, term)]
        self.blocks = {each: block for each, block in self.blocks.items() if each <= height}
        self.recorded = {id: each for id, each in self.recorded.items() if each.position < self.blocks[height].size}
        self.dossiers.clear()

    # The ledger.

    def applied(self, process: "Process", blocks: list[Applied]) -> None:
        for block, transactions, deferred, _ in blocks:
            if block.height not in self.blocks:
                self._world.reach("blocks", process.name, f"applies block {block.height}, to leaf {block.size - 1}")
                if deferred:
                    self._world.reach("transactions deferred")
            self._agree(process.name, block)
            for recorded in transactions:
                first = self.recorded.setdefault(recorded.id, recorded).position
                _require(first == recorded.position, "exactly-once", f"leaf {recorded.position} repeats leaf {first}")
        self._learn_node_set(process)

    def _agree(self, name: str, block: BlockRow) -> None:
        same = self.blocks.setdefault(block.height, block) == block
        _require(same, "same-ledger", f"block {block.height} of {name} is not that of the others")
        self._roots[block.size] = block.root

    def _learn_node_set(self, process: "Process") -> None:
        if process.replica.execution.era.nodes.number > self.era.nodes.number:
            self.trust.extend(cast.CHAIN, process.store.ledger.transitions())
            nodes = self.era.nodes
            self._world.reach("node set changes", process.name, f"node set {nodes.number}: {', '.join(nodes.voters)}")

    # Signatures and receipts.

    def _signed(self, dossier: _Dossier, name: str, size: int) -> None:
        _require(size in self._roots, "no-conflict", f"{name} signs a tree of {size} leaves, which no block ends")
        dossier.signed_size = max(dossier.signed_size, size)

    def check_note(self, name: str, note: bytes) -> None:
        checkpoint = split_note(note)[0]
        same = self._roots.get(checkpoint.size) == checkpoint.root
        _require(same, "no-conflict", f"{name} holds a checkpoint at {checkpoint.size} of another history")

    def check_receipt(self, name: str, transaction: Transaction, proof: Proof) -> Proved:
        """As a client would, from the genesis file; then that no power cut could take the transaction away."""
        try:
            proved = self.trust.check_proof(cast.CHAIN, proof)
        except WaysealError as error:
            raise Violation("valid-receipt", f"a receipt from {name} does not verify: {error}") from None
        _require(proved.leaf.header == transaction.header, "valid-receipt", f"{name} gives another leaf's receipt")
        self.check_note(name, proof.checkpoint)
        first = self.recorded.get(transaction_id(transaction.header))
        _require(first is None or first.leaf == proof.leaf, "exactly-once", f"{name} gives a second outcome")
        for cosigner, time_s in proved.cosigned.times_s.items():
            honest = time_s * 1000 <= self._sim.machines[cosigner].latest_clock_ms()
            _require(honest, "clock", f"{cosigner} cosigns with a time that its clock has not shown")
        voters = len(self.trust.era_of(cast.CHAIN, proof.checkpoint).nodes.voters)
        for data in (transaction.header, None if proved.leaf.outcome.error else transaction.payload):
            if data:
                self._require_durable(data, voters, f"acknowledged leaf {proof.position}")
        self.on_moment("acknowledged", name)
        return proved

    def _require_durable(self, data: bytes, voters: int, what: str) -> None:
        drives = [machine.drive for machine in self._sim.machines.values()]
        copies = sum(drive.is_rotten or drive.keeps(data) for drive in drives)
        _require(2 * copies > voters, "durable", f"{what} is synced on {copies} disks, with {voters} voters")
