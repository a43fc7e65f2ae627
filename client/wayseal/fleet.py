"""A fleet: enrolling it, its status, and the sending or handing in of its spools."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from wayseal.files import StrPath
from wayseal.inputs import from_ms
from wayseal.members import Members
from wayseal.orders import Orders
from wayseal.parts import Parts
from wayseal.profile import Profile, read_card
from wayseal.recorder.pace import Pace
from wayseal.recorder.spool import EVERY_BATCH, Spool, default_spool
from wayseal.recorder.sync import Delivery, Sync
from wayseal.roster import Listed
from wayseal.transfers import Progress, no_progress
from wayseal.twin import Twin, blocking
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Card, Member
from wayseal_protocol.fleet import Gap, HeardPage, OpenTrip, PendingUpload

_ENROLLING_AT_ONCE = 32


@dataclass(frozen=True, slots=True)
class VehicleStatus:
    vehicle: str
    plate: str
    revoked: bool
    last_seen: datetime | None
    """By the chain's clock, to the second."""
    pending: list[PendingUpload]
    gaps: list[Gap]
    open_trips: list[OpenTrip]


@dataclass(frozen=True, slots=True)
class Enrolment:
    enrolled: list[str]
    already_enrolled: list[str]
    refused: dict[str, str]
    """By name: why."""


class Fleet:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._members = Members(parts.register)

    async def status(self) -> list[VehicleStatus]:
        """The vehicles that this identity may see. It is one node's word; a bundle proves the same for an order."""
        statuses: list[VehicleStatus] = []
        cursor: bytes | None = b""
        while cursor is not None:
            page = await self._parts.ledger.view("notary", "fleet", "status", cursor, shape=HeardPage)
            cursor = page.cursor
            for each in page.vehicles:
                seen = None if each.seen_ms is None else from_ms(each.seen_ms)
                statuses.append(
                    VehicleStatus(
                        each.vehicle, each.plate, each.revoked, seen, each.pending, each.gaps, each.open_trips
                    )
                )
        return statuses

    async def enrol(
        self, roster: Sequence[Listed], *, profiles: StrPath | None = None, progress: Progress = no_progress
    ) -> Enrolment:
        """Enrol those of `read_roster`'s vehicles that are not yet, and as a platform put them on its standing order.

        A vehicle with no card gets a new profile in the folder `profiles`.
        """
        me = await self._members.me()
        me.require_role("enrol vehicles", "admin", "platform")
        known = {member.identity.name: member for member in await self._members.with_role("vehicle")}
        if profiles is None and (bare := [each for each in roster if not each.card and each.name not in known]):
            advice = "give each a card, or name a folder for new profiles"
            raise Refused("no-card", f"line {bare[0].line}: {bare[0].name} has no card; {advice}")
        result, queue = Enrolment([], [], {}), iter(roster)

        async def work() -> None:
            for listed in queue:
                try:
                    if member := known.get(listed.name):
                        _require_same(listed, member)
                        result.already_enrolled.append(listed.name)
                    else:
                        card = await asyncio.to_thread(self._card, listed, profiles)
                        await self._members.enrol(card, "vehicle", vin=listed.vin, plate=listed.plate)
                        result.enrolled.append(listed.name)
                except (Refused, OSError) as error:
                    result.refused[listed.name] = f"line {listed.line}: {error}"
                done = len(result.enrolled) + len(result.already_enrolled) + len(result.refused)
                progress("enrolling", done, len(roster))

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_ENROLLING_AT_ONCE):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if me.role == "platform":
            await Orders(self._parts.register, self._members).standing()
        result.enrolled.sort()
        return result

    def _card(self, listed: Listed, profiles: StrPath | None) -> Card:
        if listed.card:
            card = read_card(listed.card)
        else:
            assert profiles is not None
            folder, mine = Path(profiles) / listed.name, self._parts.profile
            if folder.exists() and any(folder.iterdir()):
                card = Profile(folder).card()
            else:
                card = Profile.create(folder, listed.name, mine.genesis, addresses=mine.addresses).card()
        if card.name != listed.name:
            raise Refused("wrong-card", f"the card is that of {card.name}")
        return card

    def _own_spool(self, spool: StrPath | None) -> "closing[Spool]":
        profile = self._parts.profile
        return closing(Spool(default_spool(profile) if spool is None else spool, profile))

    async def sync(
        self, spool: StrPath | None = None, *, rate: int | None = None, progress: Progress = no_progress
    ) -> Delivery:
        """As a vehicle, send what its spool holds now, and learn its orders' keys for recording offline."""
        pace = None if rate is None else Pace(rate)
        with self._own_spool(spool) as opened:
            return await Sync(self._parts, opened, self._parts.profile, pace, progress).drain()

    async def keep_syncing(self, spool: StrPath | None = None, *, rate: int | None = None) -> None:
        """Like `sync`, through any outage, until it is cancelled."""
        pace = None if rate is None else Pace(rate)
        with self._own_spool(spool) as opened:
            await Sync(self._parts, opened, self._parts.profile, pace).follow()

    async def hand_in(
        self, spool: StrPath, *, vehicle: Profile | None = None, progress: Progress = no_progress
    ) -> Delivery:
        """As a party to their orders, notarise the batches of a vehicle's spool, marked late.

        It takes no key of the vehicle's and only reads the spool. The exception is batches held for want of an order's
        key: with `vehicle` they are sealed to their order in the spool itself, so that a second try repeats nothing.
        """
        network = self._parts.ledger.network
        with Spool.scratch_copy(spool) as copy:
            if copy.network != network:
                raise Refused("wrong-network", f"the spool is from network {copy.network.hex()}, not {network.hex()}")
            if not (vehicle and copy.held_trips(EVERY_BATCH)):
                return await self._hand_in(copy, progress, opened=False)
        with closing(Spool(spool, vehicle)) as original:
            repeated = await Sync(self._parts, original, vehicle, None).release_all()
        with Spool.scratch_copy(spool) as copy:
            delivery = await self._hand_in(copy, progress, opened=True)
        delivery.already_notarised += repeated
        return delivery

    async def _hand_in(self, copy: Spool, progress: Progress, *, opened: bool) -> Delivery:
        copy.start_over(opened=opened)
        return await Sync(self._parts, copy, None, None, progress).drain()


def _require_same(listed: Listed, member: Member) -> None:
    if member.identity.revoked:
        raise Refused("revoked", f"{listed.name} has been revoked; names are never used again")
    if (member.vin, member.plate) != (listed.vin, listed.plate):
        raise Refused("name-taken", f"{listed.name} is enrolled with the VIN {member.vin} and the plate {member.plate}")
    if listed.card and read_card(listed.card).key != member.identity.key:
        raise Refused("name-taken", f"{listed.name} is enrolled with another key than its card's")


class BlockingFleet(Twin):
    status = blocking(Fleet.status)
    enrol = blocking(Fleet.enrol)
    sync = blocking(Fleet.sync)
    keep_syncing = blocking(Fleet.keep_syncing)
    hand_in = blocking(Fleet.hand_in)
