"""What the notary chain records of a training run.

A run is a fixed number of rounds. In each, every vehicle takes one turn of several batches, and the turns' models are
averaged. Each server works out that average itself and reports it, with every batch's bounds. The round closes when a
majority of the run's servers have made the same report.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from msgspec import Meta

from wayseal_protocol.charter import Address
from wayseal_protocol.keys import PublicKey
from wayseal_protocol.wire import Count, Hash, Id, Name, Wire

CONTRACT = "training"
MAX_SERVERS = 32
MAX_VEHICLES = 64
MAX_EPOCHS = 10_000
MAX_EPOCH_ROUNDS = 10_000
MAX_ROUND_BATCHES = 2048
MAX_BATCH_SAMPLES = 4096
MAX_TURN_RATES = 16
MAX_CALL_PREDICTIONS = 4096
MAX_CLASSES = 4096
MICRONATS = 1_000_000
"""Bounds are recorded in millionths of a nat, so that every node computes the same means."""
MAX_MICRONATS = 1 << 50

Micronats = Annotated[int, Meta(ge=-MAX_MICRONATS, le=MAX_MICRONATS)]
Classes = Annotated[
    tuple[Annotated[int, Meta(ge=0, lt=MAX_CLASSES)], ...], Meta(min_length=1, max_length=MAX_CALL_PREDICTIONS)
]


def run_topic(run: str) -> str:
    return "training:" + run


class Plan(Wire, frozen=True):
    format: Literal[1]
    servers: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_SERVERS)]
    vehicles: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_VEHICLES)]
    epochs: Annotated[int, Meta(ge=1, le=MAX_EPOCHS)]
    epoch_rounds: Annotated[int, Meta(ge=1, le=MAX_EPOCH_ROUNDS)]
    model: Hash
    """The SHA-256 of the untrained model."""
    recipe: Annotated[bytes, Meta(max_length=4096)]
    """How to train, for the servers and the vehicles. The chain does not read it."""

    @property
    def rounds(self) -> int:
        return self.epochs * self.epoch_rounds

    @property
    def majority(self) -> int:
        return len(self.servers) // 2 + 1


class Bounds(Wire, frozen=True):
    """Of one batch, or their means over an epoch."""

    input: Micronats
    """The upper bound on I(Z, X)."""
    label: Micronats
    """The lower bound on I(Z, Y)."""


class Rate(Wire, frozen=True):
    """An extraction rate that a vehicle tuned itself to."""

    vehicles: Annotated[int, Meta(ge=1, le=MAX_VEHICLES)]
    """How many its server then had."""
    millihertz: Count


class Turn(Wire, frozen=True):
    vehicle: Name
    server: Name
    batches: Annotated[tuple[Bounds, ...], Meta(min_length=1, max_length=MAX_ROUND_BATCHES)]
    rates: Annotated[tuple[Rate, ...], Meta(max_length=MAX_TURN_RATES)]


class Report(Wire, frozen=True):
    round: Count
    """From 0."""
    turns: Annotated[tuple[Turn, ...], Meta(max_length=MAX_VEHICLES)]
    """One for each vehicle, in the plan's order."""
    model: Hash
    decoder: Hash
    """The SHA-256 of the averaged model's file, and of the file with its decoder alone."""


class Totals(Wire, frozen=True):
    batches: int = 0
    input: int = 0
    label: int = 0

    def plus(self, turns: Iterable[Turn]) -> Self:
        each = [bounds for turn in turns for bounds in turn.batches]
        return type(self)(
            self.batches + len(each),
            self.input + sum(bounds.input for bounds in each),
            self.label + sum(bounds.label for bounds in each),
        )


class Opened(Wire, frozen=True, tag=1):
    run: Id
    owner: str
    plan: Plan
    keys: dict[str, bytes]
    """Of the servers and the vehicles, by name."""


class Post(Wire, frozen=True, tag=2):
    """Where a server listens, until it posts again."""

    server: Name
    address: Address
    tls_key: PublicKey


class Closed(Wire, frozen=True, tag=3):
    report: Report
    servers: tuple[str, ...]
    """Those that made this report."""
    means: Bounds | None
    """Over the epoch's batches, if this round ends an epoch."""


class Predicted(Wire, frozen=True, tag=4):
    vehicle: str
    server: str
    start: int
    """The place of the first of these samples in the vehicle's test data."""
    classes: tuple[int, ...]


class Release(Wire, frozen=True, tag=5):
    """Names a finished run's model. It names no vehicle, so any member may read it."""

    run: Id
    owner: str
    model: Hash
    decoder: Hash


Entry = Opened | Post | Closed | Predicted | Release
"""The one event of each leaf on a run's topic."""
