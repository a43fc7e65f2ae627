"""A transaction's way from any node to its receipt.

Each node first looks for it in its own ledger. If it is new, a follower forwards it, and the leader tries it out and
proposes it. Either way the node that was asked waits to see it in a block of its own ledger, then for a checkpoint
over that block. Anything unfinished starts again when the leader changes; execution skips a second copy.

A follower passes on no refusal that its own ledger does not bear out, and shuns a leader that keeps to one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Literal

from wayseal_consensus.raft import Raft
from wayseal_node.proposal import Proposal, are_light, weight_of
from wayseal_node.replica.barriers import LEADERLESS_TICKS, Barriers, no_leader
from wayseal_node.replica.execution import Execution
from wayseal_node.replica.host import TICK_MS, Host
from wayseal_node.replica.messages import Declined, Forward
from wayseal_node.replica.witness import Receipted
from wayseal_node.store.ledger import Applied, Ledger, Offer
from wayseal_protocol.api import Failure
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.leaf import Proof
from wayseal_protocol.merkle import Tree
from wayseal_protocol.transaction import Transaction, check_transaction, transaction_id

Reply = Callable[[Proof | WaysealError], None]

MAX_PENDING_WEIGHT = 48 << 20
BLOCK_WEIGHT = 2 << 20
_BLOCKS_IN_FLIGHT = 2
_WORTHY_WEIGHT = 1 << 20
_FORWARD_AGAIN_TICKS = 2000 // TICK_MS
_GIVE_UP_TICKS = 10_000 // TICK_MS
_MAX_SNUBS = 3
"""One can be a race with a change of state, or a lost message."""


class _Stage(Enum):
    QUEUED = auto()
    EXAMINING = auto()
    FORWARDED = auto()
    DOUBTED = auto()
    PROPOSED = auto()
    RECORDED = auto()
    FINISHED = auto()


@dataclass(slots=True)
class _Pending:
    offer: Offer
    weight: int
    since_tick: int
    stage: _Stage = _Stage.QUEUED
    replies: list[Reply] = field(default_factory=list)
    forwarders: tuple[str, ...] = ()
    forwarded_tick: int = 0
    declines: int = 0
    silences: int = 0
    """How often this leader has refused it, and how often it has not answered."""
    state_is_current: bool = False
    """A refusal is final only from a ledger that holds all that was committed when the transaction arrived."""
    position: int = 0
    leaf: bytes = b""


_Finding = Proof | tuple[int, bytes] | WaysealError | Literal["later"] | None
"""Already receipted; recorded at this position with this leaf; refused; past the block's gas; or new."""


