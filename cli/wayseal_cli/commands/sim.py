"""`wayseal sim`"""

import os
from functools import partial
from typing import Annotated

import typer

from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, progress_bar, say, table
from wayseal_cli.parameters import range_option

app = group("")

_SEEDS_A_JOB = 16
"""Fewer do not repay the start of a process."""


@command(app)
def sim(
    seeds: Annotated[range, range_option("The seeds to run.")] = "1..100",  # type: ignore[assignment]
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Processes to use. Default: one a core.")
    ] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print what happens in one seed.")] = False,
    messages: Annotated[bool, typer.Option("--messages", help="Trace, with every message between nodes.")] = False,
) -> Result:
    """Run the consensus and storage code under simulated faults, and check its promises."""
    from wayseal_lab.sim.seeds import Report, run_seed, run_seeds

    if trace or messages:
        if len(seeds) > 1:
            raise typer.BadParameter(f"a trace is of one seed, such as --seeds {seeds[0]}")
        report = Report()
        report.add(run_seed(seeds[0], partial(say, error=options.json), messages=messages))
    else:
        jobs = min(jobs or os.cpu_count() or 1, -(-len(seeds) // _SEEDS_A_JOB))
        with progress_bar(in_bytes=False) as progress:
            report = run_seeds(seeds, jobs, lambda report: progress("seeds", report.runs, len(seeds)))
    reached = {name: (report.reached[name], report.seeds_reaching[name]) for name in sorted(report.reached)}
    data = {
        "runs": report.runs,
        "violations": report.violations,
        "details": [finding._asdict() for finding in report.findings],
        "simulated_s": round(report.simulated_ms / 1000),
        "reached": {name: {"times": times, "seeds": count} for name, (times, count) in reached.items()},
    }
    rows = [(name, f"{times:,}", f"{count:,}") for name, (times, count) in reached.items()]
    lines = table(rows, ("REACHED", "TIMES", "SEEDS"))
    lines += [f"seed {each.seed} at {each.at_ms} ms: {each.rule}: {each.detail}" for each in report.findings]
    lines.append(f"runs: {report.runs:,}, violations: {report.violations:,}")
    failure = None
    if report.findings:
        failure = f"a rule was broken. Replay it with `wayseal sim --seeds {report.findings[0].seed} --trace`"
    return Result(data, lines, failure)
