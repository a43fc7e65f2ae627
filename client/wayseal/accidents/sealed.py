"""Measurements sealed to an accident's regulator, and the keys to them that it grants."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wayseal.parts import Parts
from wayseal_protocol.accident import CONTRACT, Accident, Ballot, History, Report, Vote, replay
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.measurement import Measurement, measurement_key, open_measurement, seal_measurement
from wayseal_protocol.parcel import Contents, open_parcel
from wayseal_protocol.transaction import Header, read_header, transaction_id
from wayseal_protocol.wire import decode

_FETCHING_AT_ONCE = 16


@dataclass(frozen=True)
class Testimony:
    vehicle: str
    kind: Literal["report", "vote"]
    status: Literal["consistent", "contradicts", "unreadable", "not-granted"]
    """It `contradicts` if the cell, band or verdicts that were signed in the clear do not follow from it."""
    measurement: Measurement | None = None
    speeds_mps: dict[str, float] = field(default_factory=dict)
    """Each party's speed over the ground, as follows from the measurement."""


class _Envelope(NamedTuple):
    id: bytes
    header: Header
    vehicle: str
    claim: Report | Ballot


def _envelopes(leaves: list[TransactionLeaf]) -> list[_Envelope]:
    envelopes = []
    for leaf in leaves:
        id, header = transaction_id(leaf.header), read_header(leaf.header)
        if (header.contract, header.function) == (CONTRACT, "report"):
            (told,) = decode(header.arguments, tuple[Report], "report")
            envelopes.append(_Envelope(id, header, told.vehicle, told))
        elif header.contract == CONTRACT and (vote := leaf.outcome.event(CONTRACT, "vote", Vote)):
            envelopes.append(_Envelope(id, header, vote.vehicle, *decode(header.arguments, tuple[Ballot], "ballot")))
    return envelopes


def _supports(measurement: Measurement, claim: Report | Ballot, accident: Accident) -> bool:
    try:
        return measurement.cell() == claim.cell and (
            isinstance(claim, Report)
            or (measurement.band_m(), measurement.verdicts(accident.limit_kmh)) == (claim.band_m, claim.verdicts)
        )
    except Refused:
        return False


class SealedMeasurements:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._profile = parts.profile
        self._network = parts.ledger.network

    async def seal(self, regulator: str, measurement: Measurement) -> tuple[bytes, bytes]:
        key = (await self._parts.register.member(regulator)).sealing_key
        return seal_measurement(self._network, self._profile.signer.public_key, key, measurement)

    async def _payloads(self, headers: dict[bytes, Header]) -> dict[bytes, bytes]:
        slots = asyncio.Semaphore(_FETCHING_AT_ONCE)

        async def fetch(id: bytes, header: Header) -> tuple[bytes, bytes]:
            assert header.payload is not None
            async with slots:
                return id, await self._parts.transfers.read_whole("notary", id, header.payload)

        return dict(await asyncio.gather(*(fetch(*each) for each in headers.items())))

    def _own_keys(self, envelopes: list[_Envelope], payloads: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """The regulator's. One that was sealed wrongly gets a key that opens nothing, so that it shows as such."""
        keys = {}
        for id, header, _, _ in envelopes:
            try:
                keys[id] = measurement_key(self._network, header.signer, payloads[id], self._profile.opener)
            except (Refused, Unproved):
                keys[id] = bytes(32)
        return keys

    async def _granted_keys(self, leaves: list[TransactionLeaf], history: History) -> dict[bytes, bytes]:
        name, accident = self._profile.name, history.accident
        mine = [each.transaction for each in history.disclosures if each.member == name]
        if not mine:
            raise Refused("no-access", f"the measurements are sealed to {accident.regulator}; {name} has no grant")
        header = next(read_header(leaf.header) for leaf in leaves if transaction_id(leaf.header) == mine[-1])
        parcel = (await self._payloads({mine[-1]: header}))[mine[-1]]
        return dict(open_parcel(self._network, parcel, name, self._profile.opener).batch_keys)

    async def parcel(self, leaves: list[TransactionLeaf], member: str) -> bytes:
        accident, envelopes = replay(leaves).accident, _envelopes(leaves)
        if accident.regulator != self._profile.name:
            raise Refused("not-allowed", f"only {accident.regulator} can grant the measurements of this accident")
        keys = self._own_keys(envelopes, await self._payloads({each.id: each.header for each in envelopes}))
        return await self._parts.register.seal({member: Contents(batch_keys=tuple(keys.items()))})

    async def open(self, leaves: list[TransactionLeaf]) -> list[Testimony]:
        history, envelopes = replay(leaves), _envelopes(leaves)
        is_regulator = history.accident.regulator == self._profile.name
        keys = {} if is_regulator else await self._granted_keys(leaves, history)
        payloads = await self._payloads({each.id: each.header for each in envelopes if is_regulator or each.id in keys})
        keys = keys or self._own_keys([each for each in envelopes if each.id in payloads], payloads)

        def testimony(id: bytes, header: Header, vehicle: str, claim: Report | Ballot) -> Testimony:
            kind: Literal["report", "vote"] = "report" if isinstance(claim, Report) else "vote"
            if id not in keys:
                return Testimony(vehicle, kind, "not-granted")
            try:
                measurement = open_measurement(header.signer, payloads[id], keys[id], claim.commitment).measurement
                speeds = measurement.ground_speeds_mps()
            except (Refused, Unproved):
                return Testimony(vehicle, kind, "unreadable")
            holds = _supports(measurement, claim, history.accident)
            return Testimony(vehicle, kind, "consistent" if holds else "contradicts", measurement, speeds)

        return [testimony(*each) for each in envelopes]
