"""`wayseal fleet`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result, progress_bar, table, when
from wayseal_cli.parameters import Encoding

if TYPE_CHECKING:
    from wayseal.fleet import VehicleStatus

app = group("Enrol vehicles in bulk, and see what the chain has heard from them.")


@command(app)
async def enrol(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV with the columns name, vin, plate and card.")],
    profiles: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Make a profile here for each vehicle that has no card.")
    ] = None,
    encoding: Encoding = "utf-8",
    check: Annotated[bool, typer.Option("--check", help="Only show how the file is read.")] = False,
) -> Result:
    """Enrol a list of vehicles, as their platform. Running it again enrols only those that are missing."""
    from wayseal.roster import read_roster

    roster = read_roster(file, encoding)
    if check:
        rows = [(each.name, each.vin, each.plate, each.card) for each in roster]
        data = [dict(zip(("name", "vin", "plate", "card"), row, strict=True)) for row in rows]
        return Result(
            {"vehicles": data}, table([[c or "-" for c in row] for row in rows], ("NAME", "VIN", "PLATE", "CARD"))
        )
    async with connect() as client:
        with progress_bar(in_bytes=False) as progress:
            done = await client.fleet.enrol(roster, profiles=profiles, progress=progress)
    lines = [f"Enrolled {len(done.enrolled):,}; {len(done.already_enrolled):,} were already.", *done.refused.values()]
    return Result(done, lines, f"{len(done.refused):,} of the vehicles could not be enrolled" if done.refused else None)


def _data(status: "VehicleStatus") -> dict[str, object]:
    from wayseal.inputs import from_ms

    return {
        "vehicle": status.vehicle,
        "plate": status.plate,
        "revoked": status.revoked,
        "last_seen": status.last_seen,
        "pending": [{"order": e.order, "record": f"{e.batch.hex()}-0", "size": e.size} for e in status.pending],
        "gaps": [{"order": e.order, "stream": e.stream.hex(), "records": e.records} for e in status.gaps],
        "open_trips": [
            {"order": e.order, "stream": e.stream.hex(), "last_heartbeat": from_ms(e.heard_ms)}
            for e in status.open_trips
        ],
    }


def _row(status: "VehicleStatus") -> tuple[object, ...]:
    pending, gaps = status.pending, status.gaps
    return (
        status.vehicle + (" (revoked)" if status.revoked else ""),
        status.plate,
        when(status.last_seen) if status.last_seen else "never",
        f"{len(pending)} ({sum(each.size for each in pending):,} B)" if pending else "-",
        f"{len(gaps)} ({sum(each.records for each in gaps):,} records)" if gaps else "-",
        len(status.open_trips) or "-",
    )


@command(app)
async def status() -> Result:
    """Show each vehicle's last contact, pending uploads, gaps, and trips with no signed end."""
    async with connect() as client:
        statuses = await client.fleet.status()
    heading = ("VEHICLE", "PLATE", "LAST SEEN", "PENDING UPLOADS", "GAPS", "OPEN TRIPS")
    return Result({"vehicles": [*map(_data, statuses)]}, table(map(_row, statuses), heading))
