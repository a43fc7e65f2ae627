"""`wayseal bench`"""

from typing import Annotated

import typer

from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, say, table

app = group("")


@command(app)
async def bench(
    workloads: Annotated[list[str] | None, typer.Argument(metavar="[WORKLOAD]...", help="Default: all.")] = None,
    nodes: Annotated[int, typer.Option(min=1, help="How many nodes.")] = 3,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="How long each workload runs.")] = 3.0,
) -> Result:
    """Measure a fresh local cluster through the SDK.

    Workloads: sequential, concurrent, batched, clips, contracts, failover.
    """
    from wayseal_lab.bench.contracts import run_contracts
    from wayseal_lab.bench.failover import run_failover
    from wayseal_lab.bench.writes import WORKLOADS, run_writes

    known = [*WORKLOADS, "contracts", "failover"]
    if unknown := set(workloads or ()) - set(known):
        raise typer.BadParameter(f"there is no workload {min(unknown)}; there are {', '.join(known)}.")

    def started(name: str) -> None:
        say(f"{name}...", error=True)

    chosen, data, lines = workloads or known, dict[str, object](nodes=nodes), []
    if writes := [name for name in chosen if name in WORKLOADS]:
        results = data["workloads"] = await run_writes(writes, nodes, seconds, started)
        rows = [(WORKLOADS[n].description, f"{m.records_per_s:,.0f}", m.p50_ms, m.p99_ms) for n, m in results.items()]
        lines += table(rows, ("WORKLOAD", "RECORDS/S", "P50 MS", "P99 MS"))
    if "contracts" in chosen:
        speeds = data["contracts"] = await run_contracts(nodes, seconds, started)
        lines += [
            f"Contract calls a second in the VM: {speeds.vm_calls_per_s:,.0f}",
            f"Contract calls a second through the cluster: {speeds.cluster_calls_per_s:,.0f}",
            f"A contract's compute loop takes {speeds.compute_times_cpython:.1f} times CPython's time",
            f"The costliest known program uses up a call's gas in {speeds.costliest_ms:.0f} ms",
        ]
    if "failover" in chosen and (nodes > 2 or workloads):
        pauses = data["failover_s"] = await run_failover(nodes, started)
        lines += [
            f"Writes resume {max(each):.2f} s after the leader is {how}, at worst of {len(each)}"
            for how, each in pauses.items()
        ]
    return Result(data, lines)
