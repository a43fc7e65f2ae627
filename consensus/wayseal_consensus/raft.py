"""A Raft node, with pre-vote, check-quorum, read index and learners.

The host feeds it ticks, messages and proposals. After any of those it calls `flush`, sends `take_messages`, and
syncs `take_write`, one write at a time. A message that promises something about the disk waits inside that write.

Members change when the host applies the entry that changes them, by one voter at a time, and the host must not
propose a change before it has applied the last. A node stands for election only when it has applied all that it
knows to be committed, so it is at most one change behind, and its majority meets every other.

There are no snapshots. An applied entry can always be read back from the host's ledger, so a follower that is far
behind gets ordinary appends.
"""

from collections.abc import Callable, Iterable
from typing import Generic, Literal, TypeVar

from wayseal_consensus.leader import Leader
from wayseal_consensus.log import Log
from wayseal_consensus.messages import (
    Append,
    Appended,
    Entry,
    Heartbeat,
    HeartbeatReply,
    Invite,
    Mark,
    Message,
    Mismatch,
    ReadReply,
    ReadRequest,
    VoteReply,
    VoteRequest,
)
from wayseal_consensus.state import Ballot, Outgoing, Settings, Write

T = TypeVar("T")

_MAX_HELD_MESSAGES = 4096
_MAX_BACKOFF = 8


