"""Each fault really reaches a real node, and real harm fails a run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.clusters import eventually
from wayseal_lab.chaos import load, logs
from wayseal_lab.chaos.faults import Cut, Damage, Delay, FullDisk, Join, Kill, Leave, Partition, Pause, Rotate, Skew
from wayseal_lab.chaos.history import Ended, History, Operation
from wayseal_lab.chaos.injector import Chaos
from wayseal_lab.chaos.run import run
from wayseal_lab.chaos.scenario import Scenario
from wayseal_lab.process import LAUNCHER, NodeProcess
from wayseal_protocol.errors import Refused, Unavailable

EXAMPLES = Path(__file__).parents[2] / "examples" / "chaos"


def launched(cluster):
    return {LAUNCHER in node.find().cmdline() for node in cluster.nodes}


async def test_by_hand_a_partition_moves_the_lead_and_a_restart_leaves_no_proxy(new_cluster, cli):
    cluster = await new_cluster()
    where = ("--dir", cluster.path)
    assert "no node node-9" in cli("chaos", "inject", *where, "partition", "node-9", fails=True)["error"]["message"]
    assert "`ms`" in cli("chaos", "inject", *where, "kill", "leader", "--ms", 5, fails=True)["error"]["message"]
    assert launched(cluster) == {False}
    fault = cli("chaos", "inject", *where, "partition", "leader")["fault"]
    assert launched(cluster) == {True}
    await eventually(lambda: [Chaos(cluster).leader()] != fault["nodes"])
    assert cli("cluster", "status", *where)["faults"] == [fault]
    assert cli("chaos", "heal", *where) == {"healed": [fault]}
    await cluster.agreed()
    cli("chaos", "inject", *where, "pause", "follower")
    await cluster.down()
    assert cli("chaos", "inject", *where, "delay", "node-1", fails=True)["error"]["code"] == "not-running"
    assert cli("cluster", "up", *where)["faults"] == []
    assert launched(cluster) == {False}


async def test_each_fault_is_felt_and_ends_when_healed(new_cluster):
    cluster = await new_cluster(nodes=1)
    chaos, (node,), order = Chaos(cluster), cluster.nodes, await cluster.open_order("vehicle-1")
    one, with_clients = {"nodes": (node.name,)}, {"nodes": (node.name,), "others": ("clients",)}

    async def write(timeout_s=300):
        async with cluster.connect("vehicle-1", timeout_s) as vehicle:
            return await vehicle.submit(order, bytes(10_000))

    with pytest.raises(Refused, match="two ends"):
        await chaos.inject(Partition(**one, others=("leader",)))
    for fault in (Partition(**with_clients), Pause(**one), Kill(**one)):
        async with chaos.during(fault):
            with pytest.raises(Unavailable):
                await write(0.1)
        await write()
    async with cluster.connect("vehicle-1", 300) as vehicle:
        await vehicle.submit(order, b"connected")
        connection = vehicle.ledger.nodes.connected(node.name)
        async with chaos.during(Cut(**with_clients)):
            await eventually(lambda: connection.failure)
        await vehicle.submit(order, b"connected again")
        async with chaos.during(FullDisk(**one)):
            vehicle.ledger.failover.timeout_s = 0.1
            with pytest.raises(Unavailable, match="is full"):
                await vehicle.submit(order, b"no room")
    before = (await write()).batch.proved.leaf.time_ms
    async with chaos.during(Skew(**one, offset_s=3600)):
        assert (await write()).batch.proved.leaf.time_ms >= before + 3_600_000


async def test_a_node_outlasts_a_disk_that_fails_its_writes_and_its_log(new_cluster):
    cluster = await new_cluster()
    chaos, order = Chaos(cluster), await cluster.open_order("vehicle-1")
    async with chaos.during(FullDisk(nodes=("follower",), writes_fail=True)) as injected:
        node = cluster.node(*injected.fault.nodes)
        pid = node.pid
        with node.log_file.open("a") as log:
            log.write("\n" * 5000)
        async with cluster.connect("vehicle-1", 300) as vehicle:
            await vehicle.submit(order, b"kept by the other two")
        await cluster.until(
            lambda all: any(s.name == node.name and "notary" not in s.chains for s in all), "it to fail"
        )
    await cluster.agreed()
    assert node.pid == pid


async def test_a_node_counts_as_running_once_started_though_its_command_line_shows_late(tmp_path, monkeypatch):
    cmdline, blanks = psutil.Process.cmdline, [[], []]
    monkeypatch.setattr(psutil.Process, "cmdline", lambda process: blanks.pop() if blanks else cmdline(process))
    node = NodeProcess(tmp_path)
    (tmp_path / "idle.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    node.start("idle")
    assert node.pid
    await node.stop(kill=True)


async def test_a_cluster_with_an_address_beyond_loopback_is_refused(new_cluster):
    cluster = await new_cluster(nodes=1, vehicles=0)
    await cluster.down(kill=True)
    with (cluster.nodes[0].folder / "node.toml").open("a") as config:
        config.write('\n[addresses]\nnode-2 = "node.invalid:7000"\n')
    with pytest.raises(Refused, match="only for a cluster from"):
        Chaos(cluster)


def test_a_seeded_run_reports_its_counts_and_leaves_a_history_and_a_report(cli, tmp_path):
    result = cli("chaos", "run", "--seed", 5, "--seconds", 5, "-o", tmp_path)
    assert (result["lost"], result["duplicated"], result["violations"]) == (0, 0, [])
    lines = [json.loads(line) for line in Path(result["history"]).read_text().splitlines()]
    assert result["faults"] == sum(line["type"] == "fault" for line in lines) > 0
    assert sum(line["type"] == "kept" for line in lines) >= result["acknowledged"] > 0
    kinds = {each.kind for each in History.read(Path(result["history"])).of(Operation)}
    assert kinds >= {"telemetry", "clip", "call", "request", "read"}
    assert "Every check passed" in Path(result["report"]).read_text()
    assert not (tmp_path / "cluster").exists()
    assert "not empty" in cli("chaos", "run", "-o", tmp_path, fails=True)["error"]["message"]


async def test_damage_is_repaired_while_members_change(tmp_path):
    faults = (
        Delay(nodes=("leader",), ms=5),
        Join(),
        Damage(nodes=("node-2",), how="truncate", at=1),
        Rotate(nodes=("node-3",), at=1),
        Leave(nodes=("node-1",), at=2),
    )
    summary = await run(Scenario(nodes=4, seconds=3, faults=faults), tmp_path)
    assert (summary.violations, summary.faults) == ([], 5)
    nodes = {each.node: each for each in History.read(summary.history).of(Ended)}
    assert nodes["node-1"].retired and nodes["node-5"].audit == [] and nodes["node-2"].alarms["damage_found"]


async def test_a_run_notices_real_loss_an_exit_a_traceback_and_a_failed_script(tmp_path, monkeypatch):
    """The one node is put back to an earlier copy of its files, which no promise survives."""

    async def roll_back(chaos):
        (node,) = chaos.cluster.nodes
        async with chaos.during(Pause(nodes=(node.name,))):
            shutil.copytree(node.folder / "notary", tmp_path / "earlier")
        async with chaos.cluster.connect("enterprise", 300) as reader:
            await eventually(lambda: passed(reader, 3))
        async with chaos.during(Kill(nodes=(node.name,))):
            shutil.rmtree(node.folder / "notary")
            shutil.copytree(tmp_path / "earlier", node.folder / "notary")
            with node.log_file.open("a") as log:
                log.write("Traceback (most recent call last):\nKeyError\n")
        node.find().kill()
        raise AssertionError("the script's own check")

    async def passed(reader, count):
        return await reader.contracts.view("chaos-counter", "total") >= count

    monkeypatch.setattr(load, "_CATCH_UP_S", 0)
    summary = await run(Scenario(nodes=1, seconds=5, pace=3), tmp_path / "run", roll_back)
    assert summary.lost > 0
    assert {each.rule for each in summary.violations} >= {"lost", "linearizable", "gap", "exit", "traceback", "script"}
    assert logs.log_files(tmp_path / "run" / "cluster")


def test_a_violation_fails_the_command(cli, tmp_path):
    (file := tmp_path / "own.py").write_text(
        "from wayseal_lab.chaos.scenario import Scenario\n"
        "scenario = Scenario(nodes=1, seconds=1)\n"
        "async def script(chaos): assert chaos.leader() == 'node-2'\n"
    )
    result = cli("chaos", "run", "--scenario", file, "-o", tmp_path / "run", fails=True)
    assert [each["rule"] for each in result["violations"]] == ["script"]


def test_without_a_quorum_writes_are_turned_away_and_nothing_is_lost(cli, tmp_path):
    result = cli("chaos", "quorum", "--nodes", 3, "--writes", 5, "-o", tmp_path)
    counts = [(each["disabled"], each["acknowledged"], each["turned_away"]) for each in result["levels"]]
    assert counts == [(0, 5, 0), (1, 5, 0), (2, 0, 2)]
    assert (result["run"]["lost"], result["run"]["violations"]) == (0, [])


def test_the_fixture_serves_an_application_and_audits_after_it(tmp_path):
    (tmp_path / "test_own.py").write_text(
        (EXAMPLES / "test_application.py").read_text()
        + "@pytest.mark.parametrize('wayseal_nodes', [1])\n"
        + "def test_that_spoils_a_journal_unseen(wayseal_chaos):\n"
        + "    with (wayseal_chaos.cluster.nodes[0].folder / 'key/journal/00000001.journal').open('r+b') as file:\n"
        + "        file.write(b'spoilt' * 20)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "--basetemp", tmp_path / "temp"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 passed, 1 error" in output and "audit: node-1: key chain" in output, output
