"""The mean time from starting to extract an update until its block is out (Eq. 13 to 24)."""

import math
from dataclasses import dataclass, field

from wayseal_ml.bvib.latency.arrivals import Arrivals
from wayseal_ml.bvib.latency.channel import Channel
from wayseal_ml.bvib.latency.rate import ENCODE_S, SPACING_S, TOP_RATE, check_range, contention_s, optimal_rate
from wayseal_protocol.errors import Refused

MAX_VEHICLES = 200
MAX_SERVERS = 100


@dataclass(frozen=True)
class Setting:
    vehicles: int = 3
    """On one server."""
    servers: int = 10
    attacked: int = 0
    rate: float | None = None
    """Extractions a second. By default, the optimal rate."""
    top_rate: float = TOP_RATE
    swing: float = 0
    swing_period_s: float = 1
    encode_s: float = ENCODE_S
    spacing_s: float = SPACING_S
    server_s: float = 0.005
    """To decode, report to the leader and spread the block."""
    election_of_ten_s: float = 0.010
    """An election among ten servers. It grows with the logarithm of their number."""
    term_s: float = 600
    channel: Channel = field(default_factory=Channel)

    def __post_init__(self) -> None:
        check_range("the number of vehicles on a server", self.vehicles, 1, MAX_VEHICLES)
        check_range("the number of servers", self.servers, 1, MAX_SERVERS)
        check_range("the number of attacked servers", self.attacked, 0, self.servers)
        if self.attacked > self.most_attacked:
            raise Refused(
                "no-majority",
                f"with {self.attacked} of {self.servers} servers down, no majority is left to make a block",
            )
        for what in ("encode", "spacing", "server", "election_of_ten"):
            check_range(f"the {what.partition('_')[0]} time, in seconds,", getattr(self, f"{what}_s"), 0, 60)
        check_range("the term, in seconds,", self.term_s, 1e-3, 1e6)
        if self.election_share >= 1:
            raise Refused("bad-setting", "elections would take up the whole term: lengthen it, or shorten them")
        _ = self.arrivals

    @property
    def most_attacked(self) -> int:
        return (self.servers - 1) // 2

    @property
    def optimal_rate(self) -> float:
        return optimal_rate(self.vehicles, encode_s=self.encode_s, spacing_s=self.spacing_s, top_rate=self.top_rate)

    @property
    def arrivals(self) -> Arrivals:
        return Arrivals(self.optimal_rate if self.rate is None else self.rate, self.swing, self.swing_period_s)

    @property
    def election_s(self) -> float:
        return self.election_of_ten_s * math.log10(self.servers)

    @property
    def election_share(self) -> float:
        """Eq. 22: one election a term, and one more if the attack hits the leader."""
        return self.election_s / self.term_s * (1 + self.attacked / self.servers)


def _exposure(setting: Setting) -> float:
    return setting.arrivals.rate * contention_s(setting.vehicles, setting.spacing_s)


def collision_chance(setting: Setting) -> float:
    """Eq. 16. It is the chance of any collision in the cell, which the paper charges to every vehicle."""
    return -math.expm1(-_exposure(setting))


def latency_s(setting: Setting) -> float:
    """Eq. 24, which knows only the mean rate of arrivals. Infinite where it is too large for a float."""
    try:
        tries = math.exp(_exposure(setting)) / (1 - setting.channel.loss)
    except OverflowError:
        return math.inf
    return ((1 / setting.arrivals.rate + setting.encode_s) * tries + setting.server_s) / (1 - setting.election_share)
