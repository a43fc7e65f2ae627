"""The promises that a run's history must keep."""

from collections import Counter
from collections.abc import Iterator

from wayseal_lab.chaos.faults import Damage, FullDisk
from wayseal_lab.chaos.history import (
    WRITES,
    Delivered,
    Elected,
    Ended,
    History,
    Kept,
    Level,
    Mishap,
    Operation,
    Struck,
    Violation,
)
from wayseal_lab.sim import history as ordering
from wayseal_lab.sim import world
from wayseal_protocol.wire import CHAINS

_ACCUSATIONS = ("fork", "bad_checkpoint", "censorship")
"""Alarms that only a lying node should cause, and chaos has none."""


def _kept_once(history: History) -> Iterator[Violation]:
    kept = history.of(Kept)
    found = {(each.kind, each.key, each.result) for each in kept}
    for write in history.operations(WRITES, "ok"):
        if (write.kind, write.key, write.result) not in found:
            yield Violation("lost", f"{write.kind} {write.key} was acknowledged at {write.end_s} s as {write.result}")
    sent = {(each.kind, each.key) for each in history.of(Operation) if each.outcome != "refused"}
    for (kind, key), count in Counter((each.kind, each.key) for each in kept).items():
        if count > 1:
            yield Violation("duplicated", f"{kind} {key} is on the chain {count} times")
        if (kind, key) not in sent:
            yield Violation("invented", f"{kind} {key} is on the chain, but was never sent, or was refused")


def _no_gaps(history: History) -> Iterator[Violation]:
    for each in history.of(Delivered):
        kinds = ("call",) if each.of == "events" else ("telemetry", "clip")
        expected = [kept.result for kept in history.of(Kept) if kept.kind in kinds]
        # A write whose outcome was unknown may still land after the last reading, so a subscriber may have more.
        given = each.results + ["nothing"] * len(expected)
        if (at := next((at for at, result in enumerate(expected) if given[at] != result), None)) is not None:
            yield Violation("gap", f"{each.subscriber} got {given[at]} as number {at + 1}, not {expected[at]}")
        elif len(set(each.results)) < len(each.results):
            yield Violation("gap", f"{each.subscriber} got something twice")


def _linearizable(history: History) -> Iterator[Violation]:
    """The counter is the length of a list of calls, whose one order the chain gives."""
    operations = history.operations(("call", "read"), "ok")
    moments = [(each.start_s, False, at) for at, each in enumerate(operations)]
    moments += [(each.end_s, True, at) for at, each in enumerate(operations)]
    order, size_at_start = ordering.History(), dict[int, int]()
    for _, has_ended, at in sorted(moments):
        each = operations[at]
        try:
            if not has_ended:
                size_at_start[at] = order.size
            elif each.kind == "call":
                order.wrote(size_at_start[at], int(each.result) - 1)
            else:
                order.read(size_at_start[at], int(each.result))
        except world.Violation:
            seen = f"after {size_at_start[at]} had been seen"
            yield Violation("linearizable", f"{each.kind} {each.key} at {each.start_s} s gave {each.result}, {seen}")
    # Calls of unknown outcome never end, but like all others they cannot be seen before they begin.
    began = {each.key: each.start_s for each in history.of(Operation) if each.kind == "call"}
    latest_s = [float("-inf")]
    for kept in history.of(Kept):
        if kept.kind == "call":
            latest_s.append(max(latest_s[-1], began.get(kept.key, 0)))
    for each in operations:
        if int(each.result) >= len(latest_s) or latest_s[int(each.result)] > each.end_s:
            yield Violation("linearizable", f"{each.kind} {each.key} gave {each.result} before such a call was made")


def _answers(history: History) -> Iterator[Violation]:
    """The load asks only for what it may have, so a node may fail to answer but must not refuse."""
    written = {each.result: each.key for each in history.operations(("telemetry", "clip"), "ok")}
    for each in history.of(Operation):
        if each.outcome == "refused":
            yield Violation("refused", f"{each.kind} {each.key} at {each.start_s} s: {each.error}")
        elif each.kind == "fetch" and each.outcome == "ok" and each.result != written.get(each.key):
            yield Violation("altered", f"record {each.key} came back with other bytes at {each.end_s} s")
    if not history.operations(WRITES, "ok"):
        yield Violation("progress", "no write was acknowledged, so the run shows nothing")


def _quorum(history: History) -> Iterator[Violation]:
    for level in history.of(Level):
        if level.turned_away if level.has_quorum else level.acknowledged:
            counts = f"{level.acknowledged} writes were acknowledged and {level.turned_away} turned away"
            yield Violation("quorum", f"with {level.disabled} nodes disabled, {counts}")


def check_nodes(history: History) -> Iterator[Violation]:
    """What needs no knowledge of the load."""
    for mishap in history.of(Mishap):
        yield Violation(mishap.rule, mishap.detail)
    faults = [each.fault for each in history.of(Struck)]
    harmed = {node for fault in faults if isinstance(fault, Damage | FullDisk) for node in fault.nodes}
    members = [each for each in history.of(Ended) if not each.retired]
    for chain in CHAINS:
        roots = {each.node: each.roots.get(chain, "none") for each in members}
        if len(set(roots.values())) != 1 or "none" in roots.values():
            listed = ", ".join(f"{node} {root[:8]}" for node, root in roots.items())
            yield Violation("roots", f"the roots of the {chain} chain differ: {listed}")
    for each in members:
        for finding in ["it was not audited"] if each.audit is None else each.audit:
            yield Violation("audit", f"{each.node}: {finding}")
    for each in history.of(Ended):
        if each.traceback:
            yield Violation("traceback", f"{each.node}: {each.traceback}")
        for alarm in sorted(each.alarms.keys() & {*_ACCUSATIONS, *(() if each.node in harmed else ("damage_found",))}):
            yield Violation("alarm", f"{each.node} sounded `{alarm}`, which no fault explains")
    for (chain, term), count in Counter((each.chain, each.term) for each in history.of(Elected)).items():
        if count > 1:
            yield Violation("leaders", f"term {term} of the {chain} chain had {count} leaders")


def check(history: History) -> list[Violation]:
    rules = (check_nodes, _kept_once, _no_gaps, _linearizable, _answers, _quorum)
    return [violation for rule in rules for violation in rule(history)]
