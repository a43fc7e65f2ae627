"""`wayseal order`"""

from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result, table

if TYPE_CHECKING:
    from wayseal import Order

app = group("Request, accept and close orders, and assign vehicles to them.")

OrderId = Annotated[str, typer.Argument(metavar="ORDER", help="The order's id.")]
Vehicles = Annotated[list[str] | None, typer.Option("--vehicle", metavar="NAME...", help="One or more vehicles.")]
MoreVehicles = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]


def _data(order: "Order") -> dict[str, object]:
    return {
        "order": order.id,
        "status": order.status,
        "enterprise": order.enterprise,
        "platform": order.platform,
        "vehicles": order.vehicles,
        "key_holders": order.holders,
    }


def _changed(order: "Order") -> Result:
    return Result(
        _data(order), [f"Order {order.id} is {order.status}. Vehicles: {', '.join(order.vehicles) or 'none'}"]
    )


def _vehicles(vehicle: list[str] | None, more: list[str] | None) -> list[str]:
    return [name.strip() for each in (*(vehicle or ()), *(more or ())) for name in each.split(",")]


@command(app)
async def request(
    terms: Annotated[str, typer.Option(metavar="TEXT", help="Sealed to the enterprise and the platform.")] = "",
    platform: Annotated[str | None, typer.Option(metavar="NAME", help="Whom to ask, if there are several.")] = None,
    own_key: Annotated[bool, typer.Option("--own-key", help="Keep the order's key from the platform.")] = False,
) -> Result:
    """Ask a platform for transport, as an enterprise. Prints the order's id."""
    async with connect() as client:
        order = await client.orders.request(terms, platform=platform, own_key=own_key)
    return Result(_data(order), [order.id])


@command(app)
async def accept(order: OrderId, vehicle: Vehicles = None, more: MoreVehicles = None) -> Result:
    """Accept an order and assign vehicles, as the platform."""
    async with connect() as client:
        return _changed(await client.orders.accept(order, _vehicles(vehicle, more)))


@command(app)
async def standing() -> Result:
    """Put every vehicle of your platform on a standing order, to record to between orders. Prints its id."""
    async with connect() as client:
        orders = await client.orders.standing()
    return Result({"order": orders[0].id, "orders": [*map(_data, orders)]}, [each.id for each in orders])


@command(app)
async def assign(order: OrderId, vehicle: Vehicles, more: MoreVehicles = None) -> Result:
    """Let more vehicles record for an open order, as the platform."""
    async with connect() as client:
        return _changed(await client.orders.assign(order, add=_vehicles(vehicle, more)))


@command(app)
async def unassign(order: OrderId, vehicle: Vehicles, more: MoreVehicles = None) -> Result:
    """Take vehicles off an order, as the platform."""
    async with connect() as client:
        return _changed(await client.orders.assign(order, remove=_vehicles(vehicle, more)))


@command(app)
async def close(order: OrderId) -> Result:
    """Take no more evidence for an order. What it has stays readable."""
    async with connect() as client:
        return _changed(await client.orders.close(order))


@command(app)
async def show(order: OrderId) -> Result:
    """Show an order, with its terms if they were sealed to you."""
    async with connect() as client:
        row = await client.orders.get(order)
        terms = await client.orders.terms(order) if client.profile.name in (row.enterprise, row.platform) else None
    data = _data(row) | {"terms": terms}
    shown = [(key, ", ".join(value) if isinstance(value, tuple) else value) for key, value in data.items() if value]
    return Result(data, table(shown))


@command(app, "list")
async def list_orders() -> Result:
    """List the orders that you are party to."""
    async with connect() as client:
        orders = await client.orders.mine()
    rows = [(each.id, each.status, each.enterprise, each.platform, len(each.vehicles)) for each in orders]
    return Result(
        {"orders": [*map(_data, orders)]}, table(rows, ("ORDER", "STATUS", "ENTERPRISE", "PLATFORM", "VEHICLES"))
    )
