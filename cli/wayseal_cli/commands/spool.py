"""`wayseal spool`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group, profile, with_passphrase
from wayseal_cli.output import Result, counted, progress_bar, table
from wayseal_cli.parameters import Rate, SpoolOption

if TYPE_CHECKING:
    from wayseal.recorder import Backlog, Delivery

app = group("Send, inspect and hand in what the recorder has spooled.")


def _backlog_lines(backlog: list["Backlog"]) -> list[str]:
    rows = [(each.order, each.state, f"{each.records:,}", f"{each.size:,}", each.problem or "") for each in backlog]
    return table(rows, ("ORDER", "STATE", "RECORDS", "BYTES", "PROBLEM")) if rows else []


def _delivered(delivery: "Delivery") -> Result:
    line = f"Sent {counted(delivery.sent, 'record')}" + (f", {delivery.late:,} of them late" if delivery.late else "")
    line += f"; {delivery.already_notarised:,} were already notarised." if delivery.already_notarised else "."
    left = sum(each.records for each in delivery.left)
    failure = f"the spool still holds {counted(left, 'record')}" if delivery.left else None
    return Result(delivery, [line, *_backlog_lines(delivery.left)], failure)


@command(app, "sync")
async def sync_spool(
    follow: Annotated[bool, typer.Option("--follow", help="Go on, through any outage, until interrupted.")] = False,
    spool: SpoolOption = None,
    rate: Rate = None,
) -> Result:
    """Send the spool, as its vehicle, and learn the keys of its orders for recording offline."""
    import asyncio
    from contextlib import suppress

    async with connect() as client:
        if follow:
            with suppress(asyncio.CancelledError):
                await client.fleet.keep_syncing(spool, rate=rate)
            return Result({"stopped": True}, [])
        with progress_bar() as progress:
            return _delivered(await client.fleet.sync(spool, rate=rate, progress=progress))


@command(app)
def status(spool: SpoolOption = None) -> Result:
    """Show what the spool holds, and why any of it cannot be sent. It needs no network."""
    from wayseal.recorder import spool_status

    found = spool_status(spool or profile())
    lines = _backlog_lines(found.backlog) or ["The spool is empty."]
    return Result(
        found, lines + ([f"The sync last stopped because {found.sync_problem}"] if found.sync_problem else [])
    )


@command(app, "hand-in")
async def hand_in(
    spool: Annotated[Path, typer.Argument(metavar="SPOOL", help="A vehicle's spool, or a copy.")],
    vehicle_profile: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Needed only for held batches, which it rewrites in SPOOL.")
    ] = None,
) -> Result:
    """Notarise a vehicle's spool, as a party to its orders. The records are marked late."""
    from wayseal import Profile

    vehicle = with_passphrase(lambda word: Profile(vehicle_profile, passphrase=word)) if vehicle_profile else None
    async with connect() as client:
        with progress_bar() as progress:
            return _delivered(await client.fleet.hand_in(spool, vehicle=vehicle, progress=progress))


@command(app)
def redirect(
    order: Annotated[str, typer.Argument(metavar="ORDER", help="The mistaken id, or `standing`.")],
    to: Annotated[str, typer.Option(metavar="ORDER", help="The right id, or `standing`.")],
    spool: SpoolOption = None,
) -> Result:
    """Give the records that are held for a mistaken order to another."""
    from wayseal.recorder import default_spool, redirect_held

    records = redirect_held(spool or default_spool(profile()), order, to)
    return Result({"records": records}, [f"Redirected {counted(records, 'record')} to {to}"])
