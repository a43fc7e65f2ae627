"""For an investigator: searching, a batch's records, and one record with its proof and its bytes."""

from pathlib import PurePosixPath

from aiohttp import web

from wayseal import kinds
from wayseal.browse.evidence import Wanted, search
from wayseal.bundle.layout import file_member
from wayseal.bundle.listing import INTACT
from wayseal_cli.console.downloads import media_type, send
from wayseal_cli.console.visit import Routes, Visit
from wayseal_protocol.batch import record_id
from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import MAX_BATCH_RECORDS

routes = Routes()

_PAGE_RECORDS = 100
_KINDS = (kinds.VIDEO, kinds.KEY_FRAME, kinds.FILE, kinds.TELEMETRY, *kinds.TYPES)


def wanted_by(visit: Visit) -> Wanted:
    order, vehicle, kind = map(visit.optional, ("order", "vehicle", "kind"))
    return Wanted.checked(order, vehicle, kind, visit.time("since"), visit.time("until"))


@routes.page("search")
async def find(visit: Visit) -> web.Response:
    try:
        page = await search(visit.seat.parts, wanted_by(visit), visit.text("cursor"))
    except Refused as refusal:
        return visit.show("search.html", 400, kinds=_KINDS, refusal=refusal)
    batches = await visit.seat.examiner.summarise(page.rows)
    return visit.show("search.html", kinds=_KINDS, refusal=None, page=page, batches=batches)


@routes.page("batches/{batch}")
async def show_batch(visit: Visit) -> web.Response:
    examined, _ = await visit.seat.examiner.record(visit.text("batch") + "-0")
    every = range(examined.finding.notarised.batch.count)
    shown = every[visit.number("first", 0, MAX_BATCH_RECORDS) :][:_PAGE_RECORDS]
    return visit.show("batch.html", batch=examined.finding, contents=examined.contents, shown=shown, step=_PAGE_RECORDS)


# A record may cite anything as another's id, so that goes in a query and never in a path.
@routes.page("record")
@routes.page("records/{record}")
async def show_record(visit: Visit) -> web.Response:
    examined, index = await visit.seat.examiner.record(visit.text("record"))
    return visit.show(
        "record.html", batch=examined.finding, index=index, data=examined.contents.get(index), proved=examined.proved
    )


@routes.page("records/{record}/bytes")
async def download(visit: Visit) -> web.StreamResponse:
    examined, index = await visit.seat.examiner.record(visit.text("record"))
    batch, state = examined.finding.notarised, examined.finding.states[index]
    if state != INTACT:
        raise Refused("no-access" if state.status == "withheld" else state.status, f"no bytes to give: {state.reason}")
    opening = examined.finding.openings[index]
    name = PurePosixPath(file_member(batch.id, index, opening.name)).name
    file = await visit.seat.copies.open(record_id(batch.id, index), opening.size)
    return await send(visit.request, file, name, media_type(batch.batch.kind, opening.name))
