"""Smooths the verdicts on single pictures into episodes. It does no I/O and reads no clock.

An episode begins when one finding has held for some seconds, so no single picture raises an event. It is over when
things have looked normal for a second, when another begins, or when its finding has not been seen for five.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from wayseal_ml.cabin.camera import FREEZE_AFTER_S
from wayseal_ml.cabin.verdicts import Verdict

HOLD_S = 2.0
FROZEN_HOLD_S = 4.0
_LEAST_LOOKS = 3
_LEAST_SHARE = 0.75
_NORMAL_AGAIN_S = 1.0
_LAPSE_S = 5.0
_RECENT_LOOKS = 32


class Look(NamedTuple):
    frame: int
    """Its index."""
    time_s: float
    verdict: Verdict


@dataclass
class Episode:
    start_s: float
    last: Look
    """The latest that showed its finding."""
    looks: list[Look] = field(default_factory=list)
    """Those that showed it. Whoever records them empties this."""


class Smoother:
    def __init__(self) -> None:
        self.episode: Episode | None = None
        self._recent: deque[Look] = deque(maxlen=_RECENT_LOOKS)
        self._normal_since_s: float | None = None

    def take(self, look: Look) -> Episode | None:
        """Returns the episode that is open after this look."""
        self._recent.append(look)
        if look.verdict.outcome != "normal":
            self._normal_since_s = None
        elif self._normal_since_s is None:
            self._normal_since_s = look.time_s
        if self.episode and look.verdict.finding == self.episode.last.verdict.finding:
            self.episode.last = look
            self.episode.looks.append(look)
        elif held := self._held(look):
            lead_s = FREEZE_AFTER_S if look.verdict.outcome == "camera-frozen" else 0
            self.episode = Episode(max(held[0].time_s - lead_s, 0), look, held)
        elif self.episode and self._is_over(self.episode, look.time_s):
            self.episode = None
        return self.episode

    def _held(self, latest: Look) -> list[Look] | None:
        """The looks that agree with the latest, if they have been most of all looks for long enough."""
        if latest.verdict.outcome in ("normal", "unsure"):
            return None
        hold_s = FROZEN_HOLD_S if latest.verdict.outcome == "camera-frozen" else HOLD_S
        agreeing: list[Look] = []
        for count, look in enumerate(reversed(self._recent), 1):
            if look.verdict.finding != latest.verdict.finding:
                continue
            agreeing.insert(0, look)
            if latest.time_s - look.time_s >= hold_s - 1e-6 and len(agreeing) >= _LEAST_LOOKS:
                return agreeing if len(agreeing) >= _LEAST_SHARE * count else None
        return None

    def _is_over(self, episode: Episode, now_s: float) -> bool:
        is_normal = self._normal_since_s is not None and now_s - self._normal_since_s >= _NORMAL_AGAIN_S
        return is_normal or now_s - episode.last.time_s >= _LAPSE_S
