"""For a researcher: stopping a local cluster's nodes and cutting its links."""

from aiohttp import web

from wayseal_cli.console.visit import Routes, Visit
from wayseal_lab.workbench import Workbench
from wayseal_protocol.errors import Refused

routes = Routes()


def _workbench(visit: Visit) -> Workbench:
    if visit.workbench is None:
        raise Refused("not-found", "the lab needs a cluster from `wayseal cluster up`; name its folder with --dir")
    return visit.workbench


@routes.page("lab")
async def show_lab(visit: Visit) -> web.Response:
    condition = await _workbench(visit).condition()
    return visit.show("lab.html", condition=condition, chains=await visit.seat.health.both())


@routes.action("lab/stop")
async def stop(visit: Visit) -> web.Response:
    await _workbench(visit).stop(visit.text("node"))
    return visit.done("", "lab")


@routes.action("lab/start")
async def start(visit: Visit) -> web.Response:
    await _workbench(visit).start(visit.text("node"))
    return visit.done("", "lab")


@routes.action("lab/cut")
async def cut(visit: Visit) -> web.Response:
    await _workbench(visit).cut(visit.text("node"), visit.optional("other"))
    return visit.done("", "lab")


@routes.action("lab/heal")
async def heal(visit: Visit) -> web.Response:
    await _workbench(visit).heal(visit.optional("fault"))
    return visit.done("", "lab")
