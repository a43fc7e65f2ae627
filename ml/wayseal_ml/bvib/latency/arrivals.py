"""Poisson arrivals, homogeneous or not (Eq. 1 to 6)."""

import math
from dataclasses import dataclass
from random import Random

from wayseal_ml.bvib.latency.rate import check_range


@dataclass(frozen=True)
class Arrivals:
    """The intensity is `rate * (1 + swing * sin(2 pi t / period_s))`, so with no swing the process is homogeneous."""

    rate: float
    swing: float = 0
    period_s: float = 1

    def __post_init__(self) -> None:
        check_range("the rate", self.rate, 1e-6, 1e6)
        check_range("the swing", self.swing, 0, 1)
        check_range("the swing's period, in seconds,", self.period_s, 1e-3, 1e6)

    def intensity(self, time_s: float) -> float:
        return self.rate * (1 + self.swing * math.sin(math.tau * time_s / self.period_s))

    def expected(self, start_s: float, end_s: float) -> float:
        """The mean number of arrivals between two times: the intensity's integral."""
        turn = math.tau / self.period_s
        return self.rate * (end_s - start_s + self.swing * (math.cos(turn * start_s) - math.cos(turn * end_s)) / turn)

    def chance_within(self, start_s: float, wait_s: float) -> float:
        """That the next arrival after `start_s` comes within `wait_s`."""
        return -math.expm1(-self.expected(start_s, start_s + wait_s))

    def next_after(self, time_s: float, random: Random) -> float:
        """By thinning: draw at the peak intensity, and keep each draw in proportion to the intensity at its time."""
        peak = self.rate * (1 + self.swing)
        while True:
            time_s += random.expovariate(peak)
            if not self.swing or random.random() * peak < self.intensity(time_s):
                return time_s
