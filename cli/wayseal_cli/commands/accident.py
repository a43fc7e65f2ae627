"""`wayseal accident`"""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group, time_option
from wayseal_cli.output import Result, progress_bar, table
from wayseal_cli.streaming import print_each

if TYPE_CHECKING:
    from wayseal_lab.accidents.simulation import Run

app = group("Report an accident, vote on it as a witness, and read the witnesses' finding on speed.")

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
    follow: Annotated[bool, typer.Option(help="Wait for more.")] = True,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")] = None,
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
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept for ever, and visible to node operators.")],
) -> Result:
    """Grant the measurements sealed so far, as the regulator. Grant again to add later ones."""
    async with connect() as client:
        granted = await client.accidents.grant(accident, to, reason)
    data = {"grant": granted.transaction.hex(), "member": granted.member, "reason": granted.reason}
    return Result(data, [f"{granted.member} can now read the accident and its measurements so far"])


def _run_data(run: "Run") -> dict[str, object]:
    return {
        "accident": run.accident,
        "limit_kmh": run.scene.limit_kmh,
        "witnesses": len(run.scene.witnesses),
        "liars": sum(car.role == "liar" for car in run.scene.cars),
        "parties": run.parties,
        "latency_ms": run.latency_ms,
        "gas": run.gas,
    }


def _run_row(run: "Run") -> list[object]:
    results = ", ".join(party.result for party in run.parties)
    times = [run.latency_ms.get(step, "-") for step in ("report", "request", "vote", "close", "query")]
    gas = [f"{run.gas[name]:,}" if name in run.gas else "-" for name in ("vote", "total")]
    return [run.scene.limit_kmh, len(run.scene.witnesses), results, *times, *gas]


@command(app)
async def simulate(
    limit_kmh: Annotated[list[int] | None, typer.Option(metavar="KM/H", help="30, 60 or 80. Default: all.")] = None,
    witnesses: Annotated[str, typer.Option(metavar="N|A..B", help="How many, or a range to sweep.")] = "1..8",
    liars: Annotated[int, typer.Option(metavar="N", help="Witnesses who say the opposite of what they saw.")] = 0,
    noise: Annotated[float, typer.Option(metavar="M/S", help="The sensors' standard deviation.")] = 0,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Scenes for each number of witnesses.")] = 1,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same scenes.")] = 0,
    nodes: Annotated[int, typer.Option(metavar="N", help="How many nodes.")] = 4,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.svg", help="The plot.")] = Path(
        "accidents.svg"
    ),
) -> Result:
    """Stage synthetic crashes on a temporary cluster, plot them, and report findings, latency and gas."""
    from collections import Counter

    from wayseal.files import replacing
    from wayseal_lab.accidents import simulation
    from wayseal_lab.accidents.plot import plot
    from wayseal_lab.accidents.scene import SCENARIOS

    if not (sweep := re.fullmatch(r"([0-9]{1,4})(?:\.\.([0-9]{1,4}))?", witnesses)):
        raise typer.BadParameter(f"{witnesses!r} is not a number of witnesses, or a range such as 3..8.")
    if output.suffix.lower() != ".svg":
        raise typer.BadParameter(f"the plot is an SVG, so {output} must end in .svg.")
    counts = range(int(sweep[1]), int(sweep[2] or sweep[1]) + 1)
    if not counts:
        raise typer.BadParameter(f"the range {witnesses} ends before it starts.")
    plan = simulation.Plan(sorted(set(limit_kmh or SCENARIOS)), counts, liars, noise, repeats, seed)
    with replacing(output, 0o644) as file, progress_bar(in_bytes=False) as progress:
        runs = await simulation.simulate(plan, nodes, progress)
        file.write(plot(plan, runs).encode())
    results = Counter(party.result for run in runs for party in run.parties)
    totals = {name: results[name] for name in ("right", "wrong", "inconclusive")}
    heading = ("KM/H", "WITNESSES", "FINDINGS", "REPORT MS", "REQUEST MS", "VOTE MS", "CLOSE MS", "QUERY MS")
    summary = ", ".join(f"{count} {name}" for name, count in totals.items())
    lines = [
        *table(map(_run_row, runs), (*heading, "VOTE GAS", "TOTAL GAS")),
        f"Findings on synthetic scenes: {summary}. Plot: {output}",
    ]
    return Result({"synthetic": True, "findings": totals, "runs": [*map(_run_data, runs)], "plot": output}, lines)
