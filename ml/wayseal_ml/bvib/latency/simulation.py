"""One server's cell, event by event. It uses none of the formulas for collisions, retries or elections.

Each vehicle waits for data, encodes it, sends it, and at once waits for more. A send fails if another vehicle sends
within the spacing before or after it, or if the vehicle's own channel drops it. An update's latency runs from the end
of the vehicle's last good send, over all its failed ones, until its block is out.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from scipy.special import stdtrit

from wayseal_ml.bvib.latency.channel import Channel
from wayseal_ml.bvib.latency.formulas import Setting
from wayseal_ml.bvib.latency.rate import check_range

DEFAULT_SENDS = 30_000
_BATCHES = 20
_MIN_UPDATES_A_VEHICLE = 50
"""Updates still on their way at the end are the slow ones, so with fewer than this the mean would flatter."""


@dataclass(frozen=True)
class Simulated:
    latency_s: float | None
    """None if too few updates got through to tell."""
    margin_s: float | None
    """Half the 95% confidence interval, from the means of consecutive batches."""
    collided: float
    dropped: float
    """Both as shares of all sends."""
    updates: int


class _Link:
    def __init__(self, channel: Channel, random: Random) -> None:
        self._channel, self._random = channel, random
        self._is_poor, self._frame = random.random() < channel.poor_share, 0

    def drops(self, time_s: float) -> bool:
        channel, frame = self._channel, int(time_s * self._channel.frames_per_s)
        self._is_poor = self._random.random() < channel.chance_poor(self._is_poor, frame - self._frame)
        self._frame = frame
        return self._random.random() < (channel.loss_when_poor if self._is_poor else channel.loss_when_ideal)


class _Leader:
    """Every term opens with an election. Once in it the attack strikes, and forces another if it hits the leader."""

    def __init__(self, setting: Setting, seed: int, random: Random) -> None:
        self._setting, self._seed = setting, seed
        self._phase_s = random.uniform(0, setting.term_s)
        self._term: int | None = None
        self._struck_s: float | None = None

    def ready_at(self, time_s: float) -> float:
        setting = self._setting
        term, into_s = divmod(time_s + self._phase_s, setting.term_s)
        if int(term) != self._term:
            self._term, attack = int(term), Random(f"{self._seed} {term}")
            is_hit = 0 in attack.sample(range(setting.servers), setting.attacked)
            latest_s = max(setting.election_s, setting.term_s - setting.election_s)
            self._struck_s = attack.uniform(setting.election_s, latest_s) if is_hit else None
        ready_s = max(into_s, setting.election_s)
        if self._struck_s is not None and self._struck_s <= ready_s:
            ready_s = max(ready_s, self._struck_s + setting.election_s)
        return time_s + ready_s - into_s


def _sends(setting: Setting, count: int, random: Random) -> Iterator[tuple[float, int, bool]]:
    """In order: the time, the vehicle, and whether it collided."""
    arrivals = setting.arrivals
    # Vehicles that started together would stay in step for long at a high rate.
    starts = [random.uniform(0, setting.encode_s) for _ in range(setting.vehicles)]
    queue = [(arrivals.next_after(start_s, random) + setting.encode_s, each) for each, start_s in enumerate(starts)]
    heapq.heapify(queue)
    last_s, last_vehicle, other_s = -math.inf, -1, -math.inf
    for _ in range(count):
        time_s, vehicle = heapq.heappop(queue)
        if vehicle != last_vehicle:
            other_s = last_s
        next_other_s = queue[0][0] if queue else math.inf
        yield time_s, vehicle, min(time_s - other_s, next_other_s - time_s) < setting.spacing_s
        last_s, last_vehicle = time_s, vehicle
        heapq.heappush(queue, (arrivals.next_after(time_s, random) + setting.encode_s, vehicle))


def simulate(setting: Setting, *, sends: int = DEFAULT_SENDS, seed: int = 0) -> Simulated:
    check_range("the number of sends", sends, 1000, 5_000_000)
    random = Random(seed)
    links = [_Link(setting.channel, random) for _ in range(setting.vehicles)]
    leader = _Leader(setting, seed, random)
    began_s = [0.0] * setting.vehicles
    latencies, collisions, drops = [], 0, 0
    for time_s, vehicle, collided in _sends(setting, sends, random):
        dropped = links[vehicle].drops(time_s)
        collisions, drops = collisions + collided, drops + dropped
        if not (collided or dropped):
            latencies.append(leader.ready_at(time_s) + setting.server_s - began_s[vehicle])
            began_s[vehicle] = time_s
    mean_s = margin_s = None
    if len(latencies) >= _MIN_UPDATES_A_VEHICLE * setting.vehicles:
        means = [batch.mean() for batch in np.array_split(latencies, _BATCHES)]
        mean_s = float(np.mean(latencies))
        margin_s = float(stdtrit(_BATCHES - 1, 0.975) * np.std(means, ddof=1) / math.sqrt(_BATCHES))
    return Simulated(mean_s, margin_s, collisions / sends, drops / sends, len(latencies))
