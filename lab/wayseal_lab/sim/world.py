"""Simulated time and chance. Everything that happens is an event here, so one seed always gives one run."""

from collections import Counter
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from random import Random

START_MS = 1_800_000_000_000
"""What a correct wall clock shows when a run begins."""

Trace = Callable[[str], None]


class Violation(Exception):
    """A property that must always hold does not."""

    def __init__(self, rule: str, detail: str) -> None:
        super().__init__(f"{rule}: {detail}")
        self.rule = rule
        self.detail = detail


class World:
    def __init__(self, seed: int, trace: Trace | None = None) -> None:
        self.random = Random(seed)
        self.now_ms = 0.0
        self.reached: Counter[str] = Counter()
        """How often the run has got to each situation that is worth getting to."""
        self._trace = trace
        self._events: list[tuple[float, int, Callable[..., None], tuple[object, ...]]] = []
        self._serial = count()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def after(self, delay_ms: float, action: Callable[..., None], *arguments: object) -> None:
        heappush(self._events, (self.now_ms + delay_ms, next(self._serial), action, arguments))

    def run(self, duration_ms: float) -> None:
        events, end_ms = self._events, self.now_ms + duration_ms
        while events and events[0][0] <= end_ms:
            self.now_ms, _, action, arguments = heappop(events)
            action(*arguments)
        self.now_ms = end_ms

    def say(self, who: str, text: str) -> None:
        if self._trace:
            self._trace(f"{self.now_ms:10.1f}  {who:<8}{text}")

    def reach(self, situation: str, who: str = "", text: str = "") -> None:
        self.reached[situation] += 1
        if text:
            self.say(who, text)
