"""Nodes that die, under load."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clusters import assert_sound, eventually, signed_batch, steady_writes
from wayseal import Unavailable


async def test_nothing_acknowledged_is_lost_or_doubled_when_the_leader_and_then_every_node_is_killed(new_cluster):
    cluster = await new_cluster(nodes=4)
    order = await cluster.open_order("vehicle-1")
    async with steady_writes(cluster, order, writers=16) as load:
        leader = await cluster.leader()
        await leader.stop(kill=True)
        await load.more(100)
        await cluster.start(leader.name)
        await load.more(100)
        await cluster.down(kill=True)
        for node in cluster.nodes:
            node.start()
    await load.assert_all_there_once(cluster, order)
    await assert_sound(cluster)


async def test_writes_go_on_when_the_leader_freezes_without_closing_its_sockets(new_cluster):
    cluster = await new_cluster()
    order = await cluster.open_order("vehicle-1")
    async with steady_writes(cluster, order) as load:
        frozen = (await cluster.leader()).find()
        frozen.suspend()
        await load.more()
        frozen.resume()
    await load.assert_all_there_once(cluster, order)
    await assert_sound(cluster)


async def test_an_event_stream_that_dies_with_its_node_resumes_with_no_gap_or_repeat(new_cluster):
    cluster = await new_cluster()
    order, seen = await cluster.open_order("vehicle-1"), []

    async def watch():
        async with cluster.connect("enterprise") as enterprise:
            async for record in enterprise.subscribe(order):
                seen.append(record.id)

    watching = asyncio.create_task(watch())
    async with steady_writes(cluster, order) as load:
        for node in cluster.nodes:
            await node.stop(kill=True)
            await load.more()
            await eventually(lambda count=len(load.acknowledged): len(seen) >= count)  # noqa: B008
            await cluster.start(node.name)
    await eventually(lambda: len(seen) >= len(load.acknowledged))
    watching.cancel()
    await asyncio.wait([watching])
    assert sorted(seen) == sorted(load.acknowledged)


async def test_without_a_quorum_nothing_is_acknowledged_or_read_and_a_retry_is_recorded_once(new_cluster):
    cluster = await new_cluster()
    order = await cluster.open_order("vehicle-1")
    async with cluster.connect("vehicle-1") as vehicle:
        transaction, leader = await signed_batch(vehicle, order), await cluster.leader()
        stopped = [node for node in cluster.nodes if node.name != leader.name]
        await asyncio.gather(*(node.stop(kill=True) for node in stopped))
        vehicle.ledger.failover.timeout_s = 0.5
        for call in (vehicle.ledger.submit("notary", transaction, node=leader.name), vehicle.orders.get(order)):
            with pytest.raises(Unavailable):
                await call
        vehicle.ledger.failover.timeout_s = 300
        await cluster.start(stopped[0].name)
        await vehicle.ledger.submit("notary", transaction)
        assert len([record async for record in vehicle.query(order)]) == 1


async def test_a_node_far_behind_catches_up_from_the_ledger_with_every_payload(new_cluster):
    cluster = await new_cluster()
    order, behind = await cluster.open_order("vehicle-1"), cluster.node("node-3")
    await behind.stop()
    async with cluster.connect("vehicle-1") as vehicle:
        for size in [10] * 300 + [1 << 20] * 10 + [3 << 20]:
            await vehicle.submit(order, os.urandom(size))
    await cluster.start(behind.name)
    await assert_sound(cluster)


async def test_an_upload_survives_the_death_of_the_node_that_is_taking_it(new_cluster):
    cluster = await new_cluster()
    order, data, killed = await cluster.open_order("vehicle-1"), os.urandom(48 << 20), []

    def kill_the_receiver(stage, done, total):
        for partial in cluster.path.glob("nodes/*/notary/payloads/*.upload") if not killed else ():
            killed.append(partial.parents[2].name)
            cluster.node(killed[0]).find().kill()

    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        (file := cluster.path / "clip").write_bytes(data)
        receipt = await vehicle.submit_file(order, file, progress=kill_the_receiver)
        assert killed and await enterprise.fetch(receipt.record) == data


def peak_bytes(status):
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
async def test_a_gibibyte_goes_in_and_out_in_under_200_mb(new_cluster, tmp_path):
    if shutil.disk_usage(tmp_path).free < 8 << 30:
        pytest.skip("needs 8 GiB of free disk")
    cluster = await new_cluster()
    order, source, copy = await cluster.open_order("vehicle-1"), tmp_path / "in", tmp_path / "out"
    with source.open("wb") as file:
        for _ in range(1024):
            file.write(os.urandom(1 << 10) * 1024)
    # The command reports its own peak as it exits, since a child's rusage can include its parent's.
    program = "import atexit, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr));"

    def run(who, *arguments):
        command = [
            sys.executable,
            "-c",
            program + "import wayseal_cli.__main__",
            *arguments,
            "--as",
            cluster.profile(who),
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and peak_bytes(done.stderr) < 200e6, done.stderr
        return done.stdout.strip()

    try:
        run("enterprise", "fetch", run("vehicle-1", "submit", source, "--order", order), "-o", copy)
        await cluster.agreed()
        assert max(peak_bytes(Path(f"/proc/{node.pid}/status").read_text()) for node in cluster.nodes) < 200e6
        with source.open("rb") as first, copy.open("rb") as second:
            assert hashlib.file_digest(first, "sha256").digest() == hashlib.file_digest(second, "sha256").digest()
    finally:
        for large in (source, copy, *cluster.path.glob("nodes/*/notary/payloads/*")):
            large.unlink(missing_ok=True)
