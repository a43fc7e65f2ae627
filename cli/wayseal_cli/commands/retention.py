"""`wayseal retention`"""

from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result
from wayseal_cli.parameters import OrderOption, Reason

if TYPE_CHECKING:
    from wayseal_protocol.facts import Erasure, Hold

app = group("Erase payloads by majority, and place legal holds.")


def _shown(fact: "Erasure | Hold") -> tuple[dict[str, object], str]:
    from wayseal_protocol.facts import Hold

    data: dict[str, object] = {"order": fact.order, "reason": fact.reason}
    if isinstance(fact, Hold):
        line = (
            f"{fact.organisation} holds order {fact.order}: {fact.reason}"
            if fact.active
            else f"{fact.organisation} has lifted its hold"
        )
        return data | {"hold": fact.organisation, "active": fact.active}, line
    what = f"batch {fact.batch.hex()}" if fact.batch else f"all of order {fact.order}"
    data |= {"erasure": fact.id, "batch": fact.batch.hex() or None, "status": fact.status, "approvals": fact.approvals}
    return data, f"Erasure {fact.id}: {what} is {fact.status}, approved by {', '.join(fact.approvals)}: {fact.reason}"


def _result(fact: "Erasure | Hold") -> Result:
    data, line = _shown(fact)
    return Result(data, [line])


@command(app)
async def erase(
    order: OrderOption,
    reason: Reason,
    batch: Annotated[str | None, typer.Option(metavar="RECORD", help="Only the batch that has this record.")] = None,
) -> Result:
    """Propose erasing a closed order's payloads, or one batch's, as an admin. Prints the erasure's id.

    This counts as your approval.
    """
    async with connect() as client:
        erasure = await client.retention.propose_erasure(order, reason, batch=batch)
    data, line = _shown(erasure)
    return Result(data, [erasure.id], remarks=[line])


@command(app)
async def approve(erasure: Annotated[str, typer.Argument(metavar="ERASURE", help="From `erase` or `list`.")]) -> Result:
    """Approve an erasure, as an admin. With a majority it cannot be undone."""
    async with connect() as client:
        return _result(await client.retention.approve_erasure(erasure))


@command(app)
async def hold(order: OrderOption, reason: Reason) -> Result:
    """Block every erasure of an order, as any admin or a regulator."""
    async with connect() as client:
        return _result(await client.retention.hold(order, reason))


@command(app)
async def release(order: OrderOption) -> Result:
    """Lift your organisation's hold."""
    async with connect() as client:
        return _result(await client.retention.release(order))


@command(app, "list")
async def list_facts(
    order: Annotated[str | None, typer.Option("--order", metavar="ORDER", help="The order's id.")] = None,
) -> Result:
    """Show an order's erasures and holds. With no order, show an admin every erasure that awaits a majority."""
    async with connect() as client:
        facts = await (client.retention.proposed() if order is None else client.retention.of_order(order))
    shown = [_shown(fact) for fact in facts]
    data = {
        name: [each for each, _ in shown if key in each] for name, key in (("erasures", "erasure"), ("holds", "hold"))
    }
    nothing = "No erasure awaits approval." if order is None else "The order has no erasure and no hold."
    return Result(data, [line for _, line in shown] or [nothing])
