"""Accidents: parties report, witnesses nearby vote until a deadline, and the closing records the tally.

Every leaf is linked to the accident's topic first, which decides who may read it and fetch its sealed payload. A
report is also linked to the orders that it names and, if it calls for witnesses, to the cells where they listen.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import register, topics
from wayseal_contracts.builtin.metering import metered
from wayseal_contracts.builtin.orders import new_id
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import decode_key, encode_key
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.accident import (
    CONTRACT,
    MAX_ORGANISATION_VOTES,
    MAX_PARTIES,
    MAX_SEALED_BYTES,
    Accident,
    Ballot,
    Disclosure,
    Party,
    Report,
    Vote,
    accident_topic,
    cell_topic,
    tally,
)
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Identity, Reason
from wayseal_protocol.geohash import Cell, around
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_CLOCK_LEAD_MS, PAGE_ROWS
from wayseal_protocol.wire import Id, Name, TimeMs

contract = Contract(CONTRACT)

_SAME_PARTY_MS = 300_000
_SAME_MOMENT_MS = 3_000
"""How far apart two reports of one crash may put it: if they share a vehicle, and if one names nobody else."""
_CLOCK_SET_MS = 946_684_800_000
"""A clock that shows a time before the year 2000 has not been set."""
_MAX_CANDIDATES = 16

_accidents = Table(CONTRACT, "accident", Accident)
_positions = Table(CONTRACT, "position", int)
"""By accident: the leaf that last wrote it."""
_requests = Table(CONTRACT, "request", int)
"""By accident: the leaf that last called for witnesses."""
_index = Table(CONTRACT, "index", str)
"""By facet, time and accident: its cell. A facet is empty, or `c` and a cell, or `v` and a party."""
_named = Table(CONTRACT, "named", str)
"""By vehicle: the last accident that another party named it in."""
_calls = Table(CONTRACT, "call", int)
"""By cell, deadline and accident: how many leaves the cell's topic had before it first called for witnesses."""
_votes = Table(CONTRACT, "vote", Vote)
"""By accident and vehicle."""
_voted = Table(CONTRACT, "voted", int)
"""By accident and organisation: how many votes it has cast."""
_granted = Table(CONTRACT, "granted", bool)
"""By accident and member."""


def _load(state: State, id: str) -> Accident:
    return register.require(_accidents.get(state, id), "accident", id)


def _speaks_for(identity: Identity, party: Party) -> bool:
    return identity.name == party.vehicle or (identity.role, identity.organisation) == ("platform", party.organisation)


def _may_read(state: State, reader: Identity, accident: Accident) -> bool:
    return (
        reader.role in ("regulator", "node")
        or any(_speaks_for(reader, party) for party in accident.parties)
        or bool(_granted.get(state, accident.id, reader.name))
        or (reader.role != "vehicle" and any(register.is_party(state, reader, order) for order in accident.orders))
    )


def require_reader(state: State, reader: Identity, id: str) -> None:
    if not _may_read(state, reader, _load(state, id)):
        raise Refused(
            "no-access", f"{reader.name} is no party to accident {id} or to its orders, and has no grant for either"
        )


def took_part(state: State, id: str, vehicle: str) -> bool:
    """As a party or a witness."""
    return bool(_load(state, id).party(vehicle) or _votes.get(state, id, vehicle))


def _require_listener(state: State, reader: Identity, cell: str) -> None:
    reader.require_role("listen to a cell", "vehicle", "regulator", "node")


topics.READERS |= {"accident": require_reader, "cell": _require_listener}


def _save(call: Call, accident: Accident) -> None:
    _accidents.set(call.state, (accident.id,), accident)
    _positions.set(call.state, (accident.id,), call.position)
    call.emit(CONTRACT, "accident", accident)
    call.link(accident_topic(accident.id))


def _check_sealed(call: Call) -> None:
    if call.payload and call.payload.size > MAX_SEALED_BYTES:
        raise Refused("too-large", f"sealed measurements have {MAX_SEALED_BYTES:,} bytes at most")


def _vehicle(call: Call, name: str) -> Party:
    identity = register.require(register.members.get(call.state, name), "vehicle", name).identity
    if identity.role != "vehicle":
        raise Refused("not-a-vehicle", f"{name} is not a vehicle, and only a vehicle is a party to an accident")
    return Party(name, identity.organisation)


def _reporter(call: Call, told: Report) -> Party:
    party = _vehicle(call, told.vehicle)
    if not _speaks_for(call.signer, party):
        raise Refused("not-allowed", f"only {party.vehicle} or its platform can report its accident")
    if party.vehicle in told.others:
        raise Refused("bad-party", f"{party.vehicle} cannot be its own other party")
    for order in told.orders:
        if register.writers.get(call.state, order, party.vehicle) is None:
            raise Refused("not-assigned", f"{party.vehicle} was never assigned to an order {order}")
    orders = tuple(sorted(set(told.orders)))
    return replace(party, orders=orders, report=call.transaction, limit_kmh=told.limit_kmh, time_ms=told.time_ms)


