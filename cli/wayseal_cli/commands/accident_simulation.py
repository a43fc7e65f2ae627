"""`wayseal accident simulate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, progress_bar, table
from wayseal_cli.parameters import range_option

if TYPE_CHECKING:
    from wayseal_lab.accidents.simulation import Run

app = group("")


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
    witnesses: Annotated[range, range_option("How many witnesses.")] = "1..8",  # type: ignore[assignment]
    liars: Annotated[int, typer.Option(metavar="N", help="Witnesses who say the opposite of what they saw.")] = 0,
    noise: Annotated[float, typer.Option(metavar="M/S", help="The sensors' standard deviation.")] = 0,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Scenes for each number of witnesses.")] = 1,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same scenes.")] = 0,
    nodes: Annotated[int, typer.Option(metavar="N", help="How many nodes.")] = 4,
    plot: Annotated[Path, typer.Option(metavar="FILE", help="Where to draw it, in SVG.")] = Path("accidents.svg"),
) -> Result:
    """Stage synthetic crashes on a temporary cluster, plot them, and report findings, latency and gas."""
    from collections import Counter

    from wayseal.files import replacing
    from wayseal_lab.accidents import simulation
    from wayseal_lab.accidents.plot import plot as draw
    from wayseal_lab.accidents.scene import SCENARIOS

    if plot.suffix.lower() != ".svg":
        raise typer.BadParameter(f"the plot is an SVG, so {plot} must end in .svg.")
    plan = simulation.Plan(sorted(set(limit_kmh or SCENARIOS)), witnesses, liars, noise, repeats, seed)
    with replacing(plot, 0o644) as file, progress_bar(in_bytes=False) as progress:
        runs = await simulation.simulate(plan, nodes, progress)
        file.write(draw(plan, runs).encode())
    results = Counter(party.result for run in runs for party in run.parties)
    totals = {name: results[name] for name in ("right", "wrong", "inconclusive")}
    heading = ("KM/H", "WITNESSES", "FINDINGS", "REPORT MS", "REQUEST MS", "VOTE MS", "CLOSE MS", "QUERY MS")
    summary = ", ".join(f"{count} {name}" for name, count in totals.items())
    lines = [
        *table(map(_run_row, runs), (*heading, "VOTE GAS", "TOTAL GAS")),
        f"Findings on synthetic scenes: {summary}. Plot: {plot}",
    ]
    return Result({"synthetic": True, "findings": totals, "runs": [*map(_run_data, runs)], "plot": plot}, lines)
