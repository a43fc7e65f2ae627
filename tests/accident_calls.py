"""Reports and votes on `chains`, with no SDK. Their payloads are stand-ins, since contracts never read one."""

import secrets

from wayseal_protocol.accident import Accident, Ballot, Report

CELL = "u33db"


def report(chains, vehicle, *others, by=None, orders=(), cell=CELL, limit_kmh=50, time_ms=None, regulator="regulator"):
    time_ms = chains.time_ms if time_ms is None else time_ms
    told = Report(vehicle, others, orders, cell, limit_kmh, time_ms, 60, regulator, secrets.token_bytes(32))
    return _accident(chains, by or vehicle, "report", told, payload=b"sealed")


def vote(chains, vehicle, accident, band_m, verdicts, cell=CELL):
    ballot = Ballot(accident.id, cell, band_m, verdicts, secrets.token_bytes(32))
    return chains.record("notary", chains.sign(vehicle, "notary", "accidents.vote", ballot, payload=b"sealed"))


def close(chains, who, accident, early=False):
    return _accident(chains, who, "close", accident.id, early)


def _accident(chains, who, function, *arguments, payload=None):
    recorded = chains.record("notary", chains.sign(who, "notary", f"accidents.{function}", *arguments, payload=payload))
    return recorded.outcome.event("accidents", "accident", Accident)
