"""Damage, a full disk, and erasure, on running nodes."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

import wayseal
from tests.clusters import assert_sound, ciphertext_sample, erase, eventually, files_holding, flip, send, signed_batch
from wayseal import Refused, Unavailable
from wayseal_lab.cluster import Cluster
from wayseal_lab.membership import admit, new_node
from wayseal_node.audit import audit
from wayseal_node.control import ask_node


@pytest.fixture
async def filled(new_cluster):
    """Three nodes that agree, and the receipts of a small and a large record, then of some more."""
    cluster = await new_cluster()
    order = await cluster.open_order("vehicle-1")
    async with cluster.connect("vehicle-1") as vehicle:
        receipts = [await vehicle.submit(order, os.urandom(size)) for size in (500, 3 << 20, 500, 500)]
        samples = [await ciphertext_sample(vehicle, each.record) for each in receipts]
    await cluster.agreed()
    return cluster, order, receipts, samples


def spoil(folder, needle):
    for file in files_holding(folder, needle):
        flip(file, file.read_bytes().index(needle))


def has_said(node, event):
    return f'"event": "{event}"' in node.log_file.read_text()


@pytest.mark.parametrize("which", [0, 1], ids=["inline", "uploaded"])
async def test_a_damaged_payload_is_not_served_and_is_fetched_again(filled, which):
    cluster, _, receipts, samples = filled
    node = cluster.node("node-2")
    spoil(node.folder, samples[which])
    async with cluster.connect("enterprise") as enterprise:
        path = f"notary/payloads/{receipts[which].batch.id.hex()}?offset={(3 << 20) * which}"
        try:
            # The scrub may have repaired it already.
            assert samples[which] in await send(enterprise, node.name, "GET", path)
        except Unavailable as error:
            assert error.code == "not-held"
    await eventually(lambda: files_holding(node.folder, samples[which]))
    assert has_said(node, "damage_found")
    await assert_sound(cluster)


async def test_the_scrub_finds_what_nobody_reads(filled):
    cluster, _, receipts, samples = filled
    node = cluster.node("node-2")
    await node.stop()
    spoil(node.folder, samples[0])
    (node.folder / "notary" / "payloads" / receipts[1].batch.id.hex()).unlink()
    spoil(node.folder / "notary" / "journal", receipts[2].batch.proved.leaf.signature)
    await cluster.start(node.name)
    await eventually(lambda: node.log_file.read_text().count('"event": "damage_found"') >= 3)
    await ask_node(node.folder, "POST", "/v1/operator/scrub")
    await cluster.agreed()
    assert all(files_holding(node.folder, sample) for sample in samples)
    await assert_sound(cluster)


@pytest.mark.parametrize("lost", [("ledger",), ("journal",), ("ledger", "journal", "payloads")], ids="+".join)
async def test_a_node_that_has_lost_files_says_so_and_repairs_itself(filled, lost):
    cluster, order, receipts, samples = filled
    node = cluster.node("node-2")
    await node.stop()
    if lost == ("ledger",):
        spoil(node.folder / "notary" / "ledger", receipts[2].batch.id)
    else:
        for part in lost:
            shutil.rmtree(node.folder / "notary" / part)
    await cluster.start(node.name)
    async with cluster.connect("vehicle-1") as vehicle:
        await vehicle.submit(order, b"more")
    await eventually(lambda: all(files_holding(node.folder, sample) for sample in samples))
    assert has_said(node, "damage_found")
    await assert_sound(cluster)


async def test_a_node_that_has_lost_its_log_gives_no_vote_until_it_has_it_back(filled):
    cluster, order, _, _ = filled
    await cluster.node("node-3").stop()
    async with cluster.connect("vehicle-1") as vehicle:
        record = (await vehicle.submit(order, b"on two nodes only")).record
    await cluster.down()
    for part in ("ledger", "journal"):
        shutil.rmtree(cluster.node("node-2").folder / "notary" / part)
    for name in ("node-2", "node-3"):
        await cluster.start(name)
    async with cluster.connect("enterprise", timeout_s=3) as enterprise:
        with pytest.raises(Unavailable):
            await enterprise.fetch(record)
    await cluster.start("node-1")
    async with cluster.connect("enterprise") as enterprise:
        assert await enterprise.fetch(record) == b"on two nodes only"


async def test_a_repaired_node_does_not_report_the_same_loss_at_its_next_start(filled):
    cluster, node = filled[0], filled[0].node("node-2")
    await node.stop()
    shutil.rmtree(node.folder / "notary" / "journal")
    for _ in range(2):
        await cluster.start(node.name)
        await cluster.agreed()
        await node.stop(kill=True)
    assert node.log_file.read_text().count("the journal ends before") == 1


async def test_a_node_without_its_pledges_refuses_to_start(new_cluster, cli):
    cluster = await new_cluster(nodes=1)
    await cluster.down()
    (cluster.nodes[0].folder / "notary" / "pledges").unlink()
    assert "new keys" in cli("node", "run", cluster.nodes[0].folder, fails=True)["error"]["message"]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


def fill(path):
    with pytest.raises(OSError, match="No space"), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


async def is_healthy(cluster):
    with suppress(Unavailable):
        return await ask_node(cluster.nodes[0].folder, "GET", "/v1/health")


async def test_a_full_disk_refuses_writes_cleanly_even_across_a_restart_and_recovers(small_disk):
    cluster = await Cluster.up(small_disk / "c", nodes=1)
    try:
        order, ballast, (node,) = await cluster.open_order("vehicle-1"), small_disk / "ballast", cluster.nodes
        async with cluster.connect("vehicle-1", timeout_s=1) as vehicle, cluster.connect("enterprise") as enterprise:
            written = [(await vehicle.submit(order, b"x")).record]
            ballast.write_bytes(bytes(100 << 20))
            with pytest.raises(Unavailable, match="disk of node-1 is full"):
                while True:
                    written.append((await vehicle.submit(order, b"x")).record)
            assert await enterprise.fetch(written[0]) == b"x"
            fill(ballast)
            enterprise.ledger.failover.timeout_s = 1
            with pytest.raises(Unavailable):
                await enterprise.orders.request("x" * 100_000)
            await node.stop(kill=True)
            fill(ballast)
            (node.folder / "node.pid").symlink_to(small_disk.parent / "pid")
            node.start()
            # Its log is on the full disk too, so only the API can say that it is up and cannot open its chains.
            await eventually(lambda: is_healthy(cluster))
            with pytest.raises(Unavailable):
                await vehicle.submit(order, b"x")
            ballast.unlink()
            vehicle.ledger.failover.timeout_s = enterprise.ledger.failover.timeout_s = 300
            written.append((await vehicle.submit(order, b"x")).record)
            assert [record.id async for record in enterprise.query(order)] == written
        await cluster.down()
        assert audit(node.folder).damage == []
    finally:
        await cluster.down(kill=True)


async def test_erased_bytes_leave_every_disk_and_nothing_brings_them_back(filled, cli, tmp_path):
    cluster, order, receipts, samples = filled
    other, backup = await cluster.open_order("vehicle-1"), tmp_path / "backup"
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        kept, resent = await vehicle.submit(other, b"kept"), await signed_batch(vehicle, order)
        await vehicle.ledger.submit("notary", resent)
        _, large, _ = await vehicle.parts.reader.locate(receipts[1].record)
        upload = await vehicle.parts.transfers.read_whole("notary", large.id, large.payload)
        key_parcel = (await enterprise.orders.get(order)).key_parcel
        samples += [
            resent.payload[-32:],
            (await send(enterprise, "node-1", "GET", f"key/payloads/{key_parcel.hex()}"))[-32:],
        ]
        await cluster.agreed()
        assert all(len(files_holding(cluster.path, sample)) >= 3 for sample in samples)
        cli("node", "backup", cluster.node("node-1").folder, "-o", backup)
        await cluster.node("node-3").stop(kill=True)

        await erase(cluster, order, receipts[0].record)
        await cluster.agreed()
        assert [len({file.parents[2] for file in files_holding(cluster.path, each)}) for each in samples[:2]] == [1, 3]
        await enterprise.orders.close(order)
        await erase(cluster, order)

        await cluster.start("node-3")
        await vehicle.ledger.submit("notary", resent)
        with pytest.raises(Refused, match="erased"):
            await send(vehicle, "node-1", "PUT", f"notary/payloads/{large.id.hex()}", upload[:1000])
        await admit(cluster, new_node(cluster))
        restored = new_node(cluster)
        cli("node", "restore", backup, cluster.node(restored.name).folder)
        await admit(cluster, restored)
        await cluster.agreed()
        assert [file for sample in samples for file in files_holding(cluster.path, sample)] == []
        for receipt in receipts:
            with pytest.raises(Refused, match="erased"):
                await enterprise.fetch(receipt.record)
        assert await enterprise.fetch(kept.record) == b"kept"
        assert len([record async for record in enterprise.query(order)]) == 5
    await assert_sound(cluster)
    receipts[1].export(tmp_path / "r.tlog-proof")
    assert wayseal.verify(tmp_path / "r.tlog-proof", cluster.genesis_file).order == order
