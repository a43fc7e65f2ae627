"""`wayseal bvib latency`"""

import math
from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.invocation import command, interruptible
from wayseal_cli.output import Result, progress_bar, table


def register(app: typer.Typer) -> None:
    command(app, extra="bvib")(latency)


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None or math.isinf(seconds * 1000) else seconds * 1000


def latency(
    vehicles: Annotated[int, typer.Option(metavar="N", help="Vehicles on one server.")] = 3,
    servers: Annotated[int, typer.Option(metavar="N", help="Servers.")] = 10,
    attacked: Annotated[int, typer.Option(metavar="N", help="Servers that an attack paralyses.")] = 0,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Extractions a second. Default: the optimal rate.")
    ] = None,
    top_rate: Annotated[float, typer.Option(metavar="HZ", help="The most that the optimal rate may be.")] = 1000,
    swing: Annotated[
        float, typer.Option(metavar="SHARE", help="From 0 to 1: how far the rate swings about its mean.")
    ] = 0,
    swing_period_s: Annotated[float, typer.Option(metavar="SECONDS", help="The period of that swing.")] = 1,
    encode_ms: Annotated[float, typer.Option(metavar="MS", help="A vehicle's time to encode.")] = 10,
    spacing_ms: Annotated[float, typer.Option(metavar="MS", help="Sends that are closer than this collide.")] = 3,
    server_ms: Annotated[float, typer.Option(metavar="MS", help="Time to decode, report and spread the block.")] = 5,
    election_ms: Annotated[float, typer.Option(metavar="MS", help="An election among ten servers.")] = 10,
    term_s: Annotated[float, typer.Option(metavar="SECONDS", help="A leader's term.")] = 600,
    fade_margin: Annotated[float, typer.Option(metavar="RATIO", help="As a ratio, not in decibels.")] = 10,
    speed_kmh: Annotated[float, typer.Option(metavar="KM/H", help="The vehicles' speed.")] = 24,
    carrier_mhz: Annotated[float, typer.Option(metavar="MHZ", help="The carrier's frequency.")] = 900,
    sends: Annotated[int, typer.Option(metavar="N", help="The length of each simulation.")] = 30_000,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Draw Figs. 7, 10 and 11 here, with a CSV.")
    ] = None,
) -> Result:
    """Hold the paper's latency formula against an event simulation."""
    from wayseal_ml.bvib.latency.channel import Channel
    from wayseal_ml.bvib.latency.formulas import Setting, collision_chance, latency_s
    from wayseal_ml.bvib.latency.simulation import simulate

    setting = Setting(
        vehicles=vehicles,
        servers=servers,
        attacked=attacked,
        rate=rate,
        top_rate=top_rate,
        swing=swing,
        swing_period_s=swing_period_s,
        encode_s=encode_ms / 1000,
        spacing_s=spacing_ms / 1000,
        server_s=server_ms / 1000,
        election_of_ten_s=election_ms / 1000,
        term_s=term_s,
        channel=Channel(fade_margin, speed_kmh, carrier_mhz),
    )
    run, channel = simulate(setting, sends=sends, seed=seed), setting.channel
    files = []
    if output:
        from wayseal_ml.bvib.latency.figures import write_figures

        with interruptible(), progress_bar(in_bytes=False) as progress:
            files = write_figures(setting, output, sends=sends, seed=seed, progress=progress)
    formula_ms, simulated_ms, margin_ms = _ms(latency_s(setting)), _ms(run.latency_s), _ms(run.margin_s)
    data = {
        "rate": setting.arrivals.rate,
        "optimal_rate": setting.optimal_rate,
        "channel": {"stays_poor": channel.stays_poor, "stays_ideal": channel.stays_ideal},
        "formula": {"latency_ms": formula_ms, "collided": collision_chance(setting), "dropped": channel.loss},
        "simulation": {
            "latency_ms": simulated_ms,
            "margin_ms": margin_ms,
            "collided": run.collided,
            "dropped": run.dropped,
            "updates": run.updates,
        },
        "files": files,
    }
    rows = [
        (
            "mean latency",
            f"{formula_ms:.4g} ms" if formula_ms else "beyond measure",
            f"{simulated_ms:.4g} ± {margin_ms:.2g} ms"
            if simulated_ms
            else f"unknown: {run.updates} updates got through",
        ),
        ("sends that collide", f"{collision_chance(setting):.1%}", f"{run.collided:.1%}"),
        ("sends lost to fading", f"{channel.loss:.1%}", f"{run.dropped:.1%}"),
    ]
    lines = [
        f"{setting.arrivals.rate:.4g} extractions a second; the formula's optimum is {setting.optimal_rate:.4g}",
        *table(rows, ("", "formula", "simulation")),
        *(f"wrote {each}" for each in files),
    ]
    return Result(data, lines)
