"""`wayseal access`"""

from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result, table, when
from wayseal_cli.parameters import OrderOption, Reason, Since, Until, Vehicle

if TYPE_CHECKING:
    from wayseal import Access

app = group("Ask for an order's evidence, and grant or refuse it.")

Query = Annotated[str, typer.Argument(metavar="QUERY", help="The request's id.")]


def _scope(access: "Access") -> dict[str, str] | None:
    from wayseal.inputs import from_ms
    from wayseal_protocol.limits import MAX_TIME_MS

    if (scope := access.scope) is None:
        return None
    since = when(from_ms(scope.since_ms)) if scope.since_ms else None
    until = when(from_ms(scope.until_ms)) if scope.until_ms < MAX_TIME_MS else None
    return {key: value for key, value in {"vehicle": scope.vehicle, "since": since, "until": until}.items() if value}


def _extent(access: "Access") -> str:
    scope = _scope(access)
    return "the whole order" if scope is None else " ".join(f"{key} {value}" for key, value in scope.items())


def _data(access: "Access") -> dict[str, object]:
    return {
        "query": access.id,
        "order": access.order,
        "requester": access.requester,
        "reason": access.reason,
        "scope": _scope(access),
        "status": access.status,
        "decided_by": access.decided_by or None,
        "answer": access.answer or None,
    }


def _state(access: "Access") -> Result:
    line = f"Query {access.id} by {access.requester} for {_extent(access)} is {access.status}"
    return Result(_data(access), [f"{line}: {access.answer}" if access.answer else line])


@command(app)
async def request(
    order: OrderOption,
    reason: Reason,
    vehicle: Vehicle = None,
    since: Since = None,
    until: Until = None,
) -> Result:
    """Ask for an order's evidence. Prints the query's id."""
    async with connect() as client:
        access = await client.access.request(order, reason, vehicle=vehicle, since=since, until=until)
    return Result(_data(access), [access.id])


@command(app)
async def grant(query: Query, vehicle: Vehicle = None, since: Since = None, until: Until = None) -> Result:
    """Grant what was asked for, or less, as a holder of the order's key.

    A narrowed grant covers the batches stored so far that lie wholly within it. Grant it again to add later ones.
    """
    async with connect() as client:
        return _state(await client.access.grant(query, vehicle=vehicle, since=since, until=until))


@command(app)
async def refuse(query: Query, reason: Reason = "") -> Result:
    """Refuse a request, as a holder of the order's key."""
    async with connect() as client:
        return _state(await client.access.refuse(query, reason))


@command(app)
async def show(query: Query) -> Result:
    """Show where a request stands."""
    async with connect() as client:
        return _state(await client.access.get(query))


@command(app, "list")
async def list_requests(order: OrderOption) -> Result:
    """List an order's requests. Anyone but a party sees only their own."""
    async with connect() as client:
        accesses = await client.access.of_order(order)
    rows = [(each.id, each.requester, each.status, _extent(each), each.reason) for each in accesses]
    return Result({"queries": [*map(_data, accesses)]}, table(rows, ("QUERY", "BY", "STATUS", "FOR", "REASON")))