def _near(state: State, facet: str, cells: list[str], time_ms: int, within_ms: int) -> Iterator[Accident]:
    for key, cell in _index.scan(state, (facet,), encode_key((time_ms - within_ms,)), _MAX_CANDIDATES):
        its_time_ms, id = decode_key(key)
        if cell in cells and int(its_time_ms) <= time_ms + within_ms:
            yield _load(state, str(id))


def _candidates(call: Call, told: Report, time_ms: int) -> Iterator[Accident]:
    state, cells = call.state, around(told.cell)
    for vehicle in (told.vehicle, *told.others):
        yield from _near(state, "v" + vehicle, cells, time_ms, _SAME_PARTY_MS)
    # Whatever its own clock says, a vehicle that has just been named is answering.
    if (id := _named.get(state, told.vehicle)) and (named := _load(state, id)).takes_votes(call.block.time_ms):
        own = named.party(told.vehicle)
        if own and not own.report and named.cell in cells:
            yield named
    for cell in cells:
        for accident in _near(state, "c" + cell, cells, time_ms, _SAME_MOMENT_MS):
            if not told.others or len(accident.parties) == 1:
                yield accident


def _same_crash(call: Call, told: Report, time_ms: int) -> Accident | None:
    for accident in _candidates(call, told, time_ms):
        own = accident.party(told.vehicle)
        is_another = own and own.report and not all(map(accident.party, told.others))
        if not is_another:
            return accident
    return None


def _open(call: Call, told: Report, time_ms: int) -> Accident:
    regulator = register.require(register.members.get(call.state, told.regulator), "member", told.regulator).identity
    if regulator.role != "regulator" or regulator.revoked:
        raise Refused("not-a-regulator", f"{regulator.name} is not an active member of a regulator")
    id, now_ms = new_id(call), call.block.time_ms
    if _accidents.get(call.state, id):
        raise Refused("id-taken", f"accident {id} exists")
    deadline_ms = now_ms + 1000 * told.window_s
    for facet in ("", "c" + told.cell):
        _index.set(call.state, (facet, time_ms, id), told.cell)
    for cell in around(told.cell):
        _calls.set(call.state, (cell, deadline_ms, id), topics.next_link(call.state, cell_topic(cell)).count - 1)
    return Accident(id, told.cell, told.limit_kmh, time_ms, now_ms, deadline_ms, regulator.name, ())


def _with_parties(call: Call, accident: Accident, reporter: Party, others: list[Party]) -> Accident:
    parties = {party.vehicle: party for party in accident.parties}
    known, late = parties.get(reporter.vehicle), not accident.takes_votes(call.block.time_ms)
    if known and known.report:
        raise Refused("already-reported", f"{reporter.vehicle} has reported this crash: it is accident {accident.id}")
    parties[reporter.vehicle] = replace(reporter, late=known.late if known else late, admitted=not late)
    for other in others:
        # A vehicle that has voted stays a witness.
        if other.vehicle not in parties and not _votes.get(call.state, accident.id, other.vehicle):
            parties[other.vehicle] = replace(other, late=late)
            _named.set(call.state, (other.vehicle,), accident.id)
    if len(parties) > MAX_PARTIES:
        raise Refused("too-large", f"accident {accident.id} would have more than {MAX_PARTIES} parties")
    for vehicle in parties:
        if not accident.party(vehicle):
            _index.set(call.state, ("v" + vehicle, accident.time_ms, accident.id), accident.cell)
    return replace(accident, parties=tuple(parties.values()))


@contract.export("notary", payload="inline")
def report(call: Call, told: Report) -> str:
    """Opens an accident, or joins the one that another party has opened for the same crash."""
    with metered(call):
        _check_sealed(call)
        reporter, others = _reporter(call, told), [_vehicle(call, name) for name in told.others]
        now_ms = call.block.time_ms
        time_ms = told.time_ms if _CLOCK_SET_MS <= told.time_ms <= now_ms + MAX_CLOCK_LEAD_MS else now_ms
        before = _same_crash(call, told, time_ms) or _open(call, told, time_ms)
        if before.regulator != told.regulator:
            raise Refused("wrong-regulator", f"accident {before.id} is sealed to the regulator {before.regulator}")
        accident = _with_parties(call, before, reporter, others)
        _save(call, accident)
        for order in reporter.orders:
            call.link(order_topic(order))
        if len(accident.judged) > len(before.judged):
            _requests.set(call.state, (accident.id,), call.position)
            for cell in around(accident.cell):
                call.link(cell_topic(cell))
    return accident.id


