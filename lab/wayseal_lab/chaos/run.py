"""A run: a new cluster, the load under the scenario's faults, then healing and the checks."""

import asyncio
import shutil
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from wayseal.files import StrPath, write_public
from wayseal_lab.chaos import logs
from wayseal_lab.chaos.aftermath import noting, settle, stop_and_audit
from wayseal_lab.chaos.checks import check
from wayseal_lab.chaos.faults import AnyFault
from wayseal_lab.chaos.history import WRITES, Began, Elected, History, Mishap, Struck, Violation
from wayseal_lab.chaos.injector import Chaos
from wayseal_lab.chaos.load import VEHICLES, Load, Stopwatch
from wayseal_lab.chaos.report import render
from wayseal_lab.chaos.scenario import Scenario, Script, check_scenario
from wayseal_lab.cluster import Cluster
from wayseal_protocol.errors import Refused

_REVIVE_S = 0.5
_SCRIPT_GRACE_S = 60.0


@dataclass(frozen=True)
class Summary:
    seed: int
    nodes: int
    acknowledged: int
    lost: int
    duplicated: int
    faults: int
    unknown: int
    """Writes that timed out."""
    reads: int
    elections: int
    faults_by_kind: dict[str, int]
    violations: list[Violation]
    history: Path
    report: Path

    @classmethod
    def of(cls, history: History, folder: Path) -> "Summary":
        scenario, violations = history.of(Began)[0].scenario, history.of(Violation)
        broken, kinds = Counter(each.rule for each in violations), Counter(s.fault.kind for s in history.of(Struck))
        return cls(
            scenario.seed,
            scenario.nodes,
            len(history.operations(WRITES, "ok")),
            broken["lost"],
            broken["duplicated"],
            kinds.total(),
            len(history.operations(WRITES, "unknown")),
            len(history.operations(("read", "fetch"), "ok")),
            sum(each.at_s > 0 for each in history.of(Elected)),
            dict(sorted(kinds.items())),
            violations,
            folder / "history.jsonl",
            folder / "report.html",
        )


def new_folder(path: StrPath | None) -> Path:
    if path is None:
        return Path(mkdtemp(prefix="wayseal-chaos-"))
    folder = Path(path).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Refused("exists", f"{folder} is not empty; a run needs a folder of its own")
    return folder


@asynccontextmanager
async def own_cluster(folder: Path, nodes: int, *, launcher: bool = True) -> AsyncIterator[Chaos]:
    cluster = await Cluster.up(folder / "cluster", nodes, len(VEHICLES), launcher=launcher)
    try:
        yield Chaos(cluster)
    finally:
        await cluster.down(kill=True)


def conclude(history: History, folder: Path) -> None:
    """Check and write the history. The nodes' logs are kept, and all their files if a rule was broken."""
    history.extend(check(history))
    history.write(folder / "history.jsonl")
    write_public(folder / "report.html", render(history).encode())
    for file in logs.log_files(folder / "cluster"):
        shutil.copyfile(file, folder / f"{file.parent.name}.log")
    if not history.of(Violation):
        shutil.rmtree(folder / "cluster")


async def _strike(chaos: Chaos, watch: Stopwatch, fault: AnyFault, until_s: float) -> None:
    await asyncio.sleep(fault.at - watch.now())
    with noting(watch.history, "fault", f"{fault} failed"):
        async with chaos.during(fault) as injected:
            if injected.end_s is None:
                left_s = until_s - watch.now()
                await asyncio.sleep(left_s if fault.seconds is None else min(fault.seconds, left_s))


async def _disturb(chaos: Chaos, load: Load, scenario: Scenario, script: Script | None) -> None:
    watch = load.watch
    async with asyncio.TaskGroup() as group:
        group.create_task(load.run(scenario.seconds, scenario.pace))
        for fault in scenario.faults:
            group.create_task(_strike(chaos, watch, fault, scenario.seconds))
        if script:
            group.create_task(_play(script, chaos, watch.history, scenario.seconds + _SCRIPT_GRACE_S))
        while watch.now() < scenario.seconds:
            await chaos.revive()
            await asyncio.sleep(min(_REVIVE_S, scenario.seconds - watch.now()))


async def _play(script: Script, chaos: Chaos, history: History, limit_s: float) -> None:
    """Whatever the user's script raises, a failed `assert` included, is one more violation."""
    try:
        async with asyncio.timeout(limit_s):
            await script(chaos)
    except Exception:
        history.append(Mishap("script", traceback.format_exc()))


async def run(scenario: Scenario, folder: StrPath | None = None, script: Script | None = None) -> Summary:
    """Leaves the history, the report and the logs in `folder`, or in a new temporary one."""
    scenario, folder = check_scenario(scenario), new_folder(folder)
    history = History([Began.now(scenario)])
    async with own_cluster(folder, scenario.nodes) as chaos:
        async with Load.prepare(chaos.cluster, history, scenario.seed) as load:
            await _disturb(chaos, load, scenario, script)
            agreed = await settle(chaos, history)
            with noting(history, "recovery", "the writes could not be read back"):
                await load.read_back()
        await stop_and_audit(chaos, history, load.watch.began_s, agreed)
    conclude(history, folder)
    return Summary.of(history, folder)


async def run_all(
    scenarios: Iterable[Scenario], folder: Path, jobs: int, on_done: Callable[[Summary], None]
) -> list[Summary]:
    """Each in a folder named after its seed, `jobs` at a time."""
    waiting, summaries = iter(scenarios), []

    async def work() -> None:
        for scenario in waiting:
            summaries.append(await run(scenario, folder / f"seed-{scenario.seed}"))
            on_done(summaries[-1])

    async with asyncio.TaskGroup() as group:
        for _ in range(jobs):
            group.create_task(work())
    return sorted(summaries, key=lambda summary: summary.seed)
