"""Each check passes a sound history, and fails it once one thing in it is wrong."""

import pytest
from msgspec.structs import replace

from wayseal_lab.chaos.checks import check
from wayseal_lab.chaos.faults import Damage, Kill
from wayseal_lab.chaos.history import (
    Began,
    Delivered,
    Elected,
    Ended,
    History,
    Kept,
    Level,
    Mishap,
    Operation,
    Struck,
)
from wayseal_lab.chaos.report import render
from wayseal_lab.chaos.run import Summary
from wayseal_lab.chaos.scenario import Scenario

ROOTS = {"key": "aa", "notary": "bb"}
SOUND = {
    "began": Began.now(Scenario()),
    "record": Operation("telemetry", "a", 0, 1, "ok", "r1"),
    "clip": Operation("clip", "b", 0, 1, "ok", "r2"),
    "timed out, but kept": Operation("telemetry", "c", 1, 9, "unknown"),
    "timed out, and not kept": Operation("telemetry", "d", 1, 9, "unknown"),
    "grant": Operation("grant", "why", 0, 1, "ok", "q1"),
    "first call": Operation("call", "one", 1, 2, "ok", "1"),
    "second call": Operation("call", "two", 3, 6, "ok", "2"),
    "read after the first": Operation("read", "node-1", 2.1, 2.2, "ok", "1"),
    "read that misses the second": Operation("read", "node-1", 3.5, 4.5, "ok", "1"),
    "read that sees the second": Operation("read", "node-2", 4, 5, "ok", "2"),
    "fetch": Operation("fetch", "r1", 2, 3, "ok", "a"),
    "kept record": Kept("telemetry", "a", "r1"),
    "kept clip": Kept("clip", "b", "r2"),
    "kept late": Kept("telemetry", "c", "r3"),
    "kept grant": Kept("grant", "why", "q1"),
    "kept first": Kept("call", "one", "1"),
    "kept second": Kept("call", "two", "2"),
    "subscriber": Delivered("subscriber", "records", ["r1", "r2", "r3"]),
    "follower": Delivered("follower", "events", ["1", "2"]),
    "fault": Struck(Damage(nodes=("node-2",)), 1, 1),
    "leader": Elected(0, "notary", 1, "node-1"),
    "quorum": Level(1, "node-1", True, True, 5, 0, 9.0, 2.0, 9.0),
    "no quorum": Level(2, "node-2", False, False, 0, 2, None, None, None),
    "node": Ended("node-1", False, ROOTS, []),
    "damaged node": Ended("node-2", False, ROOTS, [], {"damage_found": 1}),
    "retired node": Ended("node-3", True),
}


def changed(name, **fields):
    return {name: replace(SOUND[name], **fields)}


def history_with(changes):
    return History(line for line in (SOUND | changes).values() if line)


def test_a_sound_history_passes_and_survives_its_file(tmp_path):
    history = history_with({})
    history.write(tmp_path / "history.jsonl")
    assert History.read(tmp_path / "history.jsonl") == history
    assert check(history) == []


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("lost", {"kept clip": None}),
        ("lost", {"kept grant": None}),
        ("lost", {"kept second": None}),
        ("lost", changed("kept record", key="d")),
        ("duplicated", {"again": Kept("telemetry", "c", "r4")}),
        ("duplicated", {"again": Kept("call", "two", "3")}),
        ("invented", {"stray": Kept("grant", "never asked", "q2")}),
        ("gap", changed("subscriber", results=["r1", "r3"])),
        ("gap", changed("subscriber", results=["r1", "r2"])),
        ("gap", changed("subscriber", results=["r2", "r1", "r3"])),
        ("gap", changed("subscriber", results=["r1", "r2", "r3", "r3"])),
        ("gap", changed("follower", results=["2"])),
        ("linearizable", changed("read after the first", result="0")),
        ("linearizable", changed("read after the first", result="2")),
        ("linearizable", changed("read that sees the second", result="3")),
        ("linearizable", changed("read that misses the second", start_s=5.1, end_s=5.2)),
        ("linearizable", changed("first call", start_s=7, end_s=8)),
        ("altered", changed("fetch", result="b")),
        ("refused", changed("fetch", outcome="refused")),
        ("progress", {name: None for name, line in SOUND.items() if isinstance(line, Operation | Kept)}),
        ("roots", changed("node", roots=ROOTS | {"notary": "cc"})),
        ("roots", changed("node", roots={}) | changed("damaged node", roots={})),
        ("audit", changed("node", audit=["block 3 is altered"])),
        ("audit", changed("node", audit=None)),
        ("traceback", changed("retired node", traceback="Traceback")),
        ("alarm", changed("node", alarms={"fork": 1})),
        ("alarm", changed("fault", fault=Kill(nodes=("node-2",)))),
        ("leaders", {"rival": Elected(1, "notary", 1, "node-2")}),
        ("quorum", changed("no quorum", acknowledged=1)),
        ("quorum", changed("quorum", turned_away=1)),
        ("exit", {"exit": Mishap("exit", "node-1 exited")}),
    ],
)
def test_each_check_can_fail(rule, changes):
    assert rule in {violation.rule for violation in check(history_with(changes))}


def test_the_summary_counts_what_is_lost_and_doubled_but_not_what_timed_out(tmp_path):
    history = history_with({"kept clip": None, "again": Kept("telemetry", "c", "r4")})
    summary = Summary.of(History([*history, *check(history)]), tmp_path)
    assert (summary.acknowledged, summary.lost, summary.duplicated, summary.unknown) == (5, 1, 1, 2)


def test_the_report_shows_a_logs_text_as_text():
    history = history_with(changed("node", traceback="<script>alert(1)</script>"))
    page = render(History([*history, *check(history)]))
    assert "1 violation." in page and "&lt;script&gt;" in page and "<script>" not in page
