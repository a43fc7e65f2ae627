"""What a party or a witness measured, sealed to the regulator. The header holds only a salted commitment to it."""

import math
import secrets
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from wayseal_protocol.accident import BANDS_M, CONTRACT, MAX_PARTIES, Ballot, Band, Report, Verdict, Vote
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.geohash import cell_at
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.sealing import Opener, decrypt, encrypt, new_capsule
from wayseal_protocol.transaction import Header, read_header, transaction_id
from wayseal_protocol.wire import Hash, Name, Wire, decode, encode

MAX_SPEED_MPS = 150
MAX_NOTE_CHARACTERS = 2000
_CONTEXT = b"wayseal/measurement"

_Component = Annotated[float, Meta(ge=-MAX_SPEED_MPS, le=MAX_SPEED_MPS)]
_Speed = Annotated[float, Meta(ge=0, le=MAX_SPEED_MPS)]
Velocity = tuple[_Component, _Component]
"""Eastward and northward, in metres a second."""


class Measurement(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    lat: Annotated[float, Meta(ge=-90, le=90)] | None = None
    lon: Annotated[float, Meta(ge=-180, le=180)] | None = None
    distance_m: Annotated[float, Meta(ge=0, le=1e7)] | None = None
    """From the vehicle to the crash."""
    velocity: Velocity | None = None
    """The vehicle's own, over the ground."""
    relative: Annotated[dict[Name, Velocity], Meta(max_length=MAX_PARTIES)] = field(default_factory=dict)
    """By party: its velocity less the vehicle's own."""
    speeds_mps: Annotated[dict[Name, _Speed], Meta(max_length=MAX_PARTIES)] = field(default_factory=dict)
    """By party: its speed over the ground, from a sensor that has already worked that out."""
    uncertainty_mps: _Speed = 0.0
    """A speed that is nearer the limit than this gives no verdict."""
    note: Annotated[str, Meta(max_length=MAX_NOTE_CHARACTERS)] = ""

    def checked(self) -> "Measurement":
        """Refuses values that the regulator would not be able to read."""
        for party, speed in self.speeds_mps.items():
            if not 0 <= speed <= MAX_SPEED_MPS:
                raise Refused("bad-measurement", f"the speed of {party} is {speed:g} m/s, not 0 to {MAX_SPEED_MPS}")
        try:
            return decode(encode(self), Measurement, "measurement")
        except (TypeError, UnicodeEncodeError, OverflowError) as error:
            raise Refused("malformed", f"malformed measurement: {error}") from None

    def cell(self) -> str:
        if self.lat is None or self.lon is None:
            raise Refused("bad-measurement", "the latitude and the longitude are both needed")
        return cell_at(self.lat, self.lon)

    def ground_speeds_mps(self) -> dict[str, float]:
        if self.relative and self.velocity is None:
            raise Refused("bad-measurement", "a relative velocity says nothing without the witness's own velocity")
        if twice := self.relative.keys() & self.speeds_mps.keys():
            raise Refused("bad-measurement", f"{min(twice)} has both a speed and a relative velocity; give one")
        east, north = self.velocity or (0, 0)
        return self.speeds_mps | {name: math.hypot(east + x, north + y) for name, (x, y) in self.relative.items()}

    def verdicts(self, limit_kmh: int) -> dict[str, Verdict]:
        # Rounded so that the limit itself, once turned into m/s and back, is not over the limit.
        excess = {name: round(speed - limit_kmh / 3.6, 6) for name, speed in sorted(self.ground_speeds_mps().items())}
        return {
            name: "speeding" if over > 0 else "within-limit"
            for name, over in excess.items()
            if abs(over) >= self.uncertainty_mps
        }

    def band_m(self) -> Band:
        if self.distance_m is None:
            raise Refused("bad-measurement", "a vote needs the distance to the crash")
        for band in BANDS_M:
            if self.distance_m <= band:
                return band
        raise Refused("too-far", f"a witness is within {BANDS_M[-1]} m of the crash, not {self.distance_m:g} m away")


class Salted(Wire, frozen=True):
    """Its encoding hashes to the header's commitment, so it can be shown to anyone without giving up a key."""

    format: Literal[1]
    salt: Hash
    measurement: Measurement


class _Sealed(Wire, frozen=True):
    format: Literal[1]
    capsule: bytes
    ciphertext: bytes


def commit(salted: bytes) -> bytes:
    return sha256(_CONTEXT + salted).digest()


def seal_measurement(
    network: bytes, signer: bytes, sealing_key: bytes, measurement: Measurement
) -> tuple[bytes, bytes]:
    """The commitment and the payload. It opens only as `signer`'s, so nobody can pass off another's as their own."""
    salted = encode(Salted(1, secrets.token_bytes(32), measurement))
    key, capsule = new_capsule(sealing_key, _CONTEXT + network + signer)
    return commit(salted), encode(_Sealed(1, capsule, encrypt(key, _CONTEXT + signer, salted)))


def measurement_key(network: bytes, signer: bytes, payload: bytes, opener: Opener) -> bytes:
    return opener.open_capsule(decode(payload, _Sealed, "sealed measurement").capsule, _CONTEXT + network + signer)


def unseal(signer: bytes, payload: bytes, key: bytes) -> bytes:
    """The encoded `Salted`."""
    return decrypt(key, _CONTEXT + signer, decode(payload, _Sealed, "sealed measurement").ciphertext)


class Claim(NamedTuple):
    """What a party or a witness signed in the clear."""

    transaction: bytes
    header: Header
    vehicle: str
    signed: Report | Ballot

    @classmethod
    def of(cls, leaf: TransactionLeaf) -> "Claim | None":
        """None unless the leaf is a report or a vote."""
        id, header = transaction_id(leaf.header), read_header(leaf.header)
        if header.contract != CONTRACT or leaf.outcome.error:
            return None
        if header.function == "report":
            (told,) = decode(header.arguments, tuple[Report], "report")
            return cls(id, header, told.vehicle, told)
        vote = leaf.outcome.event(CONTRACT, "vote", Vote)
        return cls(id, header, vote.vehicle, *decode(header.arguments, tuple[Ballot], "ballot")) if vote else None

    def open(self, salted: bytes) -> Measurement:
        """Raises `Unproved` for other bytes than were committed to, and `Refused` if those are malformed."""
        if commit(salted) != self.signed.commitment:
            raise Unproved("altered", f"this is not the measurement that {self.vehicle} committed to")
        return decode(salted, Salted, "measurement").measurement

    def follows_from(self, measurement: Measurement, limit_kmh: int) -> bool:
        signed = self.signed
        try:
            return measurement.cell() == signed.cell and (
                isinstance(signed, Report)
                or (measurement.band_m(), measurement.verdicts(limit_kmh)) == (signed.band_m, signed.verdicts)
            )
        except Refused:
            return False
