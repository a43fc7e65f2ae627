"""`wayseal bvib`"""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands import bvib_evidence, bvib_latency
from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result, counted, progress_bar, say, table
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal.training import Epoch, History
    from wayseal_lab.bvib.report import Spread

app = group("Split learning between vehicles and servers, audited on chain.")

DataOption = Annotated[Path, typer.Option(metavar="PATH", help="A folder of MNIST's IDX files, or an .npz.")]
PresetOption = Annotated[str, typer.Option(metavar="compact|paper", help="The sizes of the model and the latent.")]
SeedOption = Annotated[
    int, typer.Option(metavar="N", help="Decides the first weights, the shares, the batches and the noise.")
]
VehiclesOption = Annotated[int, typer.Option(metavar="N", help="Vehicles, each with its own share of the data.")]
SamplesOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Train on only so many samples.")]
PlotOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the chain's records: .png, .svg or .pdf.")]


class _Unwritten(Exception):
    pass


def _check_outputs(plot: Path | None, file: Path | None, data: Path | None = None) -> None:
    """Before the work, so that a wrong path does not cost the run."""
    from wayseal.files import replacing

    if plot:
        from wayseal_ml.figures import format_of

        format_of(plot)
    inputs = [each.resolve() for each in (data, *data.glob("*ubyte*"), *data.glob("*.npz"))] if data else []
    for path in filter(None, (plot, file)):
        if path.resolve() in inputs:
            raise Refused("bad-path", f"will not write over {path}: it is the data")
        with suppress(_Unwritten), replacing(path):
            raise _Unwritten


def _bounds(epoch: "Epoch") -> str:
    return f"I(Z,X) <= {epoch.input_bound:.2f}, I(Z,Y) >= {epoch.label_bound:.3f} nats"


def _watcher(progress: Callable[[str, int, int], None]) -> Callable[["History", object], None]:
    """A bar on a terminal, and elsewhere a line for each epoch."""
    told = 0

    def watch(history: "History", crew: object) -> None:
        nonlocal told
        progress("rounds", history.round, history.plan.rounds)
        if not sys.stderr.isatty() and history.round // history.plan.epoch_rounds > told:
            for epoch in history.epochs[told:]:
                say(f"epoch {epoch.number} of {history.plan.epochs}: {_bounds(epoch)}", error=True)
                told = epoch.number

    return watch


@command(app, extra="bvib")
async def train(
    data: DataOption,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="Default: 20, or 300 with the paper's preset.")
    ] = None,
    dir: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Keep the cluster and the run here, and resume from here."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Write the model.")] = None,
    plot: PlotOption = None,
    servers: Annotated[int, typer.Option(metavar="N", help="Servers. A majority of them closes a round.")] = 3,
    vehicles: VehiclesOption = 6,
    nodes: Annotated[int | None, typer.Option(metavar="N", help="Nodes of a new cluster. Default: 4.")] = None,
    preset: PresetOption = "compact",
    latent: Annotated[
        int | None, typer.Option(metavar="N", help="Values in a latent. Default: 16, or 512 with the paper's.")
    ] = None,
    beta: Annotated[float, typer.Option(metavar="NUMBER", help="The weight of I(Z, X) in the loss.")] = 1e-3,
    seed: SeedOption = 0,
    samples: SamplesOption = None,
    validate: Annotated[
        bool, typer.Option("--validate", help="Score on a sixth of the training data, and leave the test data out.")
    ] = False,
    kill: Annotated[bool, typer.Option("--kill", help="Kill the chain's leader and a server midway.")] = False,
) -> Result:
    """Start a cluster, servers and vehicles, train an encoder and a decoder across them, and test them."""
    from wayseal.files import write_private
    from wayseal_lab.bvib import training
    from wayseal_lab.bvib.site import site
    from wayseal_ml.bvib import curves, dataset
    from wayseal_ml.bvib.recipe import Settings

    settings, kills = Settings(preset, epochs, latent, beta, seed), training.Kills(int(kill), kill)
    if dir:
        dir.mkdir(parents=True, exist_ok=True)
    _check_outputs(plot, output, data)
    loaded = dataset.load(data)
    loaded = loaded.for_validation() if validate else loaded
    loaded = loaded.limited(samples) if samples else loaded
    training.prepare(loaded, settings, servers, vehicles)
    if kill and servers < 3:
        raise Refused("no-majority", "to go on without a server takes at least 3 of them")
    async with site(dir, nodes, servers, vehicles) as cluster:
        with progress_bar(in_bytes=False) as progress:
            done = await training.train(
                cluster, loaded, settings, servers, vehicles, kills=kills, watch=_watcher(progress)
            )
    output = output or (dir / "bvib" / f"{done.run}.safetensors" if dir else None)
    if output:
        write_private(output, done.model_file)
    if plot:
        curves.draw(plot, done.history)
    scored_on = "validation" if validate else "test"
    result = {
        "accuracy": done.accuracy,
        "bytes_per_sample": done.bytes_per_sample,
        "scored_on": scored_on,
        "samples": len(loaded.test),
        "run": done.run,
        "model": output,
        "model_sha256": done.history.model.hex(),
        "epochs": done.history.epochs,
        "resumed_from_round": done.resumed_from,
        "killed": done.killed,
    }
    lines = [
        f"{done.accuracy:.2%} of {len(loaded.test):,} {scored_on} samples, at {done.bytes_per_sample:,} bytes each"
    ]
    rows = [("run", done.run), ("model", output or "not kept: give -o or --dir"), ("sha256", result["model_sha256"])]
    rows += [("resumed", f"after round {done.resumed_from} of {done.history.round}")] if done.resumed_from else []
    rows += [("killed", ", ".join(done.killed))] if done.killed else []
    return Result(result, lines + table(rows))


