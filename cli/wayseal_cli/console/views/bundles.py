"""Exporting bundles, and taking them."""

import shlex

from aiohttp import web

from wayseal.browse.copies import reopened
from wayseal.browse.exports import Asked
from wayseal_cli.console.downloads import send
from wayseal_cli.console.visit import Routes, Visit
from wayseal_protocol.errors import Refused

routes = Routes()


@routes.page("bundles")
async def list_bundles(visit: Visit) -> web.Response:
    genesis = shlex.quote(str(visit.seat.client.profile.path.resolve() / "genesis.json"))
    return visit.show("bundles.html", exports=visit.seat.exports.kept, genesis=genesis)


@routes.action("bundles")
async def export(visit: Visit) -> web.Response:
    order, accident, vehicle, kind = map(visit.optional, ("order", "accident", "vehicle", "kind"))
    begun = visit.seat.exports.begin(Asked(order, accident, vehicle, kind, visit.time("since"), visit.time("until")))
    return visit.done("", "bundles", take=begun.number)


@routes.page("bundles/{number}")
async def download(visit: Visit) -> web.StreamResponse:
    for each in visit.seat.exports.kept:
        if str(each.number) == visit.text("number") and each.file:
            return await send(visit.request, reopened(each.file), each.name, "application/zip")
    raise Refused("not-found", "the console does not hold that bundle; export it again")
