"""Linearizable reads: waiting until this ledger holds everything that was committed when the read arrived."""

from collections.abc import Callable
from typing import NamedTuple

from wayseal_consensus.raft import Raft
from wayseal_node.proposal import Proposal
from wayseal_node.replica.host import TICK_MS
from wayseal_protocol.errors import Unavailable

LEADERLESS_TICKS = 1000 // TICK_MS
"""After this long with no leader, callers are sent to try another node."""
_ASK_AGAIN_TICKS = 500 // TICK_MS
_GIVE_UP_TICKS = 3000 // TICK_MS


def no_leader() -> Unavailable:
    return Unavailable("no-leader", "the chain has no leader that this node can reach: a majority of nodes may be down")


class _Waiter(NamedTuple):
    then: Callable[[Unavailable | None], None]
    since_tick: int
    first_id: int
    """An answer to this or any later question covers it."""
    height: int


class Barriers:
    def __init__(self, raft: Raft[Proposal]) -> None:
        self._raft = raft
        self._tick = 0
        self._id = 0
        self._asked: tuple[int, int, str | None] | None = None
        """When, in which term and of whom the open question was asked."""
        self._unanswered: list[_Waiter] = []
        self._behind: list[_Waiter] = []

    def add(self, then: Callable[[Unavailable | None], None], height: int = 0) -> None:
        """Call `then` once the ledger is current, and at `height` at least."""
        self._unanswered.append(_Waiter(then, self._tick, self._id + 1, height))

    def ask(self) -> None:
        raft = self._raft
        if self._unanswered and raft.leader and (self._asked is None or self._asked[1:] != (raft.term, raft.leader)):
            self._id += 1
            self._asked = (self._tick, raft.term, raft.leader)
            raft.read(self._id)

    def release(self) -> bool:
        """Returns whether there is more to ask."""
        answers = self._raft.take_reads()
        for id, height in answers:
            if id == self._id:
                self._asked = None
            covered = [waiter for waiter in self._unanswered if waiter.first_id <= id]
            del self._unanswered[: len(covered)]
            self._behind += [waiter._replace(height=max(height, waiter.height)) for waiter in covered]
        if not self._behind:
            return bool(answers)
        applied = self._raft.log.applied
        ready = [waiter for waiter in self._behind if waiter.height <= applied]
        self._behind = [waiter for waiter in self._behind if waiter.height > applied]
        for waiter in ready:
            waiter.then(None)
        return bool(answers or ready)

    def tick(self) -> None:
        self._tick += 1
        if self._asked and self._tick - self._asked[0] >= _ASK_AGAIN_TICKS:
            self._asked = None
        patience = _GIVE_UP_TICKS if self._raft.leader else LEADERLESS_TICKS
        while self._unanswered and self._tick - self._unanswered[0].since_tick > patience:
            self._unanswered.pop(0).then(no_leader())
        while self._behind and self._tick - self._behind[0].since_tick > _GIVE_UP_TICKS:
            self._behind.pop(0).then(Unavailable("behind", "this node is still catching up"))
