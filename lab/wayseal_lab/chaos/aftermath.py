"""What follows the faults: healing, waiting for agreement, stopping and auditing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wayseal.profile import load_genesis
from wayseal_lab.chaos import logs
from wayseal_lab.chaos.faults import Damage
from wayseal_lab.chaos.history import Elected, Ended, History, Mishap, Struck
from wayseal_lab.chaos.injector import Chaos
from wayseal_node.audit import audit
from wayseal_node.control import ask_node
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.wire import Chain

_SCRUBS = 20


@contextmanager
def noting(history: History, rule: str, what: str) -> Iterator[None]:
    """A step that fails is a finding, and the run goes on to learn what else it can."""
    try:
        yield
    except WaysealError as error:
        history.append(Mishap(rule, f"{what}: {error}"))


async def _scrub(chaos: Chaos, node: Path) -> None:
    """Until it finds nothing. Damage that nothing has read yet would otherwise wait for the daily scrub."""
    for _ in range(_SCRUBS):
        with suppress(Unavailable):
            if not int(await ask_node(node, "POST", "/v1/operator/scrub")):
                return
        await asyncio.sleep(0.2)
        await chaos.cluster.agreed()
    raise Unavailable("not-repaired", f"{node.name} still finds damage after {_SCRUBS} scrubs")


async def settle(chaos: Chaos, history: History) -> bool:
    """Heal every fault, and wait until all nodes vote, have both chains open and agree. Returns whether they did."""
    with noting(history, "recovery", "the healed cluster did not recover"):
        await _settle(chaos)
        return True
    return False


async def _settle(chaos: Chaos) -> None:
    cluster = chaos.cluster
    await chaos.heal()
    await chaos.revive()
    await cluster.until(
        lambda all: not any(len(s.chains) < 2 or "learner" in {c.role for c in s.chains.values()} for s in all),
        "every node to take its seats",
    )
    await cluster.agreed()
    damaged = {name for each in chaos.injected if isinstance(each.fault, Damage) for name in each.fault.nodes}
    for node in chaos.members():
        if node.name in damaged:
            await _scrub(chaos, node.folder)
    await cluster.agreed()


async def stop_and_audit(chaos: Chaos, history: History, began_s: float, agreed: bool) -> None:
    cluster = chaos.cluster
    statuses = await cluster.status()
    if agreed:
        with noting(history, "recovery", "the nodes stopped agreeing"):
            statuses = await cluster.agreed()
    roots: dict[str, dict[Chain, str]] = {
        status.name: {chain: each.root.hex() for chain, each in status.chains.items()} for status in statuses
    }
    await chaos.revive()
    await cluster.down(kill=True)
    history.extend(Mishap("exit", each) for each in chaos.exits)
    for each in sorted(chaos.injected, key=lambda each: each.start_s):
        times = (round(time_s - began_s, 3) for time_s in (each.start_s, each.end_s or each.start_s))
        history.append(Struck(each.fault, next(times), next(times), each.detail))
    for time_s, chain, term, leader in logs.elections(cluster.path):
        history.append(Elected(round(time_s - began_s, 3), chain, term, leader))
    genesis = load_genesis(cluster.genesis_file)
    for file in logs.log_files(cluster.path):
        name, retired, findings = file.parent.name, file.parents[1].name == "retired", None
        if not retired:
            with noting(history, "audit", name):
                report = await asyncio.to_thread(audit, file.parent, genesis)
                findings = [str(finding) for finding in report.damage]
                findings += [
                    f"it holds proof of a fork of the {c} chain" for c, r in report.chains.items() if r.forks_witnessed
                ]
        history.append(
            Ended(name, retired, roots.get(name, {}), findings, logs.alarms(file), logs.first_traceback(file))
        )
