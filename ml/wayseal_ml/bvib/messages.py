"""What vehicles and servers ask of a server. Numbers travel as little-endian float32. No message carries an input."""

from typing import Annotated

from msgspec import Meta

from wayseal_protocol.training import (
    MAX_BATCH_SAMPLES,
    MAX_ROUND_BATCHES,
    MAX_TURN_RATES,
    MAX_VEHICLES,
    Bounds,
    Rate,
    Turn,
)
from wayseal_protocol.wire import Count, Hash, Wire

Crowd = Annotated[int, Meta(ge=1, le=MAX_VEHICLES)]
"""How many vehicles the server has now."""


class Begin(Wire, frozen=True, tag=1):
    """Answered by the crowd, or by None if the server needs no such turn."""

    round: Count
    steps: Annotated[int, Meta(ge=1, le=MAX_ROUND_BATCHES)]


class Fetch(Wire, frozen=True, tag=2):
    """Answered by the model's file, or by None."""

    model: Hash


class Step(Wire, frozen=True, tag=3):
    latents: bytes
    """All the means, then all the standard deviations."""
    labels: Annotated[list[Count], Meta(min_length=1, max_length=MAX_BATCH_SAMPLES)]


class Gradients(Wire, frozen=True):
    values: bytes
    crowd: Crowd


class Finish(Wire, frozen=True, tag=4):
    weights: bytes
    """The encoder's, or in federated averaging the whole model's."""
    rates: Annotated[tuple[Rate, ...], Meta(max_length=MAX_TURN_RATES)]
    batches: Annotated[tuple[Bounds, ...], Meta(max_length=MAX_ROUND_BATCHES)]
    """Only in federated averaging, where the server sees no batch."""


class Predict(Wire, frozen=True, tag=5):
    """Answered once the chain has the predictions."""

    start: Count
    latents: bytes


class Contribution(Wire, frozen=True):
    """A finished turn, and the copy of the model that it led to."""

    turn: Turn
    weights: bytes


class Pull(Wire, frozen=True, tag=6):
    """Between servers. Answered by a contribution that the caller lacks, or after a while by None."""

    round: Count
    held: dict[str, Hash]
    """The digests of the caller's contributions, by vehicle."""


Request = Begin | Fetch | Step | Finish | Predict | Pull
