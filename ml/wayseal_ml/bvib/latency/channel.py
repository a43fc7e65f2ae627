"""Rayleigh fading as a Markov chain of two states, poor and ideal, that steps once a frame (Eq. 11 and 12)."""

import math
from dataclasses import dataclass
from functools import cached_property

from scipy.special import chndtr, j0

from wayseal_ml.bvib.latency.rate import check_range

_LIGHT_MPS = 3e8


def _marcum_q(a: float, b: float) -> float:
    return 1 - float(chndtr(b * b, 2, a * a))


@dataclass(frozen=True)
class Channel:
    fade_margin: float = 10
    """A ratio, not decibels: the channel is poor while the signal's power is below its mean divided by this."""
    speed_kmh: float = 24
    carrier_mhz: float = 900
    frames_per_s: float = 1000
    loss_when_poor: float = 1
    loss_when_ideal: float = 0

    def __post_init__(self) -> None:
        check_range("the fade margin", self.fade_margin, 1, 1e6)
        # A vehicle at rest stays in one state for ever, and then has no mean latency.
        check_range("the speed, in km/h,", self.speed_kmh, 1, 1000)
        check_range("the carrier, in MHz,", self.carrier_mhz, 100, 100_000)
        check_range("the channel's frames a second", self.frames_per_s, 1, 10_000)
        check_range("the loss in the poor state", self.loss_when_poor, 0, 1)
        check_range("the loss in the ideal state", self.loss_when_ideal, 0, 0.99)

    @property
    def doppler_hz(self) -> float:
        return self.carrier_mhz * 1e6 * self.speed_kmh / 3.6 / _LIGHT_MPS

    @cached_property
    def poor_share(self) -> float:
        return -math.expm1(-1 / self.fade_margin)

    @cached_property
    def stays_poor(self) -> float:
        rho = abs(float(j0(math.tau * self.doppler_hz / self.frames_per_s)))
        eta = math.sqrt(2 / (self.fade_margin * (1 - rho * rho)))
        return 1 - (_marcum_q(eta, rho * eta) - _marcum_q(rho * eta, eta)) / math.expm1(1 / self.fade_margin)

    @cached_property
    def stays_ideal(self) -> float:
        return (1 - self.poor_share * (2 - self.stays_poor)) / (1 - self.poor_share)

    @property
    def loss(self) -> float:
        """Eq. 12, whose two weights are the shares of time spent in each state."""
        return self.poor_share * self.loss_when_poor + (1 - self.poor_share) * self.loss_when_ideal

    def chance_poor(self, was_poor: bool, frames_ago: int) -> float:
        memory = (self.stays_poor + self.stays_ideal - 1) ** frames_ago
        return self.poor_share + (was_poor - self.poor_share) * memory
