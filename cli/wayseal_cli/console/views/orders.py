"""For a platform and an enterprise: orders, and their evidence as it arrives."""

from aiohttp import web

from wayseal import Client
from wayseal.browse.evidence import latest
from wayseal.browse.paging import mine
from wayseal_cli.console.visit import BY_SCRIPT, Routes, Visit
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.facts import Order

routes = Routes()


async def _terms(client: Client, order: Order) -> str:
    if client.profile.name not in (order.enterprise, order.platform):
        return f"Sealed to {order.enterprise} and {order.platform}."
    try:
        return await client.orders.terms(order.id)
    except (Refused, Unproved) as error:
        return f"They cannot be read: {error}."


@routes.page("orders")
async def list_orders(visit: Visit) -> web.Response:
    return visit.show("orders.html", page=await mine(visit.seat.client.ledger, "orders", Order, visit.text("cursor")))


@routes.page("orders/{order}")
async def show_order(visit: Visit) -> web.Response:
    seat = visit.seat
    order = await seat.client.orders.get(visit.text("order"))
    page = await latest(seat.parts, order.id, visit.text("cursor"))
    batches = await seat.examiner.summarise(page.rows)
    # The script renews only the feed.
    terms = None if BY_SCRIPT in visit.request.headers else await _terms(seat.client, order)
    return visit.show("order.html", order=order, terms=terms, page=page, batches=batches)


@routes.action("orders")
async def request(visit: Visit) -> web.Response:
    order = await visit.seat.client.orders.request(
        visit.text("terms"), platform=visit.optional("platform"), own_key=bool(visit.text("own_key"))
    )
    return visit.done(f"The order awaits {order.platform}.", f"orders/{order.id}")


@routes.action("orders/{order}/accept")
async def accept(visit: Visit) -> web.Response:
    order = await visit.seat.client.orders.accept(visit.text("order"), visit.text("vehicles").replace(",", " ").split())
    return visit.done("The order is open.", f"orders/{order.id}")


@routes.action("orders/{order}/close")
async def close(visit: Visit) -> web.Response:
    order = await visit.seat.client.orders.close(visit.text("order"))
    return visit.done("The order is closed. Its evidence stays readable.", f"orders/{order.id}")
