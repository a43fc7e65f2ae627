"""Backups, and going on after a fork or the loss of a quorum."""

import asyncio
import shutil

import pytest

import wayseal
from tests.clusters import assert_sound, eventually, flip, steady_writes
from wayseal import Unproved
from wayseal_lab.membership import new_node
from wayseal_node.home import Home


def recover(cli, cluster, tmp_path, survivors, *changes):
    """Draft a record from the survivors' holdings, and have three of four organisations sign it."""
    record, files = tmp_path / "recovery.json", [tmp_path / f"{name}.json" for name in survivors]
    for name, file in zip(survivors, files, strict=True):
        cli("recovery", "holdings", cluster.node(name).folder, "-o", file)
    cli("recovery", "draft", *files, "--genesis", cluster.genesis_file, "-o", record, *changes)
    for name in ("platform", "regulator", "insurer"):
        apply = ("recovery", "apply", record, cluster.node(survivors[0]).folder, "--keep", tmp_path / "kept")
        assert "majority" in cli(*apply, fails=True)["error"]["message"]
        cli("recovery", "sign", record, "--as", cluster.profile(f"{name}-admin"))
    return record


def apply(cli, cluster, record, name):
    return cli("recovery", "apply", record, cluster.node(name).folder, "--keep", record.parent / f"old {name}")["held"]


async def test_a_network_that_has_lost_its_quorum_goes_on_from_one_survivor(new_cluster, cli, tmp_path):
    cluster = await new_cluster()
    order = await cluster.open_order("vehicle-1")
    async with cluster.connect("vehicle-1", timeout_s=120) as vehicle:
        before = await vehicle.submit(order, bytes(3 << 20))
        before.export(tmp_path / "before.tlog-proof")
        await cluster.agreed()
        await cluster.down()
        newcomers = [new_node(cluster).name for _ in range(2)]
        changes = [part for name in newcomers for part in ("--add", cluster.node(name).folder / "entry.json")]
        for name in ("node-2", "node-3"):
            shutil.rmtree(cluster.node(name).folder)
            changes += ["--remove-node", name]
        record = recover(cli, cluster, tmp_path, ["node-1"], *changes)
        for _ in range(2):
            assert apply(cli, cluster, record, "node-1") == {"key": True, "notary": True}
        for node in cluster.nodes:
            node.start()
        after = await vehicle.submit(order, b"after")
        after.export(tmp_path / "after.tlog-proof")
    assert (before.checkpoint.origin[-2:], after.checkpoint.origin[-2:]) == ("/0", "/1")
    await cluster.open_order("vehicle-2")
    await cluster.agreed()
    await cluster.node("node-1").stop()
    async with cluster.connect("enterprise") as enterprise:
        assert await enterprise.fetch(before.record) == bytes(3 << 20)
    await cluster.start("node-1")
    await assert_sound(cluster)
    for name in ("before", "after"):
        assert wayseal.verify(tmp_path / f"{name}.tlog-proof", cluster.genesis_file).order == order


async def test_after_a_fork_the_organisations_choose_a_history_and_the_other_stops_verifying(
    new_cluster, cli, tmp_path
):
    cluster = await new_cluster()
    order, liar = await cluster.open_order("vehicle-1"), cluster.node("node-1")
    await cluster.agreed()
    await cluster.down()
    shutil.copytree(liar.folder, tmp_path / "rewound")
    receipts = {}
    # The first node forgets what it signed, and so makes a majority with each of the others in turn.
    for partner, count in (("node-2", 3), ("node-3", 1)):
        for name in (liar.name, partner):
            await cluster.start(name)
        async with cluster.connect("vehicle-1") as vehicle:
            receipts[partner] = [await vehicle.submit(order, partner.encode()) for _ in range(count)][-1]
        await cluster.agreed()
        await cluster.down()
        shutil.rmtree(liar.folder)
        shutil.copytree(tmp_path / "rewound", liar.folder)
    shutil.move(liar.folder, (cluster.path / "retired" / liar.name))
    record = recover(cli, cluster, tmp_path, ["node-3"], "--remove-node", "node-1")
    apply(cli, cluster, record, "node-3")
    await cluster.start("node-3")
    forgotten = cluster.node("node-2")
    forgotten.start()
    await eventually(lambda: not forgotten.pid)
    assert "recovery apply" in forgotten.last_words()
    assert apply(cli, cluster, record, "node-2")["notary"] is False
    await cluster.start("node-2")
    async with cluster.connect("enterprise") as enterprise:
        assert [each.id async for each in enterprise.query(order)] == [receipts["node-3"].record]
        trust = enterprise.ledger.trust
    assert trust.check_proof("notary", receipts["node-3"].batch.proved.proof)
    with pytest.raises(Unproved):
        trust.check_proof("notary", receipts["node-2"].batch.proved.proof)
    await assert_sound(cluster)


async def test_a_backup_under_load_restores_a_network_that_has_lost_every_node(new_cluster, cli, tmp_path):
    cluster = await new_cluster()
    order, backup = await cluster.open_order("vehicle-1"), tmp_path / "backup"
    async with steady_writes(cluster, order) as load:
        source, before = await cluster.leader(), dict(load.acknowledged)
        await asyncio.to_thread(cli, "node", "backup", source.folder, "-o", backup)
    assert not [path for path in backup.rglob("*") if path.suffix in (".key", ".token") or path.name == "pledges"]
    await cluster.down()
    assert "has run" in cli("node", "restore", backup, source.folder, fails=True)["error"]["message"]
    heir = cluster.node(new_node(cluster).name)
    changes = ["--add", heir.folder / "entry.json"]
    for name in ("node-1", "node-2", "node-3"):
        shutil.rmtree(cluster.node(name).folder)
        changes += ["--remove-node", name]
    damaged = shutil.copytree(backup, tmp_path / "damaged")
    flip(next((damaged / "notary" / "journal").iterdir()), 30)
    assert "not sound" in cli("node", "restore", damaged, heir.folder, fails=True)["error"]["message"]
    assert cli("node", "restore", backup, heir.folder)["ok"]
    apply(cli, cluster, recover(cli, cluster, tmp_path, [heir.name], *changes), heir.name)
    heir.start()
    profile = wayseal.Profile(cluster.profile("enterprise"))
    profile.addresses = {heir.name: Home(heir.folder).config().listen}
    async with wayseal.connect(profile, timeout_s=120) as enterprise:
        assert {record: await enterprise.fetch(record) for record in before} == before
