"""Reporting an accident, voting on it as a witness, and reading the witnesses' finding."""

import re
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import datetime

from wayseal.accidents.sealed import SealedMeasurements, Testimony
from wayseal.inputs import check_id, check_name, check_text, ms_or_now, now_ms, window_ms
from wayseal.members import Members
from wayseal.orders import Orders
from wayseal.parts import Parts
from wayseal.twin import Twin, blocking, blocking_iterator
from wayseal_protocol import accident as rules
from wayseal_protocol.accident import CONTRACT, Accident, Ballot, Disclosure, Explanation, History, Report, Vote
from wayseal_protocol.api import Find
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.facts import MAX_REASON_CHARACTERS
from wayseal_protocol.geohash import CELL_PATTERN, cell_at
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.measurement import Measurement
from wayseal_protocol.wire import encode

__all__ = ["Accident", "Accidents", "BlockingAccidents", "Measurement", "Testimony", "cell_at"]


def _check_cell(cell: str) -> str:
    if not re.match(CELL_PATTERN, clean := cell.strip().lower()):
        raise Refused("bad-cell", f"{cell!r} is not a cell: that is a geohash of five characters, such as u33db")
    return clean


def _check_range(value: int, what: str, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise Refused("out-of-range", f"{what} is a whole number from {least:,} to {most:,}, not {value}")
    return value


def _listed(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(dict.fromkeys(values))


def _accident_in(proved: Proved) -> Accident:
    accident = rules.accident_in(proved.leaf)
    if accident is None:
        raise Unproved("bad-answer", "the receipt is not for an accident")
    return accident


def _all(is_wanted: Callable[[Accident], bool], count: int | None = None) -> Callable[[list[Proved]], None]:
    def check(leaves: list[Proved]) -> None:
        if count not in (None, len(leaves)) or not all(is_wanted(_accident_in(leaf)) for leaf in leaves):
            raise Unproved("bad-answer", "the receipt is not for the accident asked for")

    return check


class Accidents:
    def __init__(self, parts: Parts) -> None:
        self._ledger = parts.ledger
        self._members = Members(parts.register)
        self._orders = Orders(parts.register, self._members)
        self._sealed = SealedMeasurements(parts)

    async def _call(self, function: str, *arguments: object, payload: bytes | None = None) -> Proved:
        transaction = self._ledger.sign("notary", CONTRACT, function, *arguments, payload=payload)
        return await self._ledger.submit("notary", transaction)

    async def _usual_regulator(self) -> str:
        active = [each.identity for each in await self._members.with_role("regulator") if not each.identity.revoked]
        names = sorted(identity.name for identity in active)
        if len({identity.organisation for identity in active}) != 1:
            raise Refused("which-regulator", f"name the regulator; enrolled are: {', '.join(names) or 'none'}")
        return names[0]

    async def _open_orders(self, vehicle: str) -> list[str]:
        return [each.id for each in await self._orders.mine() if each.status == "open" and vehicle in each.vehicles]

    async def report(
        self,
        lat: float,
        lon: float,
        limit_kmh: int,
        *,
        others: Iterable[str] = (),
        orders: Iterable[str] | None = None,
        at: datetime | None = None,
        speed_mps: float | None = None,
        note: str = "",
        window_s: int = rules.DEFAULT_WINDOW_S,
        vehicle: str | None = None,
        regulator: str | None = None,
    ) -> Accident:
        """As a party, or as its platform with `vehicle`. If another party has reported the crash, this joins theirs.

        The position, the speed and the note are sealed to the regulator. `orders` say where the vehicle's evidence
        is: by default, all that it is assigned to now.
        """
        vehicle = check_name(vehicle or self._ledger.profile.name, "vehicle")
        named = tuple(check_name(name, "vehicle") for name in _listed(others))
        _check_range(len(named), "the number of other parties", 0, rules.MAX_PARTIES - 1)
        _check_range(limit_kmh, "the speed limit in km/h", rules.MIN_LIMIT_KMH, rules.MAX_LIMIT_KMH)
        _check_range(window_s, "the voting window in seconds", rules.MIN_WINDOW_S, rules.MAX_WINDOW_S)
        time_ms = ms_or_now(at)
        speeds = {} if speed_mps is None else {vehicle: speed_mps}
        statement = Measurement(lat=lat, lon=lon, speeds_mps=speeds, note=note).checked()
        ids = (
            await self._open_orders(vehicle) if orders is None else [check_id(id, "an order") for id in _listed(orders)]
        )
        if len(ids) > rules.MAX_PARTY_ORDERS:
            raise Refused("too-large", f"a report names {rules.MAX_PARTY_ORDERS} orders at most; say which")
        regulator = check_name(regulator, "regulator") if regulator else await self._usual_regulator()
        commitment, payload = await self._sealed.seal(regulator, statement)
        told = Report(vehicle, named, tuple(ids), statement.cell(), limit_kmh, time_ms, window_s, regulator, commitment)
        return _accident_in(await self._call("report", told, payload=payload))

    async def subscribe(self, cell: str, *, follow: bool = True) -> AsyncIterator[Accident]:
        """The accidents in or next to a cell that this vehicle can still vote on, and then new ones as they come.

        One comes again if it gains a party before the vehicle has voted. Without `follow` it ends once caught up.
        """
        cell = _check_cell(cell)
        skipped = await self._ledger.view("notary", CONTRACT, "listen_from", cell, shape=int)
        async for _, proved in self._ledger.follow("notary", rules.cell_topic(cell), skipped, wait=follow):
            accident = _accident_in(proved)
            try:
                awaits = await self._ledger.view("notary", CONTRACT, "awaits", accident.id, shape=bool)
            except Unavailable:
                awaits = True
            if awaits:
                yield accident

    async def vote(self, accident: str, measurement: Measurement) -> Vote:
        """As a vehicle, once. Only the cell, the distance band and a verdict on each party leave it unsealed."""
        for party in (*measurement.relative, *measurement.speeds_mps):
            check_name(party, "party")
        measurement = measurement.checked()
        cell, band_m = measurement.cell(), measurement.band_m()
        if not measurement.ground_speeds_mps():
            raise Refused("bad-measurement", "a vote needs the speed or the relative velocity of at least one party")
        row = await self._find("request", accident)
        commitment, payload = await self._sealed.seal(row.regulator, measurement)
        ballot = Ballot(row.id, cell, band_m, measurement.verdicts(row.limit_kmh), commitment)
        vote = (await self._call("vote", ballot, payload=payload)).leaf.outcome.event(CONTRACT, "vote", Vote)
        assert vote is not None
        return vote

    async def close(self, accident: str, *, early: bool = False) -> Accident:
        """Record the tally, once the deadline has passed. With `early`, the regulator ends the voting now."""
        return _accident_in(await self._call("close", check_id(accident, "an accident"), early))

    async def get(self, accident: str) -> Accident:
        """Past the deadline, this closes it if nobody has. So do `history`, `explain` and `query`."""
        return await self._settled(await self._find("get", accident))

    async def _settled(self, accident: Accident) -> Accident:
        """The nodes judge the deadline. If they refuse, or cannot take a call now, the accident shows as open."""
        if accident.closed_ms is None and now_ms() > accident.deadline_ms:
            try:
                return await self.close(accident.id)
            except (Refused, Unavailable) as error:
                if error.code == "already-closed":
                    return await self._find("get", accident.id)
        return accident

    async def _find(self, view: str, accident: str) -> Accident:
        id = check_id(accident, "an accident")
        request = Find("notary", CONTRACT, view, encode((id,)))
        (proved,), _ = await self._ledger.find(request, _all(lambda each: each.id == id, 1))
        return _accident_in(proved)

    async def leaves(self, accident: str) -> list[TransactionLeaf]:
        """All that is recorded about it, in order. Their links prove that none is left out before the last."""
        topic = rules.accident_topic(check_id(accident, "an accident"))
        return [proved.leaf async for _, proved in self._ledger.follow("notary", topic, wait=False)]

    async def history(self, accident: str) -> History:
        """With every vote and grant. A closed accident's findings have been worked out again from its votes."""
        await self.get(accident)
        return rules.replay(await self.leaves(accident))

    async def explain(self, accident: str) -> tuple[Explanation, ...]:
        history = await self.history(accident)
        return rules.explain(history.accident, history.votes)

    async def query(
        self,
        *,
        vehicle: str | None = None,
        cell: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Accident]:
        """Those that this identity may read, by time, both ends included. `vehicle` is one of the parties."""
        vehicle = None if vehicle is None else check_name(vehicle, "vehicle")
        cell = None if cell is None else _check_cell(cell)
        since_ms, until_ms = window_ms(since, until)

        def is_wanted(each: Accident) -> bool:
            has_vehicle = vehicle is None or each.party(vehicle) is not None
            return has_vehicle and cell in (None, each.cell) and since_ms <= each.time_ms <= until_ms

        pages = self._ledger.pages("notary", CONTRACT, "query", (vehicle, cell, since_ms, until_ms), _all(is_wanted))
        return [await self._settled(_accident_in(proved)) async for proved in pages]

    async def measurements(self, accident: str) -> list[Testimony]:
        """As the regulator, or after its grant: what each party and witness sealed."""
        return await self._sealed.open(await self.leaves(accident))

    async def grant(self, accident: str, member: str, reason: str) -> Disclosure:
        """As the regulator. It covers the measurements sealed so far; grant again to add later ones."""
        member, reason = check_name(member, "member"), check_text(reason, "reason", MAX_REASON_CHARACTERS)
        id = check_id(accident, "an accident")
        parcel = await self._sealed.parcel(await self.leaves(id), member)
        proved = await self._call("grant", id, member, reason, payload=parcel)
        disclosure = proved.leaf.outcome.event(CONTRACT, "disclosure", Disclosure)
        assert disclosure is not None
        return disclosure


class BlockingAccidents(Twin):
    report = blocking(Accidents.report)
    subscribe = blocking_iterator(Accidents.subscribe)
    vote = blocking(Accidents.vote)
    close = blocking(Accidents.close)
    get = blocking(Accidents.get)
    leaves = blocking(Accidents.leaves)
    history = blocking(Accidents.history)
    explain = blocking(Accidents.explain)
    query = blocking(Accidents.query)
    measurements = blocking(Accidents.measurements)
    grant = blocking(Accidents.grant)