@contract.export("notary", payload="inline")
def vote(call: Call, ballot: Ballot) -> None:
    with metered(call):
        state, voter, now_ms = call.state, call.signer, call.block.time_ms
        voter.require_role("vote on an accident", "vehicle")
        _check_sealed(call)
        accident = _load(state, ballot.accident)
        if _votes.get(state, accident.id, voter.name):
            raise Refused("already-voted", f"{voter.name} has already voted on accident {accident.id}")
        if not accident.takes_votes(now_ms):
            raise Refused("voting-over", f"the voting on accident {accident.id} is over")
        if ballot.cell not in around(accident.cell):
            raise Refused("wrong-cell", f"the cell {ballot.cell} does not touch the accident's, {accident.cell}")
        if strangers := ballot.verdicts.keys() - {party.vehicle for party in accident.parties}:
            raise Refused("not-a-party", f"{min(strangers)} is not a party to accident {accident.id}")
        if not accident.has_admitted(voter.name):
            cast = _voted.get(state, accident.id, voter.organisation) or 0
            if cast >= MAX_ORGANISATION_VOTES:
                raise Refused("too-many", f"{voter.organisation} has cast its {MAX_ORGANISATION_VOTES} votes")
            _voted.set(state, (accident.id, voter.organisation), cast + 1)
        verdicts = dict(sorted(ballot.verdicts.items()))
        row = Vote(voter.name, voter.organisation, ballot.cell, ballot.band_m, verdicts, now_ms, call.transaction)
        _votes.set(state, (accident.id, voter.name), row)
        call.emit(CONTRACT, "vote", row)
        call.link(accident_topic(accident.id))


def _all_votes(state: State, id: str) -> list[Vote]:
    votes: list[Vote] = []
    cursor: bytes | None = b""
    while cursor is not None:
        rows = _votes.scan(state, (id,), cursor, PAGE_ROWS)
        votes, cursor = votes + [row for _, row in rows], register.next_cursor(rows)
    return votes


@contract.export("notary")
def close(call: Call, id: Id, early: bool) -> None:
    """After the deadline, any reader can. Before it only the regulator can, and must say so."""
    with metered(call):
        require_reader(call.state, call.signer, id)
        accident, now_ms = _load(call.state, id), call.block.time_ms
        if accident.closed_ms is not None:
            raise Refused("already-closed", f"accident {id} is closed")
        if accident.takes_votes(now_ms) and not (early and call.signer.name == accident.regulator):
            left_s = (accident.deadline_ms - now_ms) // 1000 + 1
            raise Refused(
                "voting-open", f"witnesses have {left_s:,} s left to vote; only {accident.regulator} can end that early"
            )
        _save(call, replace(accident, closed_ms=now_ms, findings=tally(accident, _all_votes(call.state, id))))


@contract.export("notary", payload="inline")
def grant(call: Call, id: Id, member: Name, reason: Reason) -> None:
    """The payload is a parcel with the keys of the measurements so far. The member may read the accident too."""
    with metered(call):
        accident = _load(call.state, id)
        if call.signer.name != accident.regulator:
            raise Refused("not-allowed", f"only {accident.regulator} can grant the measurements of accident {id}")
        if not reason.strip(" \t\r\n"):
            raise Refused("no-reason", "a grant needs a reason")
        if register.require(register.members.get(call.state, member), "member", member).identity.revoked:
            raise Refused("revoked", f"{member} has been revoked")
        _granted.set(call.state, (id, member), True)
        call.emit(CONTRACT, "disclosure", Disclosure(member, reason, call.block.time_ms, call.transaction))
        call.link(accident_topic(id))


@contract.view("notary")
def get(call: Call, id: Id) -> Page:
    require_reader(call.state, call.signer, id)
    return Page([register.require(_positions.get(call.state, id), "accident", id)])


@contract.view("notary")
def request(call: Call, id: Id) -> Page:
    """The last call for witnesses, which shows no vote or finding."""
    call.signer.require_role("vote on an accident", "vehicle")
    return Page([register.require(_requests.get(call.state, id), "accident", id)])


@contract.view("notary")
def awaits(call: Call, id: Id) -> bool:
    """Whether the caller can still vote, as of the last block."""
    takes_votes = _load(call.state, id).takes_votes(call.block.time_ms)
    return takes_votes and not _votes.get(call.state, id, call.signer.name)


@contract.view("notary")
def listen_from(call: Call, cell: Cell) -> int:
    """How many of the cell's leaves a new listener can skip, because their deadlines have passed."""
    _require_listener(call.state, call.signer, cell)
    rows = _calls.scan(call.state, (cell,), encode_key((call.block.time_ms,)), PAGE_ROWS)
    end = topics.next_link(call.state, cell_topic(cell)).count - 1
    return 0 if len(rows) == PAGE_ROWS else min([end, *(count for _, count in rows)])


@contract.view("notary")
def query(
    call: Call, vehicle: Name | None, cell: Cell | None, since_ms: TimeMs, until_ms: TimeMs, cursor: bytes
) -> Page:
    """The accidents that the caller may read, by time."""
    facet = "v" + vehicle if vehicle else "c" + cell if cell else ""
    rows, found = _index.scan(call.state, (facet,), cursor or encode_key((since_ms,)), PAGE_ROWS), list[int]()
    for key, _ in rows:
        accident = _load(call.state, id := str(decode_key(key)[1]))
        if accident.time_ms > until_ms:
            return Page(found)
        if cell in (None, accident.cell) and _may_read(call.state, call.signer, accident):
            found.append(register.require(_positions.get(call.state, id), "accident", id))
    return Page(found, register.next_cursor(rows))
