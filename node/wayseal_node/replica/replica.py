"""A replica: Raft, the ledger and the cosigning of one chain, joined.

The host calls `tick`, `receive`, `submit` and `barrier` as things happen, and `flush` soon after any of those and
after any job's result. Nothing here waits, so each state change runs to its end before the next begins.
"""

from functools import partial

from wayseal_consensus import messages
from wayseal_consensus.raft import Raft
from wayseal_consensus.state import Settings, Write
from wayseal_node.keys import Keyring
from wayseal_node.proposal import EPOCH_SHIFT, BlockEntry, Proposal
from wayseal_node.replica.barriers import Barriers
from wayseal_node.replica.cosigning import Cosigning
from wayseal_node.replica.execution import Execution
from wayseal_node.replica.handover import Handover
from wayseal_node.replica.host import TICK_MS, Host
from wayseal_node.replica.intake import Intake
from wayseal_node.replica.messages import Declined, Forward, Message
from wayseal_node.replica.witness import Witness
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.ledger import Applied
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.limits import MAX_CLOCK_LEAD_MS
from wayseal_protocol.transaction import check_transaction

_SHUN_TICKS = 5000 // TICK_MS
_PROBE_TICKS = 5000 // TICK_MS
_MAX_LOG_WEIGHT = 64 << 20
_MAX_TERM_LEAD = 1000
_FROM_A_VOTER = (messages.Append, messages.Heartbeat, messages.VoteRequest, messages.ReadReply, messages.Invite)
_FOR_A_CALLER = (Forward, messages.ReadRequest)


