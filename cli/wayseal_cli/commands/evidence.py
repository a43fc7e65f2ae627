"""`wayseal submit`, `fetch`, `watch` and `query`"""

import sys
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group, time_option
from wayseal_cli.output import Result, progress_bar, when
from wayseal_cli.parameters import After, Count, Follow, OrderOption, Output, RecordId, Since, Until, Vehicle
from wayseal_cli.streaming import print_each
from wayseal_protocol.errors import Refused, Unavailable, Unproved

if TYPE_CHECKING:
    from wayseal import Client, Description, Record

app = group("")


def description_data(described: "Description") -> dict[str, object]:
    return {"name": described.name, "size": described.size, "sha256": described.sha256, "captured": described.captured}


@command(app)
async def submit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any file, or - for standard input.")],
    order: OrderOption,
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help="What it is, such as video. Visible to node operators.")
    ] = "file",
    at: Annotated[datetime | None, time_option("When it was captured, if not now.")] = None,
) -> Result:
    """Seal and notarise a file, as a vehicle. Prints the record's id once a quorum of nodes has synced it."""
    async with connect() as client:
        with progress_bar() as progress:
            source = sys.stdin.buffer if str(file) == "-" else file
            receipt = await client.submit_file(order, source, kind, at=at, progress=progress)
    data = {"record": receipt.record, "height": receipt.height, "notarised": receipt.notarised}
    return Result(data | description_data(receipt.description), [receipt.record])


@command(app)
async def fetch(record: RecordId, output: Output) -> Result:
    """Fetch, open and verify a record. The file appears only if all of it verifies."""
    if str(output) == "-":
        raise Refused("bad-path", "name a file: a record is verified only at its end, so it cannot go to a pipe")
    async with connect() as client:
        with progress_bar() as progress:
            described = await client.fetch_file(record, output, progress=progress)
    line = f"Wrote {output}: {described.size:,} bytes, verified, SHA-256 {described.sha256}"
    return Result({"record": record, "file": output} | description_data(described), [line])


async def _describe(client: "Client", record: "Record") -> tuple[dict[str, object], str]:
    try:
        described = await client.describe(record.id)
    except (Refused, Unproved, Unavailable) as error:
        return {"unopened": error.code}, f"{when(record.start)}  {record.vehicle}  {record.kind}  ({error.code})"
    line = f"{when(described.captured)}  {record.vehicle}  {record.kind}  {described.size:,} B  {described.name}"
    return description_data(described), line.rstrip()


async def _row(client: "Client", record: "Record") -> tuple[object, str]:
    sealed, line = await _describe(client, record)
    fields = ("order", "vehicle", "kind", "notarised", "conflicts_with", "cursor")
    data = {"record": record.id} | {field: getattr(record, field) for field in fields} | sealed
    data["late"] = record.late and {"handed_in_by": record.late.handed_in_by, "reason": record.late.reason}
    conflict = f"  CONFLICTS WITH {record.conflicts_with}" if record.conflicts_with else ""
    late = f"  LATE ({record.late.reason}, from {record.late.handed_in_by})" if record.late else ""
    return data, f"{record.id}  {line}{conflict}{late}" + (f"  [cursor {record.cursor}]" if record.cursor else "")


async def _print_records(client: "Client", records: AsyncIterator["Record"], count: int | None) -> None:
    await print_each("records", (await _row(client, record) async for record in records), count)


@command(app)
async def watch(
    order: OrderOption,
    after: After = None,
    new: Annotated[bool, typer.Option("--new", help="Skip the records that are already there.")] = False,
    follow: Follow = True,
    count: Count = None,
) -> None:
    """Show an order's records from its first, and then live, until interrupted."""
    import asyncio
    from contextlib import suppress

    if new and after:
        raise typer.BadParameter("--new and --after each say where to start; give one.")
    with suppress(asyncio.CancelledError):
        async with connect() as client:
            cursor = await client.latest_cursor(order) if new else after
            await _print_records(client, client.subscribe(order, cursor, follow=follow), count)


@command(app)
async def query(
    order: Annotated[str | None, typer.Option("--order", metavar="ORDER", help="Default: all of yours.")] = None,
    vehicle: Vehicle = None,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Only records of this kind.")] = None,
    since: Since = None,
    until: Until = None,
    count: Count = None,
) -> None:
    """List records by order, vehicle, kind and time."""
    async with connect() as client:
        await _print_records(client, client.query(order, vehicle=vehicle, kind=kind, since=since, until=until), count)
