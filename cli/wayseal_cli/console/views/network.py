"""For an operator: the chains and their blocks."""

from itertools import groupby

from aiohttp import web

from wayseal.browse import blocks
from wayseal_cli.console.visit import Routes, Visit
from wayseal_protocol.wire import Chain

routes = Routes()


def _chain(visit: Visit) -> Chain:
    return "key" if visit.text("chain") == "key" else "notary"


@routes.page("network")
async def network(visit: Visit) -> web.Response:
    return visit.show("network.html", chains=await visit.seat.health.both())


@routes.page("blocks")
async def list_blocks(visit: Visit) -> web.Response:
    page = await blocks.transactions(visit.seat.client.ledger, _chain(visit), visit.text("cursor"))
    grouped = [[*group] for _, group in groupby(page.rows, lambda each: each.proved.leaf.height)]
    return visit.show("blocks.html", chain=_chain(visit), page=page, blocks=grouped)


@routes.page("transaction")
async def transaction(visit: Visit) -> web.Response:
    recorded = await blocks.transaction(visit.seat.client.ledger, _chain(visit), visit.text("id"))
    return visit.show("transaction.html", chain=_chain(visit), it=recorded)
