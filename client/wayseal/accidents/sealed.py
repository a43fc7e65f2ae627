"""Measurements sealed to an accident's regulator, and the keys to them that it grants."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from wayseal.parts import Parts
from wayseal_protocol.accident import History, Report, replay
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.measurement import Claim, Measurement, measurement_key, seal_measurement, unseal
from wayseal_protocol.parcel import Contents, open_parcel
from wayseal_protocol.transaction import Header, read_header, transaction_id

_FETCHING_AT_ONCE = 16

Status = Literal["consistent", "contradicts", "unreadable", "not-granted"]


@dataclass(frozen=True)
class Testimony:
    vehicle: str
    kind: Literal["report", "vote"]
    transaction: bytes
    status: Status
    """It `contradicts` if the cell, band or verdicts that were signed in the clear do not follow from it."""
    measurement: Measurement | None = None
    speeds_mps: dict[str, float] = field(default_factory=dict)
    """Each party's speed over the ground, as follows from the measurement."""
    salted: bytes | None = None
    """The exact bytes that the transaction commits to. Anyone can check them with `Claim.open`, and needs no key."""


def _claims(leaves: list[TransactionLeaf]) -> list[Claim]:
    return [claim for leaf in leaves if (claim := Claim.of(leaf))]


def _testimony(claim: Claim, payload: bytes | None, key: bytes | None, limit_kmh: int) -> Testimony:
    kind: Literal["report", "vote"] = "report" if isinstance(claim.signed, Report) else "vote"
    if payload is None or key is None:
        return Testimony(claim.vehicle, kind, claim.transaction, "not-granted")
    try:
        salted = unseal(claim.header.signer, payload, key)
        measurement = claim.open(salted)
        speeds = measurement.ground_speeds_mps()
    except (Refused, Unproved):
        return Testimony(claim.vehicle, kind, claim.transaction, "unreadable")
    status: Status = "consistent" if claim.follows_from(measurement, limit_kmh) else "contradicts"
    return Testimony(claim.vehicle, kind, claim.transaction, status, measurement, speeds, salted)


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

    def _own_keys(self, claims: list[Claim], payloads: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """The regulator's. One that was sealed wrongly gets a key that opens nothing, so that it shows as such."""
        keys = {}
        for id, header, _, _ in claims:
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
        accident, claims = replay(leaves).accident, _claims(leaves)
        if accident.regulator != self._profile.name:
            raise Refused("not-allowed", f"only {accident.regulator} can grant the measurements of this accident")
        keys = self._own_keys(claims, await self._payloads({each.transaction: each.header for each in claims}))
        return await self._parts.register.seal({member: Contents(batch_keys=tuple(keys.items()))})

    async def open(self, leaves: list[TransactionLeaf]) -> list[Testimony]:
        history, claims = replay(leaves), _claims(leaves)
        headers = {each.transaction: each.header for each in claims}
        if history.accident.regulator == self._profile.name:
            payloads = await self._payloads(headers)
            keys = self._own_keys(claims, payloads)
        else:
            keys = await self._granted_keys(leaves, history)
            payloads = await self._payloads({id: header for id, header in headers.items() if id in keys})
        limit_kmh = history.accident.limit_kmh
        return [
            _testimony(each, payloads.get(each.transaction), keys.get(each.transaction), limit_kmh) for each in claims
        ]
