"""Accidents, votes and explanations as the command line shows them."""

from dataclasses import asdict

from msgspec import structs

from wayseal.accidents import Testimony
from wayseal.inputs import from_ms
from wayseal_cli.output import Result, table, when
from wayseal_protocol.accident import QUORUM, Accident, Explanation, Finding, History, Party, explain

_NOT_LIABILITY = "This is the witnesses' finding on speed, not a ruling on liability."


def _time(time_ms: int) -> str:
    return when(from_ms(time_ms))


def _status(accident: Accident) -> str:
    return "open" if accident.closed_ms is None else "closed"


def _party_data(party: Party) -> dict[str, object]:
    return {
        "vehicle": party.vehicle,
        "organisation": party.organisation,
        "orders": party.orders,
        "reported": bool(party.report),
        "limit_kmh": party.limit_kmh if party.report else None,
        "time": _time(party.time_ms) if party.report else None,
        "late": party.late,
    }


def accident_data(accident: Accident) -> dict[str, object]:
    return {
        "accident": accident.id,
        "status": _status(accident),
        "cell": accident.cell,
        "limit_kmh": accident.limit_kmh,
        "time": _time(accident.time_ms),
        "reported": _time(accident.reported_ms),
        "deadline": _time(accident.deadline_ms),
        "closed": None if accident.closed_ms is None else _time(accident.closed_ms),
        "closed_early": accident.closed_early,
        "regulator": accident.regulator,
        "parties": [*map(_party_data, accident.parties)],
        "findings": [*map(structs.asdict, accident.findings)],
    }


def _party_line(party: Party, limit_kmh: int) -> str:
    remarks = [f"reported, orders: {', '.join(party.orders) or 'none'}" if party.report else "named, has not reported"]
    if party.report and party.limit_kmh != limit_kmh:
        remarks.append(f"disputes the limit, and says {party.limit_kmh} km/h")
    if party.late:
        remarks.append("joined after the voting, so has no finding")
    return f"Party {party.vehicle} of {party.organisation}: {'; '.join(remarks)}"


def _finding_line(finding: Finding) -> str:
    why = {
        "no-quorum": f"{finding.witnesses} of the {QUORUM} witnesses needed",
        "tie": f"{finding.witnesses} witnesses, tied at {finding.speeding:,}",
        "majority": f"{finding.witnesses} witnesses, weight {finding.speeding:,} over the limit "
        f"to {finding.within_limit:,} within it",
    }[finding.reason]
    return f"{finding.vehicle}: {finding.outcome} ({why})"


def _heading(accident: Accident) -> list[str]:
    if accident.closed_ms is None:
        voting = f"Not closed yet. The deadline for votes is {_time(accident.deadline_ms)}"
    else:
        early = f" by {accident.regulator}, before the deadline" if accident.closed_early else ""
        voting = f"Closed at {_time(accident.closed_ms)}{early}"
    return [
        f"Accident {accident.id} at {_time(accident.time_ms)} in cell {accident.cell}, limit {accident.limit_kmh} km/h",
        *(_party_line(party, accident.limit_kmh) for party in accident.parties),
        voting,
    ]


def shown(accident: Accident) -> Result:
    findings = [*map(_finding_line, accident.findings), _NOT_LIABILITY] if accident.findings else []
    return Result(accident_data(accident), _heading(accident) + findings)


def request_line(accident: Accident) -> str:
    parties = ", ".join(party.vehicle for party in accident.judged)
    return f"{accident.id}  {accident.limit_kmh} km/h  vote by {_time(accident.deadline_ms)}  on {parties}"


def listed(accidents: list[Accident]) -> Result:
    def parties(accident: Accident) -> str:
        outcomes = {finding.vehicle: f" ({finding.outcome})" for finding in accident.findings}
        return ", ".join(party.vehicle + outcomes.get(party.vehicle, "") for party in accident.parties)

    rows = [
        (each.id, _time(each.time_ms), each.cell, each.limit_kmh, _status(each), parties(each)) for each in accidents
    ]
    heading = ("ACCIDENT", "TIME", "CELL", "KM/H", "STATUS", "PARTIES")
    return Result({"accidents": [*map(accident_data, accidents)]}, table(rows, heading))


def _explanation_lines(each: Explanation) -> list[str]:
    rows = [
        (
            vote.vehicle,
            vote.organisation,
            f"{vote.band_m} m",
            vote.verdict or "abstains",
            f"{vote.weight:,}",
            *(("(a party)", "") if vote.is_party else (vote.without, vote.reversed)),
        )
        for vote in each.votes
    ]
    lines = (
        table(rows, ("VOTER", "ORGANISATION", "WITHIN", "VERDICT", "WEIGHT", "WITHOUT IT", "IF REVERSED"))
        if rows
        else []
    )
    for vote in each.votes:
        if vote.is_named and vote.verdict:
            lines.append(f"{vote.vehicle} was named as a party, but counts as a witness unless it reports in time.")
    for share in each.organisations:
        if share.counted != share.cast:
            lines.append(f"The weight of {share.organisation} is capped from {share.cast:,} to {share.counted:,}.")
        if share.has_party:
            lines.append(f"The witnesses of {share.organisation} are in the same fleet as a party.")
    names = ", ".join(each.decisive)
    lines.append(
        f"Any one of these could have changed the outcome: {names}." if names else "No one witness decides the outcome."
    )
    return ["", _finding_line(each.finding), *("  " + line for line in lines)]


def explained(history: History) -> Result:
    accident = history.accident
    explanations = explain(accident, history.votes)
    data = accident_data(accident) | {
        "explanations": [
            asdict(each) | {"finding": structs.asdict(each.finding), "decisive": each.decisive} for each in explanations
        ],
        "grants": [
            {"member": each.member, "reason": each.reason, "time": _time(each.time_ms)} for each in history.disclosures
        ],
    }
    so_far = ["What follows is how the votes stand so far."] if accident.closed_ms is None else []
    grants = [f"Measurements granted to {e.member} at {_time(e.time_ms)}: {e.reason}" for e in history.disclosures]
    body = [line for each in explanations for line in _explanation_lines(each)]
    return Result(data, [*_heading(accident), *so_far, *body, "", *grants, _NOT_LIABILITY])


def _testimony_row(testimony: Testimony) -> list[str]:
    row, measured = [testimony.vehicle, testimony.kind, testimony.status], testimony.measurement
    if measured is None:
        return [*row, "", "", "", ""]
    speeds = ", ".join(f"{name} {3.6 * speed:.1f} km/h" for name, speed in testimony.speeds_mps.items())
    distance = "" if measured.distance_m is None else f"{measured.distance_m:g} m"
    return [*row, f"{measured.lat}, {measured.lon}", distance, speeds, measured.note]


def testimonies(all: list[Testimony]) -> Result:
    heading = ("VEHICLE", "IN ITS", "STATUS", "POSITION", "DISTANCE", "SPEEDS", "NOTE")
    fields = ("vehicle", "kind", "status", "measurement", "speeds_mps")
    data = [{name: getattr(each, name) for name in fields} | {"transaction": each.transaction.hex()} for each in all]
    return Result({"measurements": data}, table(map(_testimony_row, all), heading))
