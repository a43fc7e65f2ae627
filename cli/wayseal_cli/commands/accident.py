"""`wayseal accident`"""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from wayseal_cli.commands import accident_simulation
from wayseal_cli.invocation import command, connect, group, time_option
from wayseal_cli.output import Result
from wayseal_cli.parameters import Count, Follow, Reason
from wayseal_cli.streaming import print_each

app = group("Report an accident, vote on it as a witness, and read the witnesses' finding on speed.")
app.add_typer(accident_simulation.app)

Accident = Annotated[str, typer.Argument(metavar="ACCIDENT", help="The accident's id.")]
Lat = Annotated[float, typer.Option(min=-90, max=90, metavar="DEGREES", help="The vehicle's latitude. Sealed.")]
Lon = Annotated[float, typer.Option(min=-180, max=180, metavar="DEGREES", help="Its longitude. Sealed.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Anything else for the regulator. Sealed.")]


def _numbers(text: str, count: int, form: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != count:
        raise typer.BadParameter(f"{text!r} is not of the form {form}.")
    return numbers


def _by_party(values: list[str] | None, count: int, form: str) -> dict[str, list[float]]:
    parsed = {}
    for value in values or ():
        name, equals, numbers = value.partition("=")
        if not equals or name in parsed:
            raise typer.BadParameter(f"{value!r} must be of the form PARTY={form}, once for each party.")
        parsed[name] = _numbers(numbers, count, form)
    return parsed


@command(app)
async def report(
    lat: Lat,
    lon: Lon,
    limit_kmh: Annotated[int, typer.Option(metavar="KM/H", help="The road's speed limit.")],
    other: Annotated[list[str] | None, typer.Option(metavar="VEHICLE", help="Another party. Repeatable.")] = None,
    order: Annotated[
        list[str] | None,
        typer.Option("--order", metavar="ORDER", help="Where the vehicle's evidence is. Default: its open orders."),
    ] = None,
    at: Annotated[datetime | None, time_option("When it happened, if not just now.")] = None,
    speed_kmh: Annotated[float | None, typer.Option(metavar="KM/H", help="The vehicle's own speed. Sealed.")] = None,
    note: Note = "",
    window: Annotated[int, typer.Option(metavar="SECONDS", help="How long witnesses have to vote.")] = 600,
    vehicle: Annotated[str | None, typer.Option(metavar="NAME", help="As a platform: whose accident it is.")] = None,
    regulator: Annotated[str | None, typer.Option(metavar="NAME", help="If several organisations regulate.")] = None,
) -> Result:
    """Report an accident, as a party. Prints its id, which is the same for every party to one crash."""
    from wayseal_cli.accident_text import accident_data

    async with connect() as client:
        accident = await client.accidents.report(
            lat,
            lon,
            limit_kmh,
            others=other or (),
            orders=order or None,
            at=at,
            speed_mps=None if speed_kmh is None else speed_kmh / 3.6,
            note=note,
            window_s=window,
            vehicle=vehicle,
            regulator=regulator,
        )
    return Result(accident_data(accident), [accident.id])


@command(app)
def cell(lat: Lat, lon: Lon) -> Result:
    """Print the cell of a position. Nothing is sent."""
    from wayseal_protocol.measurement import Measurement

    found = Measurement(lat=lat, lon=lon).checked().cell()
    return Result({"cell": found}, [found])


@command(app)
async def watch(
    cell: Annotated[str, typer.Option("--cell", metavar="CELL", help="Where the vehicle is.")],
    follow: Follow = True,
    count: Count = None,
) -> None:
    """Show the accidents in or next to a cell that await this vehicle's vote, until interrupted."""
    import asyncio
    from contextlib import suppress

    from wayseal_cli.accident_text import accident_data, request_line

    with suppress(asyncio.CancelledError):
        async with connect() as client:
            requests = client.accidents.subscribe(cell, follow=follow)
            await print_each("accidents", ((accident_data(each), request_line(each)) async for each in requests), count)


@command(app)
async def vote(
    accident: Accident,
    lat: Lat,
    lon: Lon,
    distance: Annotated[float, typer.Option(min=0, metavar="METRES", help="From the crash. Only its band is shown.")],
    speed_kmh: Annotated[
        list[str] | None, typer.Option(metavar="PARTY=KM/H", help="A party's speed over the ground. Repeatable.")
    ] = None,
    velocity: Annotated[str | None, typer.Option(metavar="EAST,NORTH", help="The witness's own, in m/s.")] = None,
    relative: Annotated[
        list[str] | None,
        typer.Option(metavar="PARTY=EAST,NORTH", help="A party's velocity less the witness's, in m/s. Repeatable."),
    ] = None,
    uncertainty_kmh: Annotated[
        float, typer.Option(min=0, metavar="KM/H", help="Abstain on a speed that is nearer the limit than this.")
    ] = 0,
    note: Note = "",
) -> Result:
    """Vote once, as a witness. The verdicts are worked out from the measurements, which are sealed."""
    from wayseal.accidents import Measurement

    own = _numbers(velocity, 2, "EAST,NORTH") if velocity else None
    measurement = Measurement(
        lat=lat,
        lon=lon,
        distance_m=distance,
        velocity=(own[0], own[1]) if own else None,
        relative={name: (east, north) for name, (east, north) in _by_party(relative, 2, "EAST,NORTH").items()},
        speeds_mps={name: speed / 3.6 for name, (speed,) in _by_party(speed_kmh, 1, "KM/H").items()},
        uncertainty_mps=uncertainty_kmh / 3.6,
        note=note,
    )
    async with connect() as client:
        cast = await client.accidents.vote(accident, measurement)
    verdicts = ", ".join(f"{party} {verdict}" for party, verdict in cast.verdicts.items()) or "no verdict"
    data = {"vote": cast.transaction.hex(), "cell": cast.cell, "band_m": cast.band_m, "verdicts": cast.verdicts}
    return Result(data, [f"{cast.vehicle} voted from within {cast.band_m} m: {verdicts}"])


@command(app)
async def close(
    accident: Accident,
    early: Annotated[bool, typer.Option("--early", help="As the regulator: end the voting now.")] = False,
) -> Result:
    """Record the tally. Past the deadline, any command that shows the accident does this too."""
    from wayseal_cli.accident_text import shown

    async with connect() as client:
        return shown(await client.accidents.close(accident, early=early))


@command(app)
async def show(accident: Accident) -> Result:
    """Show an accident's parties and, once the voting is over, its findings."""
    from wayseal_cli.accident_text import shown

    async with connect() as client:
        return shown(await client.accidents.get(accident))


@command(app)
async def explain(accident: Accident) -> Result:
    """Show each vote, its weight, and whether any one witness decides the outcome."""
    from wayseal_cli.accident_text import explained

    async with connect() as client:
        return explained(await client.accidents.history(accident))


@command(app)
async def query(
    date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="One day, in UTC.")
    ] = None,
    vehicle: Annotated[str | None, typer.Option(metavar="NAME", help="One of the parties.")] = None,
    cell: Annotated[str | None, typer.Option("--cell", metavar="CELL", help="Where it was reported.")] = None,
    since: Annotated[datetime | None, time_option("From this time on.")] = None,
    until: Annotated[datetime | None, time_option("Up to this time.")] = None,
) -> Result:
    """List the accidents that you may read, by date, vehicle and cell."""
    from wayseal_cli.accident_text import listed

    if date:
        if since or until:
            raise typer.BadParameter("give --date, or --since and --until, but not both.")
        since = date.replace(tzinfo=UTC)
        until = since + timedelta(days=1, milliseconds=-1)
    async with connect() as client:
        return listed(await client.accidents.query(vehicle=vehicle, cell=cell, since=since, until=until))


@command(app)
async def measurements(accident: Accident) -> Result:
    """Open what the parties and witnesses sealed, as the regulator or after its grant."""
    from wayseal_cli.accident_text import testimonies

    async with connect() as client:
        return testimonies(await client.accidents.measurements(accident))


@command(app)
async def grant(
    accident: Accident,
    to: Annotated[str, typer.Option(metavar="MEMBER", help="Who may read them.")],
    reason: Reason,
) -> Result:
    """Grant the measurements sealed so far, as the regulator. Grant again to add later ones."""
    async with connect() as client:
        granted = await client.accidents.grant(accident, to, reason)
    data = {"grant": granted.transaction.hex(), "member": granted.member, "reason": granted.reason}
    return Result(data, [f"{granted.member} can now read the accident and its measurements so far"])
