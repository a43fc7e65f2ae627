"""`wayseal bench`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, counted, say, table

if TYPE_CHECKING:
    from wayseal_lab.bench.compare import Compared

app = group("")

_DEFAULT = ("sequential", "concurrent", "batched", "clips", "fleet")
_HEADING = ("WORKLOAD", "ON", "RECORDS/S", "x ETCD", "P50 MS", "P99 MS", "CPU US/RECORD", "CORES", "NODE MB")


def _started(name: str) -> None:
    say(f"{name}...", error=True)


def _rows(description: str, compared: "Compared") -> Iterator[tuple[object, ...]]:
    runs = [(f"{size} nodes", each, size == 3 and compared.times_etcd) for size, each in compared.wayseal.items()]
    for on, each, ratio in runs + ([("etcd", compared.etcd, None)] if compared.etcd else []):
        costs = (each.p50_ms, each.p99_ms, each.cpu_us_per_record, each.cores, each.node_mb)
        yield description, on, f"{each.records_per_s:,.0f}", ratio or "", *costs
        description = ""


@command(app)
async def bench(
    workloads: Annotated[list[str] | None, typer.Argument(metavar="[WORKLOAD]...", help="What to measure.")] = None,
    nodes: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Cluster size. Repeat it to compare writes. Default: 3, and 4."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, metavar="SECONDS", help="How long each round runs.")] = 2.0,
    rounds: Annotated[int, typer.Option(min=1, max=99, metavar="N", help="Rounds of each write workload.")] = 3,
    scale: Annotated[
        float,
        typer.Option(min=0.001, max=10, metavar="FACTOR", help="Multiplies the amounts of upload, replay and growth."),
    ] = 1.0,
) -> Result:
    """Measure fresh local clusters through the SDK, and etcd beside them where it is installed.

    By default the writes: sequential, concurrent, batched, clips, fleet.

    On request: relayed, contracts, failover, sizes, subscribers, startup, upload (1 GiB), replay (a million records),
    and growth (ten million records, which take about 6 GB a node).
    """
    from wayseal_lab.bench import commands, contracts, etcd, failover, history, reads
    from wayseal_lab.bench.compare import compare
    from wayseal_lab.bench.workloads import WORKLOADS

    sizes = list(dict.fromkeys(nodes or (3, 4)))
    others = {
        "contracts": lambda: contracts.run_contracts(sizes[0], seconds),
        "failover": lambda: failover.run_failover(sizes[0]),
        "sizes": lambda: reads.run_sizes(sizes[0]),
        "subscribers": lambda: reads.run_subscribers(sizes[0], seconds * rounds),
        "startup": lambda: commands.run_startup(seconds),
        "upload": lambda: commands.run_upload(sizes[0], seconds, round(1024 * scale)),
        "replay": lambda: history.run_replay(sizes[0], round(1_000_000 * scale)),
        "growth": lambda: history.run_growth(sizes[0], round(1_000_000 * scale), _started),
    }
    chosen, known = list(dict.fromkeys(workloads or _DEFAULT)), [*WORKLOADS, *others]
    if unknown := set(chosen) - set(known):
        raise typer.BadParameter(f"there is no workload {min(unknown)}; there are {', '.join(known)}.")
    data, lines = dict[str, object](), []
    if writes := [name for name in chosen if name in WORKLOADS]:
        version = data["etcd"] = etcd.version()
        results = {name: await compare(name, sizes, seconds, rounds, bool(version), _started) for name in writes}
        data["workloads"] = results
        lines += table((row for name in writes for row in _rows(WORKLOADS[name].description, results[name])), _HEADING)
        lines.append(f"Each row is the median of {counted(rounds, 'round')}, and a sample of each was read back.")
        if any(each.etcd for each in results.values()):
            lines.append(f"etcd is {version}, on three nodes.")
        elif not version:
            lines.append("Install etcd and h2load to compare with etcd.")
    for name in chosen:
        if name in others:
            _started(name)
            figures = await others[name]()
            data[name] = {each.name: each.value for each in figures}
            lines += ["", *table((each.about, f"{each.value:,} {each.unit}") for each in figures)]
    return Result(data, lines)
