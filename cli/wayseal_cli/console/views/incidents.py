"""For an investigator: accidents, and the timeline of one or of any stretch of an order."""

from collections import Counter
from dataclasses import replace

from aiohttp import web

from wayseal import kinds
from wayseal.browse.evidence import Wanted
from wayseal.browse.incident import MAX_BATCHES, MAX_RECORDS, accidents, around, incident
from wayseal.report.plots import drives
from wayseal.report.timeline import timelines
from wayseal_cli.console.views.evidence import wanted_by
from wayseal_cli.console.visit import Routes, Visit
from wayseal_protocol.accident import MAX_PARTIES, History, explain
from wayseal_protocol.errors import Refused

routes = Routes()

_DAY_MINUTES = 24 * 60
_AFTER_MS = 120_000


@routes.page("incidents")
async def list_accidents(visit: Visit) -> web.Response:
    ledger, window = visit.seat.client.ledger, (visit.time("since"), visit.time("until"))
    page = await accidents(ledger, visit.optional("vehicle"), *window, visit.text("cursor"))
    return visit.show("incidents.html", page=page)


async def _show(visit: Visit, windows: list[Wanted], history: History | None, **context: object) -> web.Response:
    found = await incident(visit.seat.parts, visit.seat.examiner, windows, history.accident if history else None)
    seen = found.observations
    events, vehicles = seen.in_order(kinds.EVENT), sorted(seen.fixes)
    return visit.show(
        "incident.html",
        200,
        found=found,
        windows=windows,
        history=history,
        explanations=explain(history.accident, history.votes) if history else (),
        limits=(MAX_BATCHES, MAX_RECORDS),
        states=Counter(state.status for batch in found.batches for state in batch.states),
        timelines=timelines(found.batches, found.gaps),
        drives=[each for name in vehicles[:MAX_PARTIES] for each in drives(name, seen.fixes[name], events)],
        vehicles_left_out=len(vehicles[MAX_PARTIES:]),
        events=events,
        commands=seen.in_order(kinds.VOICE_COMMAND),
        cabin=seen.in_order(kinds.CABIN_EVENT),
        **context,
    )


@routes.page("incidents/{accident}")
async def show_accident(visit: Visit) -> web.Response:
    minutes = visit.number("minutes", 5, _DAY_MINUTES)
    history = await visit.seat.client.accidents.history(visit.text("accident"))
    windows = around(history.accident, minutes * 60_000, _AFTER_MS)
    return await _show(visit, windows, history, minutes=minutes)


@routes.page("timeline")
async def show_timeline(visit: Visit) -> web.Response:
    if not (wanted := wanted_by(visit)).order:
        raise Refused("no-scope", "a timeline is of one order; name it")
    return await _show(visit, [replace(wanted, kind=None)], None)