@command(app, extra="bvib")
async def history(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    plot: PlotOption = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every batch's bounds.")] = None,
) -> Result:
    """Show what the chain has recorded of a run, with every receipt verified."""
    from wayseal.training import Run
    from wayseal_ml.bvib import curves

    _check_outputs(plot, csv)
    async with connect() as client:
        found = await Run(client.ledger, run).history()
    if plot:
        curves.draw(plot, found)
    if csv:
        curves.write_batches(csv, found)
    predictions = sum(map(len, found.predictions.values()))
    result = {
        "run": found.opened.run,
        "servers": found.plan.servers,
        "vehicles": found.plan.vehicles,
        "rounds_closed": found.round,
        "rounds": found.plan.rounds,
        "epochs": found.epochs,
        "predictions": found.predictions,
        "released": found.release is not None,
    }
    rows = [
        (each.number, f"{each.input_bound:.3f}", f"{each.label_bound:.3f}", each.model_sha256) for each in found.epochs
    ]
    lines = table(rows, ("EPOCH", "I(Z,X) <=", "I(Z,Y) >=", "MODEL"))
    return Result(result, [*lines, f"{found.round} of {found.plan.rounds} rounds closed, {predictions:,} predictions"])


_TABLE = (
    ("ACCURACY %", "accuracy", 100, 2),
    ("VEHICLES' CPU s", "vehicles_cpu_s", 1, 1),
    ("SERVERS' CPU s", "servers_cpu_s", 1, 1),
    ("VEHICLES' MB", "vehicles_training_bytes", 1e-6, 1),
    ("SERVERS' MB", "servers_training_bytes", 1e-6, 1),
    ("BYTES IN USE", "bytes_per_sample", 1, 0),
)


def _cell(spread: "Spread", scale: float, digits: int) -> str:
    mean, sd = (f"{value * scale:,.{digits}f}" for value in (spread.mean, spread.sd or 0))
    return f"{mean} ± {sd}" if sd.strip("0.") else mean


@command(app, extra="bvib")
async def compare(
    data: DataOption,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the CSV and the figures go.")],
    seed: SeedOption = 0,
    trials: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Each has the next seed.")] = 3,
    epochs: Annotated[int, typer.Option(metavar="N", help="Of each run.")] = 10,
    samples: SamplesOption = 12_000,
    servers: Annotated[int, typer.Option(metavar="N", help="Servers. Fig. 5 kills up to a majority of them.")] = 5,
    vehicles: VehiclesOption = 6,
    preset: PresetOption = "compact",
) -> Result:
    """Train BVIB and its baselines on a temporary cluster, and write the paper's Table II and figures."""
    from wayseal_lab.bvib import comparison, report, training
    from wayseal_lab.bvib.site import site
    from wayseal_ml.bvib import dataset
    from wayseal_ml.bvib.recipe import Settings

    settings, loaded = Settings(preset, epochs, seed=seed), dataset.load(data)
    loaded = loaded.limited(samples) if samples else loaded
    enrolled = max(vehicles, comparison.CELL_VEHICLES)
    for count in (vehicles, enrolled):
        training.prepare(loaded, settings, servers, count)
    output.mkdir(parents=True, exist_ok=True)
    async with site(None, None, servers, enrolled) as cluster:
        with progress_bar(in_bytes=False) as bar:

            def progress(done: int, total: int) -> None:
                bar("runs", done, total)
                if not sys.stderr.isatty():
                    say(f"run {done + 1} of {total}", error=True)

            results = await comparison.compare(cluster, loaded, settings, trials, servers, vehicles, progress)
    files, summary = report.write(output, results, servers), report.table(results)
    rows = [
        (report.NAMES[method], *(_cell(row[name], scale, digits) for _, name, scale, digits in _TABLE))
        for method, row in summary.items()
    ]
    lines = table(rows, ("METHOD", *(column[0] for column in _TABLE)))
    lines.append(f"{counted(trials, 'trial')} on {len(loaded.train):,} samples; figures and CSV are in {output}")
    return Result({"table": summary, "trials": trials, "samples": len(loaded.train), "files": files}, lines)


bvib_evidence.register(app)
bvib_latency.register(app)