class Intake:
    def __init__(
        self,
        raft: Raft[Proposal],
        ledger: Ledger,
        execution: Execution,
        barriers: Barriers,
        host: Host,
        receipted: Callable[[], Receipted],
        shun: Callable[[str, str, str], None],
    ) -> None:
        self._raft = raft
        self._ledger = ledger
        self._execution = execution
        self._barriers = barriers
        self._host = host
        self._receipted = receipted
        self._shun = shun
        self._tick = 0
        self._leader: tuple[int, str | None] = (0, None)
        self._pending: dict[bytes, _Pending] = {}
        self.weight = 0
        self._queue: dict[bytes, _Pending] = {}
        self._recorded: list[_Pending] = []
        self._examining = False

    def _add(self, transaction: Transaction) -> _Pending:
        header = check_transaction(transaction, self._ledger.network, self._ledger.chain)
        id = transaction_id(transaction.header)
        pending = self._pending.get(id)
        if pending is None:
            if self.weight > MAX_PENDING_WEIGHT:
                raise Unavailable("busy", "the node has too many transactions waiting")
            if header.payload and header.chain == "notary":
                self._host.require_room()
            pending = _Pending(Offer(id, transaction, header), weight_of([transaction]), self._tick)
            self._pending[id] = self._queue[id] = pending
            self.weight += pending.weight
        return pending

    def submit(self, transaction: Transaction, reply: Reply) -> None:
        try:
            self._add(transaction).replies.append(reply)
        except WaysealError as error:
            reply(error)

    def receive(self, sender: str, message: Forward | Declined) -> None:
        if isinstance(message, Declined):
            pending = self._pending.get(message.transaction)
            if pending and pending.stage is _Stage.FORWARDED and sender == self._raft.leader:
                if message.failure.retry:
                    self._finish(pending, message.failure.error())
                else:
                    pending.declines += 1
                    self._doubt(pending, 0)
        elif self._raft.leading:
            for transaction in message.transactions:
                try:
                    pending = self._add(transaction)
                except WaysealError as error:
                    self._host.send(sender, Declined(transaction_id(transaction.header), Failure.of(error)))
                else:
                    pending.forwarders = tuple(dict.fromkeys((*pending.forwarders, sender)))

    def _finish(self, pending: _Pending, result: Proof | WaysealError | None) -> None:
        id = pending.offer.id
        pending.stage = _Stage.FINISHED
        del self._pending[id]
        self._queue.pop(id, None)
        self.weight -= pending.weight
        if isinstance(result, WaysealError):
            for peer in pending.forwarders:
                self._host.send(peer, Declined(id, Failure.of(result)))
        if result is not None:
            for reply in pending.replies:
                reply(result)

    def fail_all(self, error: WaysealError) -> None:
        for pending in list(self._pending.values()):
            self._finish(pending, error)

    def _requeue(self, pending: _Pending) -> None:
        pending.stage = _Stage.QUEUED
        self._queue[pending.offer.id] = pending

    def tick(self) -> None:
        self._tick += 1
        for pending in list(self._pending.values()):
            waited = self._tick - pending.since_tick
            if waited > LEADERLESS_TICKS and self._raft.leader is None:
                self._finish(pending, no_leader())
            elif waited > _GIVE_UP_TICKS:
                if pending.silences >= _MAX_SNUBS and pending.stage is not _Stage.RECORDED:
                    # An overloaded leader looks the same, so it is not shunned for this.
                    self._host.alarm("unanswered", peer=self._raft.leader, transaction=pending.offer.id.hex())
                self._finish(pending, Unavailable("stalled", "the chain gave no receipt in time"))
            elif pending.stage is _Stage.FORWARDED and self._tick - pending.forwarded_tick > _FORWARD_AGAIN_TICKS:
                pending.silences += 1
                self._requeue(pending)

    def _may_propose(self) -> bool:
        """The group commit. A block costs as much as several transactions, so arrivals gather while one is under way.

        They wait for its receipt, unless they are already worth a block or a tick has passed.
        """
        raft = self._raft
        if not raft.accepts_proposals or raft.log.last_index - self._execution.queued_height >= _BLOCKS_IN_FLIGHT:
            return False
        return (
            raft.log.last_index <= self._receipted().height
            or next(iter(self._queue.values())).since_tick < self._tick
            or sum([pending.weight for pending in self._queue.values()]) >= _WORTHY_WEIGHT
        )

    def flush(self) -> None:
        raft = self._raft
        if self._leader != (raft.term, raft.leader):
            self._leader = (raft.term, raft.leader)
            for pending in list(self._pending.values()):
                pending.forwarders, pending.state_is_current, pending.declines, pending.silences = (), False, 0, 0
                if not pending.replies:
                    self._finish(pending, None)
                elif pending.stage is not _Stage.RECORDED:
                    self._requeue(pending)
        if not self._queue or self._examining or raft.leader is None:
            return
        if raft.leading and not self._may_propose():
            return
        batch, weight = [], 0
        for pending in self._queue.values():
            batch.append(pending)
            weight += pending.weight
            if weight >= BLOCK_WEIGHT:
                break
        for pending in batch:
            pending.stage = _Stage.EXAMINING
            del self._queue[pending.offer.id]
        self._examining = True
        offers = [(each.offer, bool(raft.leading or each.declines)) for each in batch]
        job = partial(self._examine, offers, self._host.now_ms())
        light = are_light(self._ledger.chain, [each.offer.transaction for each in batch])
        self._host.run(job, partial(self._examined, batch, self._leader), light)

    def _examine(self, offers: list[tuple[Offer, bool]], time_ms: int) -> list[_Finding]:
        """A job on the store. Each offer comes with whether to try it out if it is new."""
        ledger, findings, new = self._ledger, list[_Finding](), []
        for at, (offer, try_out) in enumerate(offers):
            position = ledger.position(offer.id)
            if position is None:
                findings.append(None)
                if try_out:
                    new.append(at)
            else:
                proofs = ledger.proofs([position])
                findings.append(proofs[0] if proofs else (position, ledger.leaf(position)))
        if new:
            tried = ledger.try_out([offers[at][0] for at in new], time_ms)
            for count, at in enumerate(new):
                findings[at] = tried[count] if count < len(tried) else "later"
        return findings

    def _examined(self, batch: list[_Pending], leader: tuple[int, str | None], findings: list[_Finding]) -> None:
        self._examining = False
        raft, new = self._raft, []
        unchanged = leader == (raft.term, raft.leader) and (raft.accepts_proposals or not raft.leading)
        for pending, finding in zip(batch, findings, strict=True):
            if pending.stage is not _Stage.EXAMINING:
                continue
            if isinstance(finding, Proof):
                self._finish(pending, finding)
            elif isinstance(finding, tuple):
                self._record(pending, *finding)
            elif not unchanged or finding == "later":
                self._requeue(pending)
            elif finding is None and pending.declines >= _MAX_SNUBS and pending.state_is_current and leader[1]:
                reason = f"the leader keeps refusing transaction {pending.offer.id.hex()}, which this ledger admits"
                self._finish(pending, Unavailable("censored", reason))
                self._shun(leader[1], "censorship", reason)
            elif finding is None:
                new.append(pending)
            elif pending.state_is_current:
                self._finish(pending, finding)
            else:
                self._doubt(pending, raft.log.last_index + bool(new) if raft.leading else 0)
        if new:
            self._send_on(new)
        self.release()

    def _send_on(self, batch: list[_Pending]) -> None:
        raft, transactions = self._raft, [pending.offer.transaction for pending in batch]
        for pending in batch:
            pending.stage, pending.forwarded_tick = _Stage.PROPOSED if raft.leading else _Stage.FORWARDED, self._tick
        if raft.leading:
            raft.propose(Proposal(self._host.now_ms(), transactions), sum([pending.weight for pending in batch]))
        elif raft.leader:
            self._host.send(raft.leader, Forward(transactions))

    def _doubt(self, pending: _Pending, height: int) -> None:
        pending.stage = _Stage.DOUBTED
        self._barriers.add(partial(self._try_again, pending), height)

    def _try_again(self, pending: _Pending, error: Unavailable | None) -> None:
        if pending.stage is _Stage.DOUBTED:
            pending.state_is_current = error is None
            self._requeue(pending)

    def on_applied(self, blocks: list[Applied]) -> None:
        if self._pending:
            for block in blocks:
                for recorded in block.transactions:
                    if pending := self._pending.get(recorded.id):
                        self._record(pending, recorded.position, recorded.leaf)
                for id in block.deferred:
                    if (pending := self._pending.get(id)) and pending.stage is _Stage.PROPOSED:
                        self._requeue(pending)

    def _record(self, pending: _Pending, position: int, leaf: bytes) -> None:
        if not pending.replies:
            self._finish(pending, None)
        elif pending.stage is not _Stage.RECORDED:
            self._queue.pop(pending.offer.id, None)
            pending.stage, pending.position, pending.leaf = _Stage.RECORDED, position, leaf
            self._recorded.append(pending)

    def release(self) -> None:
        """Give receipts for all that the newest checkpoint covers."""
        if not self._recorded:
            return
        _, size, note = self._receipted()
        tree, era = Tree(self._ledger.subtree, size), self._execution.era.nodes.number
        waiting, self._recorded = self._recorded, []
        for pending in waiting:
            if pending.stage is not _Stage.RECORDED:
                continue
            if pending.position < size:
                self._finish(
                    pending, Proof(pending.position, pending.leaf, tree.inclusion(pending.position), note, era)
                )
            else:
                self._recorded.append(pending)
