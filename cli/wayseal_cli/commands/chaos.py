"""`wayseal chaos`"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.cluster import open_cluster
from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, progress_bar, say, table
from wayseal_cli.parameters import ClusterDir, range_option
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal_lab.chaos.history import Violation
    from wayseal_lab.chaos.run import Summary

app = group("Put a local cluster through faults, and check that it keeps its promises.")

_KINDS = "kill, pause, partition, delay, throttle, cut, skew, full-disk, damage, join, leave or rotate."
_SHOWN = 10
_COUNTS = ("acknowledged", "lost", "duplicated", "faults", "unknown", "reads", "elections")

Folder = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder. Default: a temporary one.")
]
Seconds = Annotated[
    float | None,
    typer.Option("--seconds", metavar="SECONDS", help="How long the load and the faults last. Default: 60."),
]
Nodes = Annotated[int | None, typer.Option(metavar="N", help="Default: 3 to 7, by the seed.")]
Pace = Annotated[float | None, typer.Option(metavar="FACTOR", help="Multiplies the load's rates. Default: 1.")]


def _given(**settings: object) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}


def _violation_lines(violations: Sequence["Violation"]) -> list[str]:
    lines = [line for each in violations[:_SHOWN] for line in f"{each.rule}: {each.detail}".splitlines()]
    return lines + [f"and {len(violations) - _SHOWN:,} more"] * (len(violations) > _SHOWN)


def _summary_line(run: "Summary") -> str:
    counts = ", ".join(f"{getattr(run, name):,} {name}" for name in _COUNTS)
    return f"seed {run.seed}, {run.nodes} nodes: {counts}, {len(run.violations):,} violations"


def _result(data: object, lines: list[str], run: "Summary") -> Result:
    lines = [*lines, _summary_line(run), *_violation_lines(run.violations), f"Report: {run.report}"]
    return Result(data, lines, f"a rule was broken; see {run.report}" if run.violations else None)


@command(app)
async def run(
    seed: Annotated[int | None, typer.Option(metavar="N", help="Chooses the faults and the load. Default: 1.")] = None,
    seconds: Seconds = None,
    nodes: Nodes = None,
    pace: Pace = None,
    scenario: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own faults, in TOML or Python, and not the seed's.")
    ] = None,
    output: Folder = None,
) -> Result:
    """Start a cluster, load it under faults, heal it and check it. Leaves a history and an HTML report."""
    from msgspec.structs import replace

    from wayseal_lab.chaos import run as runs
    from wayseal_lab.chaos.scenario import read_scenario, seeded

    given = _given(seed=seed, seconds=seconds, nodes=nodes, pace=pace)
    if scenario:
        written, script = read_scenario(scenario)
        summary = await runs.run(replace(written, **given), output, script)
    else:
        summary = await runs.run(seeded(**given), output)  # type: ignore[arg-type]
    return _result(summary, [], summary)


@command(app)
async def campaign(
    seeds: Annotated[range, range_option("The seeds to run.")] = "1..50",  # type: ignore[assignment]
    seconds: Seconds = None,
    nodes: Nodes = None,
    pace: Pace = None,
    jobs: Annotated[int, typer.Option(min=1, max=16, metavar="N", help="Runs at a time.")] = 2,
    output: Folder = None,
) -> Result:
    """Make one run for each seed."""
    from wayseal_lab.chaos.run import new_folder, run_all
    from wayseal_lab.chaos.scenario import seeded

    given, folder = _given(seconds=seconds, nodes=nodes, pace=pace), new_folder(output)
    scenarios = (seeded(seed, **given) for seed in seeds)  # type: ignore[arg-type]
    runs = await run_all(scenarios, folder, jobs, lambda run: say(_summary_line(run), error=True))
    totals = {"runs": len(runs)} | {name: sum(getattr(run, name) for run in runs) for name in _COUNTS}
    totals["violations"] = sum(len(run.violations) for run in runs)
    kinds = sum((Counter(run.faults_by_kind) for run in runs), Counter[str]())
    failed = [str(run.seed) for run in runs if run.violations]
    return Result(
        totals | {"faults_by_kind": dict(kinds), "details": runs},
        [*table((name, f"{count:,}") for name, count in totals.items()), f"Reports: {folder}"],
        f"a rule was broken under seed {', '.join(failed)}" if failed else None,
    )


@command(app)
async def quorum(
    nodes: Annotated[int, typer.Option(metavar="N", help="How many there are at first.")] = 10,
    writes: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="Lone writes to time at each step.")
    ] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the order in which nodes fall.")] = 1,
    pause: Annotated[bool, typer.Option("--pause", help="Freeze nodes, and do not kill them.")] = False,
    output: Folder = None,
) -> Result:
    """Disable nodes one by one, timing writes, until long after the quorum is gone. Then heal and check."""
    from wayseal_lab.chaos.quorum import lose_quorum

    with progress_bar(in_bytes=False) as progress:
        found = await lose_quorum(
            nodes, writes, seed, pause, output, lambda level: progress("steps", level.disabled + 1, nodes)
        )
    rows = [
        (
            level.disabled,
            (level.node or "-") + " (leader)" * level.was_leader,
            "yes" if level.has_quorum else "no",
            level.acknowledged,
            level.turned_away,
            *("-" if ms is None else f"{ms:,.1f}" for ms in (level.first_ms, level.median_ms, level.p99_ms)),
        )
        for level in found.levels
    ]
    heading = ("DISABLED", "LAST TO FALL", "QUORUM", "ACKNOWLEDGED", "TURNED AWAY", "FIRST MS", "MEDIAN MS", "99% MS")
    later = f"Of the writes turned away, {found.recorded_later} were recorded when the quorum returned."
    return _result(found, [*table(rows, heading), later], found.run)


@command(app)
async def inject(
    dir: ClusterDir,
    kind: Annotated[str, typer.Argument(metavar="FAULT", help=_KINDS)],
    nodes: Annotated[
        list[str] | None, typer.Argument(metavar="NODE...", help="Names, or leader, key-leader or follower.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option("--seconds", metavar="SECONDS", help="Wait this long, then heal. Default: until `heal`."),
    ] = None,
    other: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="A link's far end, or `clients`. Default: all other nodes.")
    ] = None,
    direction: Annotated[str | None, typer.Option(metavar="both|out|in", help="Of a link, seen from NODE.")] = None,
    ms: Annotated[int | None, typer.Option("--ms", metavar="MS", help="For delay. Default: 200.")] = None,
    kib_per_s: Annotated[int | None, typer.Option(metavar="KIB/S", help="For throttle. Default: 64.")] = None,
    every_ms: Annotated[int | None, typer.Option(metavar="MS", help="For cut. Default: 500.")] = None,
    offset_s: Annotated[float | None, typer.Option(metavar="SECONDS", help="For skew. Default: 120.")] = None,
    writes_fail: Annotated[bool, typer.Option("--writes-fail", help="For full-disk: fail writes too.")] = False,
    part: Annotated[str | None, typer.Option(metavar="journal|ledger|payloads", help="For damage.")] = None,
    how: Annotated[str | None, typer.Option(metavar="flip|truncate|delete", help="For damage.")] = None,
    chain: Annotated[str | None, typer.Option(metavar="notary|key", help="For damage.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For damage: chooses the file and the place.")] = None,
) -> Result:
    """Inject one fault into a cluster from `cluster up`."""
    import asyncio

    from wayseal_lab.chaos.faults import read_fault
    from wayseal_lab.chaos.injector import Chaos

    settings = _given(kind=kind, nodes=nodes, seconds=seconds, others=other, direction=direction, ms=ms)
    settings |= _given(kib_per_s=kib_per_s, every_ms=every_ms, offset_s=offset_s, writes_fail=writes_fail or None)
    fault = read_fault(settings | _given(part=part, how=how, chain=chain, seed=seed))
    chaos = Chaos(open_cluster(dir))
    if not (chaos.present.faults or any(node.pid for node in chaos.members())):
        raise Refused("not-running", f"no node is running in {dir}; start them with `wayseal cluster up`")
    if fault.seconds is None:
        injected = await chaos.inject(fault)
    else:
        async with chaos.during(fault) as injected:
            await asyncio.sleep(0 if injected.end_s else fault.seconds)
    is_present = injected.end_s is None
    lines = [f"{'In effect' if is_present else 'Done'}: {injected.detail or injected.fault}"]
    lines += [f"End it with `wayseal chaos heal --dir {dir}`"] * is_present
    return Result({"fault": injected.fault, "detail": injected.detail, "in_effect": is_present}, lines)


@command(app)
async def heal(dir: ClusterDir) -> Result:
    """End every fault, and start the nodes that were killed."""
    from wayseal_lab.chaos.injector import Chaos

    cluster = open_cluster(dir)
    healed = await Chaos(cluster).heal()
    if all(node.pid for node in cluster.nodes):
        await cluster.ready()
    return Result({"healed": healed}, [f"Healed: {fault}" for fault in healed] or ["No fault was in effect."])
