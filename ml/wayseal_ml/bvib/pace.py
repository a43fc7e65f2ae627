"""The paper's Algorithm 2: extract at the optimal rate, and tune it again whenever the server's crowd changes."""

import asyncio
import time
from random import Random

from wayseal_ml.bvib.latency.arrivals import Arrivals
from wayseal_ml.bvib.latency.rate import optimal_rate
from wayseal_protocol.training import MAX_TURN_RATES, Rate


class Pace:
    """One turn's extractions, as a Poisson process. A vehicle that has fallen behind it does not wait."""

    def __init__(self, crowd: int) -> None:
        self.rates: tuple[Rate, ...] = ()
        """The latest that it has tuned itself to."""
        self._random = Random()
        self.tune(crowd)

    def tune(self, crowd: int) -> None:
        if not self.rates or self.rates[-1].vehicles != crowd:
            self._arrivals, self._due_s = Arrivals(optimal_rate(crowd)), time.monotonic()
            self.rates = (*self.rates, Rate(crowd, round(self._arrivals.rate * 1000)))[-MAX_TURN_RATES:]

    async def next_extraction(self) -> None:
        self._due_s = self._arrivals.next_after(self._due_s, self._random)
        await asyncio.sleep(max(0, self._due_s - time.monotonic()))
