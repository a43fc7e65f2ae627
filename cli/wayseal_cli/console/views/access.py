"""Asking for access, and granting or refusing it."""

from aiohttp import web

from wayseal.browse.paging import mine
from wayseal.bundle.wording import describe_scope
from wayseal_cli.console.visit import Routes, Visit
from wayseal_protocol.facts import Access, Scope

routes = Routes()


@routes.page("access")
async def list_requests(visit: Visit) -> web.Response:
    return visit.show("access.html", page=await mine(visit.seat.client.ledger, "access", Access, visit.text("cursor")))


@routes.action("access")
async def request(visit: Visit) -> web.Response:
    await visit.seat.client.access.request(
        visit.text("order"),
        visit.text("reason"),
        vehicle=visit.optional("vehicle"),
        since=visit.time("since"),
        until=visit.time("until"),
    )
    return visit.done("The request awaits a holder of the order's key.", "access")


@routes.action("access/{query}/grant")
async def grant(visit: Visit) -> web.Response:
    access = await visit.seat.client.access.grant(
        visit.text("query"), vehicle=visit.optional("vehicle"), since=visit.time("since"), until=visit.time("until")
    )
    return visit.done(f"Granted to {access.requester}: {describe_scope(access.scope or Scope())}.", "access")


@routes.action("access/{query}/refuse")
async def refuse(visit: Visit) -> web.Response:
    access = await visit.seat.client.access.refuse(visit.text("query"), visit.text("answer"))
    return visit.done(f"The request of {access.requester} is refused.", "access")