class Raft(Generic[T]):
    def __init__(
        self,
        name: str,
        ballot: Ballot,
        log: Log[T],
        settings: Settings,
        draw: Callable[[int, int], int],
        blank: Callable[[], T],
    ) -> None:
        """`ballot` must be synced, in a new life. `draw` picks an integer in a closed range, and `blank` makes the
        data of the entry with which a leader opens its term."""
        self.name = name
        self.ballot = self._written_ballot = ballot
        self.log = log
        self._settings = settings
        self._draw = draw
        self._blank = blank
        self.voters: tuple[str, ...] = ()
        self._everyone: tuple[str, ...] = ()
        self.leader: str | None = None
        self.leading: Leader[T] | None = None
        self._votes: set[str] | None = None
        self._trial = False
        self._invited = False
        self._failed_elections = 0
        self._ticks = 0
        self._timeout_ticks = 0
        self._matched = 0
        """How far the log is known to equal that of this term's leader."""
        self._heard_commit = Mark(0, 0)
        self._messages: list[Outgoing] = []
        self._held: list[Outgoing] = []
        self._reads: list[tuple[int, int]] = []
        self._reset_timer(hasty=True)

    @property
    def term(self) -> int:
        return self.ballot.term

    @property
    def role(self) -> Literal["leader", "follower", "candidate", "learner"]:
        if self.leading:
            return "leader"
        if self.name not in self.voters:
            return "learner"
        return "follower" if self._votes is None else "candidate"

    @property
    def accepts_proposals(self) -> bool:
        """Whether this node leads, has applied all of earlier terms, and is not handing over."""
        leading = self.leading
        if leading is None or leading.successor or self.name not in self.voters:
            return False
        return self.log.applied >= leading.first_index

    # What the host feeds in.

    def set_members(self, voters: Iterable[str], learners: Iterable[str]) -> None:
        self.voters = tuple(voters)
        self._everyone = tuple(dict.fromkeys((*self.voters, *learners)))
        self._votes = None
        if self.leading:
            self.leading.set_members(self.voters, self._everyone)
            self.leading.advance_commit()

    def tick(self) -> None:
        self._ticks += 1
        if leading := self.leading:
            leading.tick()
            if not leading.has_quorum():
                self._follow(None)
            elif self.name not in self.voters and not leading.successor:
                leading.hand_over(None)
        elif self._ticks >= self._timeout_ticks:
            self.leader = None
            if self._may_stand():
                self._stand(trial=True)

    def propose(self, data: T, weight: int) -> None:
        assert self.accepts_proposals
        self.log.append(Entry(self.term, weight, data))

    def read(self, id: int) -> None:
        """Ask for an index that covers all committed so far. With no answer in `take_reads`, ask again."""
        if self.leading:
            self.leading.read(self.name, self.ballot.life, id)
        elif self.leader:
            self._send(self.leader, ReadRequest(self.term, self.ballot.life, id))

    def suspect(self, peer: str) -> None:
        """The host has reason to think `peer` gone. If it is not, pre-vote keeps the mistake harmless."""
        if peer == self.leader and not self.leading:
            self._follow(None)

    def applied(self, index: int) -> None:
        self.log.applied = index
        self.log.forget(self._settings.keep_weight, self._settings.keep_entries)

    def receive(self, sender: str, message: Message) -> None:
        match message:
            case VoteRequest():
                self._on_vote_request(sender, message)
            case VoteReply():
                self._on_vote_reply(sender, message)
            case _ if message.term < self.term:
                # Without this answer, a node whose term ran ahead in isolation could never rejoin.
                if isinstance(message, Heartbeat | Append):
                    self._send(sender, HeartbeatReply(self.term, self.ballot.life, 0))
            case _:
                self._enter_term(message.term)
                if self.leading:
                    self._on_message_to_leader(self.leading, sender, message)
                else:
                    self._on_message_to_follower(sender, message)

    # What the host takes out.

    def flush(self) -> list[tuple[str, int]]:
        """Turn recent proposals and reads into messages. Returns what to read from the ledger for `Leader.loaded`."""
        if self._invited and self._may_stand():
            self._stand(trial=False)
        leading = self.leading
        if leading is None:
            return []
        for read in leading.confirm_reads():
            if read.reader == self.name:
                self._reads.append((read.id, self.log.commit))
            else:
                self._send(read.reader, ReadReply(self.term, read.life, read.id, self.log.mark(self.log.commit)))
        return leading.replicate()

    def take_messages(self) -> list[Outgoing]:
        messages, self._messages = self._messages, []
        return messages

    def take_reads(self) -> list[tuple[int, int]]:
        """Each read's id, and the index that must be applied before it is served."""
        reads, self._reads = self._reads, []
        return reads

    def take_write(self) -> Write[T] | None:
        log = self.log
        ballot = None if self.ballot == self._written_ballot else self.ballot
        if ballot is None and not self._held and log.unwritten > log.last_index:
            return None
        entries = log.slice(log.unwritten, log.last_index, float("inf"))
        write = Write(log.unwritten, entries, log.commit, ballot, self._held)
        log.unwritten, self._written_ballot, self._held = log.last_index + 1, self.ballot, []
        return write

    def written(self, write: Write[T]) -> None:
        # Entries replaced since the write began have lowered `unwritten`.
        self.log.synced = min(write.first + len(write.entries), self.log.unwritten) - 1
        for peer, message in write.messages:
            if peer == self.name:
                self.receive(peer, message)
            else:
                self._send(peer, message)
        if self.leading:
            self.leading.advance_commit()

    # Elections.

    def _send(self, peer: str, message: Message) -> None:
        self._messages.append((peer, message))

    def _send_when_synced(self, peer: str, message: Message) -> None:
        if len(self._held) < _MAX_HELD_MESSAGES:
            self._held.append((peer, message))

    def _reset_timer(self, *, hasty: bool) -> None:
        settings, self._ticks = self._settings, 0
        if hasty:
            self._timeout_ticks = self._draw(1, settings.haste_ticks) + settings.haste_ticks * self._failed_elections
        else:
            self._timeout_ticks = self._draw(settings.election_ticks, settings.election_ticks * 3 // 2)

    def _follow(self, leader: str | None) -> None:
        if leader is None or leader != self.leader:
            self._failed_elections = 0 if leader else self._failed_elections
            self._reset_timer(hasty=leader is None)
        self.leader, self.leading, self._votes, self._ticks = leader, None, None, 0

    def _enter_term(self, term: int) -> None:
        if term > self.term:
            self.ballot = self.ballot._replace(term=term, vote=None)
            self._matched, self._invited = 0, False
            self._follow(None)

    def _may_stand(self) -> bool:
        return self.name in self.voters and not self.ballot.amnesic and self.log.applied == self.log.commit

    def _stand(self, *, trial: bool) -> None:
        term, invited = self.term + 1, self._invited and not trial
        if trial:
            self._failed_elections = min(self._failed_elections + 1, _MAX_BACKOFF)
        else:
            self._enter_term(term)
            self.ballot = self.ballot._replace(vote=self.name)
        self._reset_timer(hasty=trial)
        self._votes, self._trial = set(), trial
        send = self._send if trial else self._send_when_synced
        request = VoteRequest(term, self.log.mark(self.log.last_index), trial, invited)
        for voter in self.voters:
            if voter != self.name:
                send(voter, request)
        self._send_when_synced(self.name, VoteReply(term, trial, True, Mark(0, 0)))

    def _on_vote_request(self, sender: str, request: VoteRequest) -> None:
        """Even a node that thinks itself no voter answers: the candidate may know the members better."""
        leased = self.leader not in (None, sender) and not request.invited
        if not request.trial and not leased:
            self._enter_term(request.term)
        free = request.term > self.term or (request.term == self.term and self.ballot.vote in (None, sender))
        current = request.last >= self.log.mark(self.log.last_index)
        granted = free and current and not leased and not self.ballot.amnesic
        if granted and not request.trial:
            self.ballot = self.ballot._replace(vote=sender)
            self._reset_timer(hasty=False)
        reply = VoteReply(
            request.term if granted else self.term, request.trial, granted, self.log.mark(self.log.commit)
        )
        (self._send if request.trial else self._send_when_synced)(sender, reply)

    def _on_vote_reply(self, sender: str, reply: VoteReply) -> None:
        if not reply.granted:
            self._enter_term(reply.term)
        if not self.leading:
            self._learn_commit(reply.commit)
        if (
            self._votes is None
            or not reply.granted
            or (reply.trial, reply.term) != (self._trial, self.term + self._trial)
        ):
            return
        self._votes.add(sender)
        if 2 * len(self._votes.intersection(self.voters)) <= len(self.voters):
            return
        if not self._trial:
            self._lead()
        elif self._may_stand():
            self._stand(trial=False)

    def _lead(self) -> None:
        self._follow(self.name)
        self.leading = Leader(self.name, self.term, self.log, self._settings, self._send)
        self.leading.set_members(self.voters, self._everyone)
        self.log.append(Entry(self.term, 0, self._blank()))
        self.leading.beat()

    # Replication.

    def _on_message_to_leader(self, leading: Leader[T], sender: str, message: Message) -> None:
        match message:
            case Appended() | Mismatch() | HeartbeatReply():
                leading.receive(sender, message)
            case ReadRequest():
                leading.read(sender, message.life, message.id)

    def _on_message_to_follower(self, sender: str, message: Message) -> None:
        match message:
            case Append():
                self._follow(sender)
                self._on_append(sender, message)
            case Heartbeat():
                self._follow(sender)
                self._on_heartbeat(sender, message)
            case ReadReply(life=self.ballot.life):
                self._learn_commit(message.commit)
                self._reads.append((message.id, message.commit.index))
            case Invite() if sender == self.leader:
                self._invited = True

    def _learn_commit(self, commit: Mark) -> None:
        """A commit notice can overtake the entries that it is about, so the newest is kept until they arrive."""
        self._heard_commit = max(self._heard_commit, commit)
        for mark in (self._heard_commit, commit):
            if mark.index > self.log.commit and self.log.has(mark):
                self.log.commit = mark.index

    def _on_append(self, leader: str, append: Append[T]) -> None:
        log, previous = self.log, append.previous
        if previous.index > log.commit and not log.has(previous):
            self._send_when_synced(leader, Mismatch(self.term, self.ballot.life, append.attempt, log.mark(log.commit)))
            return
        log.merge(previous.index, append.entries)
        self._matched = max(self._matched, previous.index + len(append.entries))
        log.commit = max(log.commit, min(append.commit, self._matched))
        self._learn_commit(self._heard_commit)
        self._send_when_synced(leader, Appended(self.term, self.ballot.life, self._matched))

    def _on_heartbeat(self, leader: str, heartbeat: Heartbeat) -> None:
        self._learn_commit(heartbeat.commit)
        if self.ballot.amnesic and heartbeat.life == self.ballot.life and self._matched >= heartbeat.needed:
            self.ballot = self.ballot._replace(amnesic=False)
        if heartbeat.round:
            self._send(leader, HeartbeatReply(self.term, self.ballot.life, heartbeat.round))
