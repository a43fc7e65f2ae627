"""What an accident's parties and witnesses measured, as a bundle discloses it."""

from dataclasses import dataclass, field

from wayseal.bundle.listing import INTACT, State
from wayseal_protocol.errors import Refused
from wayseal_protocol.measurement import Claim, Measurement


@dataclass(frozen=True, slots=True)
class Measured:
    transaction: str
    """Of the report or the vote."""
    vehicle: str
    state: State
    measurement: Measurement | None = None
    speeds_mps: dict[str, float] = field(default_factory=dict)
    """Each party's speed over the ground, as follows from it."""
    contradicts: bool = False
    """Whether the cell, band or verdicts that its vehicle signed in the clear do not follow from it."""

    @classmethod
    def absent(cls, claim: Claim, state: State) -> "Measured":
        return cls(claim.transaction.hex(), claim.vehicle, state)

    @classmethod
    def of(cls, claim: Claim, salted: bytes, limit_kmh: int) -> "Measured":
        """Raises `Unproved` for other bytes than the vehicle committed to."""
        try:
            measurement = claim.open(salted)
            speeds_mps = measurement.ground_speeds_mps()
        except Refused as refusal:
            return cls.absent(claim, State("unreadable", refusal.message))
        contradicts = not claim.follows_from(measurement, limit_kmh)
        return cls(claim.transaction.hex(), claim.vehicle, INTACT, measurement, speeds_mps, contradicts)