class Replica:
    def __init__(self, name: str, keyring: Keyring, store: ChainStore, host: Host, settings: Settings) -> None:
        self.store = store
        self._host = host
        self._settings = settings
        self.raft = Raft(
            name, store.pledges.ballot, store.log, settings, host.draw, lambda: Proposal(host.now_ms(), [])
        )
        self.execution = Execution(self.raft, store, host, self._on_applied)
        self.barriers = Barriers(self.raft)
        witness = Witness(name, keyring, store)
        self.cosigning = Cosigning(self.raft, self.execution, witness, host, lambda: self.intake.release())
        self.intake: Intake = Intake(
            self.raft, store.ledger, self.execution, self.barriers, host, lambda: self.cosigning.receipted, self._shun
        )
        self._handover = Handover(self.raft, keyring, store.ledger, self.execution, self.intake, host)
        self._writing = False
        self._probing = False
        self._tick = 0
        self._shunned: dict[str, int] = {}
        self._heeded: dict[str, int] = {}

    def tick(self) -> None:
        self._tick += 1
        self.raft.tick()
        self.barriers.tick()
        self.cosigning.tick()
        self.intake.tick()
        self._handover.tick()
        if self._tick % _PROBE_TICKS == 0:
            self._probe_store()

    def _probe_store(self) -> None:
        """Heartbeats need no disk, so nobody would stand against a leader whose disk hangs."""
        if leading := self.raft.leading:
            if self._probing:
                self._host.alarm("store_stalled", seconds=_PROBE_TICKS * TICK_MS // 1000)
                leading.hand_over(None)
            else:
                self._probing = True
                self._host.run(lambda: None, self._probed)

    def _probed(self, _: None) -> None:
        self._probing = False

    def receive(self, sender: str, message: Message) -> None:
        if self._shunned and self._shunned.get(sender, 0) > self._tick:
            return
        if isinstance(message, _FOR_A_CALLER):
            self.cosigning.expect(sender)
        if isinstance(message, messages.Message):
            if self._is_acceptable(sender, message):
                self.raft.receive(sender, message)
        elif isinstance(message, Forward | Declined):
            self.intake.receive(sender, message)
        else:
            self.cosigning.receive(sender, message)

    def _is_acceptable(self, sender: str, message: messages.Message) -> bool:
        raft = self.raft
        if message.term > raft.term and not self._can_exist(message.term):
            return False
        if sender not in raft.voters and not self._host.may_lead(sender):
            return not isinstance(message, _FROM_A_VOTER) and (
                message.term <= raft.term or self._heeds(sender, message)
            )
        if not isinstance(message, messages.Append) or message.term < raft.term or not message.entries:
            return True
        if raft.log.weight > _MAX_LOG_WEIGHT and message.commit > raft.log.applied < raft.log.commit:
            return False
        try:
            for index, entry in enumerate(message.entries, message.previous.index + 1):
                if index > raft.log.commit and raft.log.term(index) != entry.term:
                    self._check_entry(entry, message.term, committed=index <= message.commit)
        except WaysealError as error:
            self._shun(sender, "bad_block", error.message)
            return False
        last = message.entries[-1]
        if last.term == message.term and message.previous.index + len(message.entries) > message.commit:
            # A block that was only long on its way looks the same, so this one is not refused.
            lag_ms = self._host.now_ms() - last.data.time_ms
            if lag_ms > MAX_CLOCK_LEAD_MS:
                self._host.alarm("backdated_block", peer=sender, reason=f"it is dated {lag_ms // 1000:,} s ago")
        return True

    def _can_exist(self, term: int) -> bool:
        """A term never goes back, so one from an unproved epoch, or at an epoch's end, would stop the chain for good.

        No chain has held an election in every tick since 1970, and that bound leaves room for the next as time passes.
        """
        epoch, number = divmod(term, 1 << EPOCH_SHIFT)
        return epoch <= self._host.newest_epoch() and number <= self._host.now_ms() // TICK_MS

    def _shun(self, leader: str, event: str, reason: str) -> None:
        """Unheard, it loses its quorum and this node's lease, so that the others can elect someone else."""
        self._shunned[leader] = self._tick + _SHUN_TICKS
        self.raft.suspect(leader)
        self._host.alarm(event, peer=leader, reason=reason)

    def _heeds(self, archive: str, message: messages.Message) -> bool:
        """A node that stood for election just before it lost its vote follows no leader until the term reaches its own.

        So it may raise the term, but only once in each node set: it must not be able to keep a chain electing.
        """
        raft, number = self.raft, self.execution.era.nodes.number
        is_follower = raft.leading is not None and archive in raft.leading.followers
        is_ahead = isinstance(message, messages.HeartbeatReply) and message.term <= raft.term + _MAX_TERM_LEAD
        if not is_follower or not is_ahead or self._heeded.get(archive) == number:
            return False
        self._heeded[archive] = number
        return True

    def _check_entry(self, entry: BlockEntry, term: int, *, committed: bool) -> None:
        if entry.term > term:
            raise Refused("bad-block", "the block is from a later term than its leader's")
        if (lead_ms := entry.data.time_ms - self._host.now_ms()) > MAX_CLOCK_LEAD_MS:
            raise Refused("bad-block", f"the block is dated {lead_ms // 1000:,} s ahead of this node's clock")
        ledger = self.store.ledger
        # An old block's payload may have been erased or lost. The node then asks its other peers for it.
        for transaction in entry.data.transactions:
            check_transaction(transaction, ledger.network, ledger.chain, needs_payload=not committed)

    def flush(self) -> None:
        raft, host = self.raft, self._host
        again = True
        while again:
            self.barriers.ask()
            for peer, first in raft.flush():
                job = partial(self.store.load, first, self._settings.message_weight)
                host.run(job, partial(self._loaded, raft.term, peer, first))
            again = self.barriers.release()
        for peer, message in raft.take_messages():
            host.send(peer, message)
        if not self._writing and (write := raft.take_write()):
            self._writing = True
            host.run(partial(self.store.write, write), partial(self._written, write))
        self.execution.flush()
        self.cosigning.flush()
        self._handover.flush(self.cosigning.receipted)
        self.intake.flush()

    def _written(self, write: Write[Proposal], _: None) -> None:
        self._writing = False
        self.raft.written(write)

    def _loaded(self, term: int, peer: str, first: int, entries: list[BlockEntry]) -> None:
        if self.raft.leading and self.raft.term == term:
            self.raft.leading.loaded(peer, first, entries)

    def _on_applied(self, blocks: list[Applied]) -> None:
        self.intake.on_applied(blocks)
        self._host.on_applied(blocks)
