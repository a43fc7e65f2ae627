"""A synthetic crash at a crossroads, and what each vehicle's sensors make of it. The crash is at the origin."""

import math
from dataclasses import dataclass
from random import Random
from typing import Literal

from wayseal_protocol.measurement import Measurement, Velocity

SCENARIOS = {30: ("school zone", 5), 60: ("suburban road", 6), 80: ("highway", 8)}
"""By speed limit: the paper's name for it, and its number of witnesses."""
PAPER_VEHICLES = 10
SENSOR_RANGE_M = 150.0
_METRES_PER_DEGREE = 111_320.0
_LANE_M = 2.0
_GAP_M = 25.0
_PLACES_TRIED = 20

Role = Literal["party", "witness", "liar", "bystander"]


@dataclass(frozen=True)
class Car:
    name: str
    role: Role
    east_m: float
    north_m: float
    velocity: Velocity

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity)

    @property
    def distance_m(self) -> float:
        return math.hypot(self.east_m, self.north_m)


@dataclass(frozen=True)
class Scene:
    limit_kmh: int
    lat: float
    lon: float
    cars: tuple[Car, ...]

    @property
    def parties(self) -> list[Car]:
        return [car for car in self.cars if car.role == "party"]

    @property
    def witnesses(self) -> list[Car]:
        return [car for car in self.cars if car.role in ("witness", "liar")]

    def is_speeding(self, car: Car) -> bool:
        return car.speed_mps > self.limit_kmh / 3.6

    def position(self, car: Car) -> tuple[float, float]:
        east = car.east_m / (_METRES_PER_DEGREE * math.cos(math.radians(self.lat)))
        return self.lat + car.north_m / _METRES_PER_DEGREE, self.lon + east


def _place(random: Random, name: str, role: Role, limit_mps: float) -> Car:
    """In the right-hand lane of either road. A bystander is beyond its sensors' range, and does not vote."""
    nearest, furthest = (SENSOR_RANGE_M + 10, SENSOR_RANGE_M + 30) if role == "bystander" else (0, SENSOR_RANGE_M)
    along = random.uniform(nearest, furthest) * random.choice((-1, 1))
    speed = limit_mps * random.uniform(0.5, 1) * random.choice((-1, 1))
    lane = math.copysign(_LANE_M, speed)
    return random.choice((Car(name, role, along, -lane, (speed, 0)), Car(name, role, lane, along, (0, speed))))


def _gap_m(one: Car, other: Car) -> float:
    return math.hypot(one.east_m - other.east_m, one.north_m - other.north_m)


def stage(random: Random, number: int, names: list[str], limit_kmh: int, witnesses: int, liars: int) -> Scene:
    """One party is 5 to 40% over the limit and the other 5 to 40% under it. Each `number` has a cell of its own."""
    limit_mps, names = limit_kmh / 3.6, random.sample(names, len(names))
    speeds = random.sample([limit_mps * random.uniform(1.05, 1.4), limit_mps * random.uniform(0.6, 0.95)], 2)
    cars = [Car(names[0], "party", 0, 0, (speeds[0], 0)), Car(names[1], "party", 0, 0, (0, speeds[1]))]
    for index, name in enumerate(names[2:]):
        role: Role = "bystander" if index >= witnesses else "liar" if index < liars else "witness"
        tries = [_place(random, name, role, limit_mps) for _ in range(_PLACES_TRIED)]
        cars.append(next((car for car in tries if all(_gap_m(car, other) > _GAP_M for other in cars)), tries[0]))
    return Scene(limit_kmh, 20 + number // 50 / 4, 10 + number % 50 / 4, tuple(cars))


def measure(random: Random, scene: Scene, witness: Car, noise_mps: float) -> Measurement:
    """Each component of each velocity has Gaussian noise. A liar mirrors each party's speed about the limit."""

    def noisy(east: float, north: float) -> Velocity:
        return east + random.gauss(0, noise_mps), north + random.gauss(0, noise_mps)

    relative = {}
    for party in scene.parties:
        scale = 2 * scene.limit_kmh / 3.6 / party.speed_mps - 1 if witness.role == "liar" else 1
        relative[party.name] = noisy(
            *(scale * own - mine for own, mine in zip(party.velocity, witness.velocity, strict=True))
        )
    lat, lon = scene.position(witness)
    velocity = noisy(*witness.velocity)
    return Measurement(lat=lat, lon=lon, distance_m=witness.distance_m, velocity=velocity, relative=relative)
