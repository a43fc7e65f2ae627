"""What a leader knows of one follower."""

from collections import deque
from dataclasses import dataclass, field

from wayseal_consensus.messages import Mark


@dataclass(slots=True)
class Progress:
    sent: Mark
    """The last entry sent. Replication is optimistic: it goes on from here until the follower reports a mismatch."""
    match: int = 0
    """The follower has synced the leader's log up to here."""
    attempt: int = 0
    """Raised on each restart of replication, so that the mismatches already under way do not restart it again."""
    in_flight: deque[tuple[int, int]] = field(default_factory=deque)
    """The last index and the weight of each unanswered message."""
    in_flight_weight: int = 0
    loading: bool = False
    """The host is reading entries for this follower from the ledger."""
    life: int = 0
    needed: int = 0
    round: int = 0
    silent_ticks: int = 0
    match_at_last_beat: int = -1

    def restart(self, sent: Mark) -> None:
        self.sent = sent
        self.attempt += 1
        self.in_flight.clear()
        self.in_flight_weight = 0

    def send(self, last: Mark, weight: int) -> None:
        self.sent = last
        self.in_flight.append((last.index, weight))
        self.in_flight_weight += weight

    def acknowledge(self, index: int) -> None:
        self.match = max(self.match, index)
        while self.in_flight and self.in_flight[0][0] <= index:
            self.in_flight_weight -= self.in_flight.popleft()[1]
