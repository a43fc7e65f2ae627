"""A synthetic drive of three minutes that ends at a crossroads."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from random import Random

from wayseal import kinds
from wayseal_lab.accidents.scene import Car, Scene, stage

LIMIT_KMH = 60
DRIVE_S, REST_S = 180, 8
STEPS_A_SECOND = 5
_STOPPING_S = 0.8
_BUSY_SPEEDS = ((-180, 0.0), (-165, 0.6), (-130, 0.72), (-112, 0.3), (-100, 0.3), (-80, 0.75), (-40, 0.78), (-8, 1.0))
_CALM_SPEEDS = ((-180, 0.9), (-140, 1.05), (-95, 1.05), (-75, 0.5), (-62, 0.5), (-40, 1.0))
"""Seconds from the crash, and the speed then as a share of that at the crash."""


@dataclass(frozen=True)
class Route:
    scene: Scene
    car: Car
    crash: datetime

    def time(self, second: float) -> datetime:
        return self.crash + timedelta(seconds=second)

    def speed_mps(self, second: float) -> float:
        shares = _BUSY_SPEEDS if self.scene.is_speeding(self.car) else _CALM_SPEEDS
        for (start, before), (end, after) in pairwise((*shares, (0, 1.0), (_STOPPING_S, 0.0))):
            if start <= second <= end:
                eased = (1 - math.cos(math.pi * (second - start) / (end - start))) / 2
                return self.car.speed_mps * (before + (after - before) * eased)
        return 0.0

    def _heading(self, second: float) -> float:
        turns = 0.7 * math.tanh((second + 106) / 6) - 0.7 - 0.35 * math.tanh((second + 60) / 14) + 0.35
        return math.atan2(*self.car.velocity) + turns

    def samples(self) -> list[kinds.Sample]:
        seconds = [step / STEPS_A_SECOND for step in range(-DRIVE_S * STEPS_A_SECOND, REST_S * STEPS_A_SECOND)]
        places = [0j]
        for second in seconds[:-1]:
            heading, metres = self._heading(second), self.speed_mps(second) / STEPS_A_SECOND
            places.append(places[-1] + metres * complex(math.sin(heading), math.cos(heading)))
        crash, samples = places[DRIVE_S * STEPS_A_SECOND], []
        for second, place in zip(seconds, places, strict=True):
            lat, lon = self.scene.position(replace(self.car, east_m=(place - crash).real, north_m=(place - crash).imag))
            samples.append(
                kinds.Sample(self.time(second), round(lat, 7), round(lon, 7), round(self.speed_mps(second), 2))
            )
        return samples


def crossroads(random: Random, witnesses: int) -> Scene:
    """vehicle-1 is over the limit, and vehicle-2 is not. The others see it."""
    scene = stage(random, 0, [""] * (2 + witnesses), LIMIT_KMH, witnesses, liars=0)
    cars = [*sorted(scene.parties, key=lambda car: -car.speed_mps), *scene.witnesses]
    named = (replace(car, name=f"vehicle-{number}") for number, car in enumerate(cars, 1))
    return replace(scene, lat=48.1902, lon=11.7214, cars=tuple(named))
