"""`wayseal demo` and `wayseal bench`"""

from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, say, table

app = group("")


@command(app)
async def demo(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A file of yours to notarise.")] = None,
) -> Result:
    """See the whole flow on a temporary four-node cluster."""
    from wayseal_lab.demo import run_demo

    def tell(line: str, is_heading: bool) -> None:
        for each in ("", line) if is_heading else (f"   {line}",):
            say(each, error=options.json)

    return Result(await run_demo(file, tell), [])


@command(app)
async def bench(
    workloads: Annotated[list[str] | None, typer.Argument(metavar="[WORKLOAD]...", help="Default: all.")] = None,
    nodes: Annotated[int, typer.Option(min=1, help="How many nodes.")] = 3,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="How long each workload runs.")] = 3.0,
) -> Result:
    """Measure a fresh local cluster through the SDK. Workloads: sequential, concurrent, batched, clips."""
    from wayseal_lab.bench.writes import WORKLOADS, run_writes

    if unknown := set(workloads or ()) - WORKLOADS.keys():
        raise typer.BadParameter(f"there is no workload {min(unknown)}; there are {', '.join(WORKLOADS)}.")
    results = await run_writes(workloads or [*WORKLOADS], nodes, seconds, lambda name: say(f"{name}...", error=True))
    rows = [(WORKLOADS[n].description, f"{m.records_per_s:,.0f}", m.p50_ms, m.p99_ms) for n, m in results.items()]
    return Result({"nodes": nodes, "workloads": results}, table(rows, ("WORKLOAD", "RECORDS/S", "P50 MS", "P99 MS")))
