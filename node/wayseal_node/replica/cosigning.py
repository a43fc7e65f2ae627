"""Turning committed blocks into cosigned checkpoints.

The leader signs its newest block as the log and asks the other voters to cosign. With enough answers it publishes
the checkpoint. One round is open at a time, so under load each covers all the blocks that came during the last.

The first round of each tick involves every node. Further ones ask only as many voters as are needed, and go at once
only to the nodes where someone is waiting. The next tick asks the other voters, and tells the other nodes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from wayseal_consensus.leader import Leader
from wayseal_consensus.raft import Raft
from wayseal_node.proposal import Proposal
from wayseal_node.replica.execution import Execution
from wayseal_node.replica.host import TICK_MS, Host
from wayseal_node.replica.messages import Cosignature, CosignRequest, Published
from wayseal_node.replica.witness import Opened, Receipted, Witness
from wayseal_protocol.errors import Unproved
from wayseal_protocol.note import join_note, split_note

_RETRY_TICKS = 200 // TICK_MS
_REPUBLISH_TICKS = 1000 // TICK_MS
_WAITING_TICKS = 2
_LAGGARD_TICKS = 5000 // TICK_MS
_MAX_OPEN = 16
_MAX_FAILED_OPENS = 10
_NEVER = 1 << 63


@dataclass(slots=True)
class _Round:
    opened: Opened
    lines: dict[str, bytes]
    chosen: list[str] = field(default_factory=list)
    spare: list[str] = field(default_factory=list)
    """The voters that were asked in place of all, and those yet to be asked."""


class _Heard(NamedTuple):
    sender: str
    height: int
    note: bytes


class Cosigning:
    def __init__(
        self,
        raft: Raft[Proposal],
        execution: Execution,
        witness: Witness,
        host: Host,
        on_receipted: Callable[[], None],
    ) -> None:
        self._raft = raft
        self._execution = execution
        self._witness = witness
        self._host = host
        self._on_receipted = on_receipted
        self.receipted = witness.receipted
        self._tick = 0
        self._rounds: dict[int, _Round] = {}
        self._opening = False
        self._failed_opens = 0
        self._opened_at = (-_RETRY_TICKS, -1)
        """The tick and the height of the last try."""
        self._published_tick = -1
        self._untold: set[str] = set()
        """The followers that have not been sent the newest checkpoint."""
        self._waiting_until: dict[str, int] = {}
        self._lagging_until: dict[str, int] = {}
        """A voter that was chosen and then overtaken is chosen last, so that it cannot hold up every round."""
        self._requests: dict[int, _Heard] = {}
        self._published: dict[int, _Heard] = {}
        """Both by tree size, until the ledger gets there."""

    def tick(self) -> None:
        self._tick += 1
        if not (leading := self._raft.leading):
            self._rounds.clear()
            self._untold.clear()
            return
        for round in self._rounds.values():
            spare, round.spare = round.spare, []
            self._ask(round, spare)
        if self._tick % _REPUBLISH_TICKS == 0 and self.receipted.note:
            self._untold.update(leading.followers)
        self._tell(self._untold)

    def expect(self, peer: str) -> None:
        """A follower has a caller who will want a receipt."""
        self._waiting_until[peer] = self._tick + _WAITING_TICKS
        if peer in self._untold:
            self._tell([peer])

    def _send_with_commit(self, peers: Iterable[str], message: CosignRequest | Published) -> None:
        """The commit notice leaves with it, so that a follower executes the block and deals with this in one go."""
        if leading := self._raft.leading:
            for peer in peers:
                if peer in leading.followers:
                    self._host.send(peer, leading.heartbeat(peer))
                    self._host.send(peer, message)

    def _tell(self, peers: Iterable[str]) -> None:
        if peers := sorted(peers):
            self._untold.difference_update(peers)
            self._send_with_commit(peers, Published(self.receipted.height, self.receipted.note))

    def _ask(self, round: _Round, voters: list[str]) -> None:
        _, block, text, log_line, _ = round.opened
        self._send_with_commit(voters, CosignRequest(block.height, join_note(text, [log_line])))

    def flush(self) -> None:
        height = self._execution.queued_height
        if self._raft.leading and not self._opening and height > self.receipted.height:
            tick, tried_height = self._opened_at
            if self._tick - tick >= _RETRY_TICKS or (not self._rounds and height > tried_height):
                self._opening, self._opened_at = True, (self._tick, height)
                self._open(self._raft.leading)
        if self._published:
            for size in self._reached(self._published):
                self._examine(self._published, size)
        if self._requests and (sizes := self._reached(self._requests)):
            for size in sizes[:-1]:
                del self._requests[size]
            self._examine(self._requests, sizes[-1])

    # As the leader.

    def _open(self, leading: Leader[Proposal]) -> None:
        era, followers = self._execution.era, leading.followers
        voters = [voter for voter in era.nodes.voters if voter in followers]
        if self._published_tick == self._tick:
            voters.sort(key=lambda voter: (self._lagging_until.get(voter, 0) > self._tick, -followers[voter].match))
            del voters[era.cosigners - 1 :]
        # They execute the block while this node does, and while it syncs its pledge.
        for voter in voters:
            self._host.send(voter, leading.heartbeat(voter))
        self._host.run(partial(self._witness.open, self._host.now_ms() // 1000), partial(self._opened, voters))

    def _opened(self, chosen: list[str], opened: Opened | None) -> None:
        self._opening = False
        if not self._raft.leading:
            return
        waits_for_handover = (
            self._execution.announcement and self.receipted.height >= self._execution.announcement.height
        )
        self._failed_opens = 0 if opened or waits_for_handover else self._failed_opens + 1
        if self._failed_opens >= _MAX_FAILED_OPENS:
            # It lacks a payload or its keys. Another voter may not.
            self._failed_opens = 0
            self._raft.leading.hand_over(None)
        if opened is None:
            return
        round = self._rounds.setdefault(opened.block.size, _Round(opened, {self._raft.name: opened.own_line}))
        if len(self._rounds) > _MAX_OPEN:
            del self._rounds[min(self._rounds)]
        voters = [voter for voter in opened.era.nodes.voters if voter not in round.lines]
        round.spare = [voter for voter in voters if voter not in chosen]
        round.chosen = chosen if round.spare else []
        self._ask(round, [voter for voter in voters if voter in chosen])
        self._publish_if_complete(round)

    def _on_cosignature(self, sender: str, message: Cosignature) -> None:
        round = self._rounds.get(message.size)
        if round and sender not in round.lines:
            if list(round.opened.era.signers(round.opened.text, [message.line])[1]) != [sender]:
                raise Unproved("bad-note", "the line is not that node's cosignature")
            round.lines[sender] = message.line
            self._publish_if_complete(round)

    def _publish_if_complete(self, round: _Round) -> None:
        era, block, text, log_line, _ = round.opened
        if len(round.lines) >= era.cosigners:
            self._rounds = {size: each for size, each in self._rounds.items() if size > block.size}
            receipted = Receipted(block.height, block.size, join_note(text, [log_line, *round.lines.values()]))
            self._advance(receipted)
            for voter in round.chosen:
                if voter not in round.lines:
                    self._lagging_until[voter] = self._tick + _LAGGARD_TICKS
            self._untold.update(self._raft.leading.followers if self._raft.leading else ())
            is_first, self._published_tick = self._published_tick != self._tick, self._tick
            self._tell([peer for peer in self._untold if is_first or self._waiting_until.get(peer, 0) > self._tick])
            self._host.run(partial(self._witness.keep, receipted), lambda _: self._host.on_checkpoint(), True)

    def _advance(self, receipted: Receipted) -> None:
        if receipted.size > self.receipted.size:
            self.receipted = receipted
            self._on_receipted()

    # As a follower.

    def receive(self, sender: str, message: CosignRequest | Cosignature | Published) -> None:
        try:
            if isinstance(message, Cosignature):
                self._on_cosignature(sender, message)
            elif message.note != self.receipted.note:
                waiting = self._requests if isinstance(message, CosignRequest) else self._published
                # Room is made among the newest, so that a node far behind still reaches one that it has kept.
                if len(waiting) >= _MAX_OPEN:
                    del waiting[max(waiting)]
                waiting[split_note(message.note)[0].size] = _Heard(sender, message.height, message.note)
        except Unproved as error:
            self._host.alarm("bad_checkpoint", peer=sender, reason=error.message)

    def _reached(self, waiting: dict[int, _Heard]) -> list[int]:
        height, tip = self._execution.queued_height, self._execution.tip
        return sorted(size for size, heard in waiting.items() if heard.height <= height or size <= tip.size)

    def _examine(self, waiting: dict[int, _Heard], size: int) -> None:
        heard, witness, time_s = waiting.pop(size), self._witness, self._host.now_ms() // 1000
        is_request = waiting is self._requests

        def job() -> Receipted | bytes | Unproved | _Heard | None:
            if witness.is_ahead(size):
                return heard._replace(height=_NEVER)
            try:
                return witness.cosign(heard.note, time_s) if is_request else witness.adopt(heard.note)
            except Unproved as error:
                return error

        def then(result: Receipted | bytes | Unproved | _Heard | None) -> None:
            match result:
                case bytes():
                    self._host.send(heard.sender, Cosignature(size, result))
                case Receipted():
                    self._advance(result)
                    self._host.on_checkpoint()
                case _Heard():
                    # The sender's tree is larger at that height than this node's. It can be judged later.
                    waiting.setdefault(size, result)
                case Unproved():
                    event = "fork" if result.code == "fork" else "bad_checkpoint"
                    self._host.alarm(event, peer=heard.sender, reason=result.message)

        self._host.run(job, then, not is_request)
