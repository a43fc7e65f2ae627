"""One term's leadership: replication, commitment, confirmation of reads, and handing over."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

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
)
from wayseal_consensus.progress import Progress
from wayseal_consensus.state import Settings

T = TypeVar("T")


class Read(NamedTuple):
    round: int
    """The first round of heartbeats that left after the read arrived."""
    reader: str
    life: int
    id: int


class Leader(Generic[T]):
    def __init__(
        self, name: str, term: int, log: Log[T], settings: Settings, send: Callable[[str, Message], None]
    ) -> None:
        self._name = name
        self._term = term
        self._log = log
        self._settings = settings
        self._send = send
        self._voters: tuple[str, ...] = ()
        self.followers: dict[str, Progress] = {}
        self.first_index = log.last_index + 1
        """This term's first entry. Until it commits, the leader does not know all that earlier ones committed."""
        self._round = 0
        self._beat_ticks = 0
        self._reads: deque[Read] = deque()
        self.successor: str | None = None
        self._handing_ticks = 0

    def set_members(self, voters: tuple[str, ...], everyone: Iterable[str]) -> None:
        self._voters = voters
        last = self._log.mark(self._log.last_index)
        self.followers = {name: self.followers.get(name) or Progress(last) for name in everyone if name != self._name}
        if self.successor not in voters:
            self.successor = None

    def _quorum_value(self, own: int, of: Callable[[Progress], int]) -> int:
        """The greatest value that a majority of voters have reached."""
        values = sorted([own if name == self._name else of(self.followers[name]) for name in self._voters])
        return values[(len(values) - 1) // 2]

    def has_quorum(self) -> bool:
        return -self._quorum_value(0, lambda progress: -progress.silent_ticks) <= self._settings.election_ticks

    def advance_commit(self) -> None:
        index = self._quorum_value(self._log.synced, lambda progress: progress.match)
        # An earlier term's entry can still be overwritten however many hold it, so it commits only under a new one.
        if index >= self.first_index and index > self._log.commit:
            self._log.commit = index

    def tick(self) -> None:
        for progress in self.followers.values():
            progress.silent_ticks += 1
        self._handing_ticks += 1
        if self._handing_ticks > self._settings.election_ticks:
            self.successor = None
        self._beat_ticks += 1
        if self._beat_ticks >= self._settings.heartbeat_ticks:
            self._beat_ticks = 0
            self.beat()
            self._probe_stalled()
            self._invite()

    def beat(self, *, wants_reply: bool = True) -> None:
        self._round += wants_reply
        for name in self.followers:
            self._send(name, self.heartbeat(name, self._round if wants_reply else 0))

    def heartbeat(self, name: str, round: int = 0) -> Heartbeat:
        """With no round, it only tells a follower what is committed."""
        progress = self.followers[name]
        return Heartbeat(self._term, self._log.mark(self._log.commit), round, progress.life, progress.needed)

    def _probe_stalled(self) -> None:
        """An empty append queues behind the real ones: a slow follower accepts it, and one that lost some cannot."""
        for name, progress in self.followers.items():
            alive = progress.silent_ticks <= self._settings.election_ticks
            if alive and progress.match_at_last_beat == progress.match < self._log.last_index:
                self._send(name, Append(self._term, progress.attempt, progress.sent, [], self._log.commit))
            progress.match_at_last_beat = progress.match

    def replicate(self) -> list[tuple[str, int]]:
        """Send what there is room for. Returns the followers that need entries from the ledger, and from where."""
        log, settings, loads = self._log, self._settings, []
        for name, progress in self.followers.items():
            while (
                progress.sent.index < log.last_index
                and not progress.loading
                and progress.in_flight_weight < settings.in_flight_weight
                and len(progress.in_flight) < settings.in_flight_messages
            ):
                first = progress.sent.index + 1
                if first > log.base.index:
                    self._send_entries(name, log.slice(first, log.last_index, settings.message_weight))
                else:
                    progress.loading = True
                    loads.append((name, first))
        return loads

    def loaded(self, name: str, first: int, entries: list[Entry[T]]) -> None:
        if progress := self.followers.get(name):
            progress.loading = False
            if first == progress.sent.index + 1:
                self._send_entries(name, entries)

    def _send_entries(self, name: str, entries: list[Entry[T]]) -> None:
        progress = self.followers[name]
        self._send(name, Append(self._term, progress.attempt, progress.sent, entries, self._log.commit))
        progress.send(
            Mark(entries[-1].term, progress.sent.index + len(entries)), sum(entry.weight for entry in entries)
        )

    def receive(self, name: str, reply: Appended | Mismatch | HeartbeatReply) -> None:
        progress = self.followers.get(name)
        if progress is None or reply.life < progress.life:
            return
        if reply.life > progress.life:
            progress.life, progress.needed, progress.match = reply.life, self._log.last_index, 0
        progress.silent_ticks = 0
        match reply:
            case Appended(index=index) if index <= self._log.last_index:
                progress.acknowledge(index)
                self.advance_commit()
                if name == self.successor:
                    self._invite()
            case Mismatch(attempt=progress.attempt, commit=commit) if commit.index <= self._log.last_index:
                progress.restart(commit)
            case HeartbeatReply(round=round) if round <= self._round:
                progress.round = max(progress.round, round)

    def read(self, reader: str, life: int, id: int) -> None:
        if len(self._reads) < self._settings.max_reads:
            self._reads.append(Read(self._round + 1, reader, life, id))

    def confirm_reads(self) -> list[Read]:
        """The reads for which a majority has since confirmed this leader. Its commit index now covers them."""
        if not self._reads or self._log.commit < self.first_index:
            return []
        # One round at a time, so that reads that arrive meanwhile share the next.
        if self._reads[0].round > self._round:
            self.beat()
        confirmed, reads = self._quorum_value(self._round, lambda progress: progress.round), []
        while self._reads and self._reads[0].round <= confirmed:
            reads.append(self._reads.popleft())
        if self._reads and self._reads[0].round > self._round:
            self.beat()
        return reads

    def hand_over(self, name: str | None) -> None:
        """Stop taking proposals for a while, and invite `name`, or the best placed voter, once it has the log."""
        others = [voter for voter in self._voters if voter != self._name and name in (None, voter)]
        if others:
            self.successor = max(others, key=self._fitness)
            self._handing_ticks = 0
            self._invite()

    def _fitness(self, name: str) -> tuple[bool, int]:
        progress = self.followers[name]
        return progress.silent_ticks <= 2 * self._settings.heartbeat_ticks, progress.match

    def _invite(self) -> None:
        log = self._log
        if self.successor and self.followers[self.successor].match == log.last_index == log.commit:
            self.beat(wants_reply=False)
            self._send(self.successor, Invite(self._term))
