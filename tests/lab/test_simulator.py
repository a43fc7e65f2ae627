"""A few hundred seeds, and the command that runs them."""

import json
import os
import subprocess
import sys

import pytest
from nacl import bindings

from wayseal_cli.main import main
from wayseal_consensus.raft import Raft
from wayseal_contracts import runtime
from wayseal_lab.sim import cast, signatures
from wayseal_lab.sim.history import History
from wayseal_lab.sim.seeds import run_seed, run_seeds
from wayseal_lab.sim.world import Violation
from wayseal_protocol.gas import DEFAULT_BLOCK_GAS
from wayseal_protocol.keys import is_signed

FAULTS = {
    *("messages lost", "messages delayed", "messages repeated", "partitions", "one-way partitions", "pauses"),
    *("kills", "power cuts on all nodes", "crashes inside a job", "writes dropped", "writes torn", "bit flips"),
    *("full disks", "clock skews", "nodes added", "nodes removed", "keys rotated", "leadership transfers"),
}
CONSEQUENCES = {
    *("elections", "truncations", "repairs", "ledger holes", "ledger rebuilds", "payloads fetched"),
    *("blocks refused", "node set changes", "receipts", "reads", "writes repeated"),
}


def test_three_hundred_seeds_break_no_rule_and_reach_every_fault():
    report = run_seeds(range(1, 301))
    assert (report.runs, report.findings) == (300, [])
    assert not {name for name in FAULTS | CONSEQUENCES if report.seeds_reaching[name] < 10}


def test_seeds_break_no_rule_when_blocks_run_out_of_gas(monkeypatch):
    """Built-in calls use none. Here the price depends on the block, so the leader's trial often misjudges it."""
    run = runtime._run

    def run_dearly(call, *arguments):
        call.gas = call.block.height % 2 * DEFAULT_BLOCK_GAS
        return run(call, *arguments)

    monkeypatch.setattr(runtime, "_run", run_dearly)
    report = run_seeds(range(1, 61))
    assert not report.findings
    assert report.reached["transactions deferred"] >= 10


def trace_of(seed):
    lines = []
    run_seed(seed, lines.append, messages=True)
    return lines


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_a_seed_replays_exactly_in_another_process(hash_seed):
    seed = next(seed for seed in range(100) if {"node set changes", "writes torn"} <= run_seed(seed).reached.keys())
    command = [sys.executable, "-m", "wayseal_cli", "sim", "--seeds", str(seed), "--messages", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": hash_seed})
    assert done.stderr.splitlines() == trace_of(seed) != trace_of(seed + 1)
    assert json.loads(done.stdout)["reached"]["blocks"]["times"] == run_seed(seed).reached["blocks"]


def test_remembering_signatures_changes_no_result(monkeypatch):
    key, signer = cast.signer("a").public_key, cast.signer("a")
    with signatures.remembered_signatures():
        signature = signer.sign(b"text")
        assert is_signed(key, b"text", signature)
        assert not is_signed(key, b"other", signature)
        assert not is_signed(cast.signer("b").public_key, b"text", signature)
    remembered = trace_of(5)
    monkeypatch.setattr(signatures, "_remembering", bindings)
    assert trace_of(5) == remembered


def test_a_history_in_which_an_operation_falls_before_an_ended_one_is_not_linearizable():
    history = History()
    overlapping = history.size
    history.wrote(history.size, position=4)
    history.read(overlapping, size=2)
    with pytest.raises(Violation):
        history.read(history.size, size=4)
    with pytest.raises(Violation):
        history.wrote(history.size, position=3)


def test_the_command_includes_both_ends_and_reports_the_same_with_any_number_of_jobs(cli):
    report = cli("sim", "--seeds", "3..22", "--jobs", 1)
    assert (report["runs"], report["violations"], report["details"]) == (20, 0, [])
    assert cli("sim", "--seeds", "3..22", "--jobs", 2) == report


@pytest.mark.parametrize("arguments", [["9..3"], ["1...5"], ["many"], ["1..2", "--trace"]])
def test_the_command_refuses_what_names_no_seeds(cli, arguments):
    assert "runs" not in cli("sim", "--seeds", *arguments, fails=True)


def test_the_command_fails_on_a_violation_and_names_the_seed(monkeypatch, capsys):
    monkeypatch.setattr(Raft, "_send_when_synced", lambda *_: None)
    monkeypatch.setattr("wayseal_cli.invocation.options.json", False)
    monkeypatch.setattr(sys, "argv", ["wayseal", "sim", "--seeds", "7..8", "--json"])
    with pytest.raises(SystemExit) as stopped:
        main()
    output, errors = capsys.readouterr()
    report = json.loads(output)
    assert stopped.value.code == 1
    assert (report["violations"], report["details"][0]["rule"]) == (2, "progress")
    assert "--seeds 7 --trace" in errors
