"""Changing the nodes of a running network."""

import asyncio
import shutil

import pytest
from cryptography import x509

import wayseal
from tests import c2sp
from tests.clusters import assert_sound, eventually, steady_writes
from wayseal_lab.membership import admit, amend, new_node, retire, rotate_keys
from wayseal_node.control import ask_node
from wayseal_node.home import Home


def voters(cluster):
    return {chain: sorted(eras[-1].nodes.voters) for chain, eras in cluster.trust().eras.items()}


async def test_a_cluster_grows_replaces_a_node_rotates_a_key_and_restarts_with_no_failed_call(new_cluster, tmp_path):
    cluster = await new_cluster(nodes=3)
    order, stale = await cluster.open_order("vehicle-1", "vehicle-2"), tmp_path / "stale profile"
    shutil.copytree(cluster.profile("enterprise"), stale)
    (file := tmp_path / "file").write_bytes(bytes(3 << 20))
    async with cluster.connect("vehicle-2") as vehicle:
        other = await cluster.open_order("vehicle-2")
        first = await vehicle.submit_file(other, file)
        first.export(tmp_path / "before.tlog-proof")
    async with steady_writes(cluster, order) as load:
        for _ in range(2):
            await admit(cluster, new_node(cluster))
            await load.more()
        await cluster.node("node-2").stop(kill=True)
        await retire(cluster, "node-2")
        await admit(cluster, new_node(cluster))
        rotated = await cluster.leader()
        await rotate_keys(cluster, rotated.name)
        await eventually(lambda: [path.name for path in Home(rotated.folder).key_files()] == ["0002.key"])
        for node in cluster.nodes:
            await node.stop()
            await load.more()
            await cluster.start(node.name)
            await cluster.ready()
    await load.assert_all_there_once(cluster, order)
    assert voters(cluster) == {chain: ["node-1", "node-3", "node-4", "node-5", "node-6"] for chain in ("key", "notary")}
    async with wayseal.connect(stale) as enterprise:
        (await enterprise.receipt(first.record)).export(tmp_path / "again.tlog-proof")
        (await enterprise.receipt(next(reversed(load.acknowledged)))).export(tmp_path / "after.tlog-proof")
        policies = {"before": await enterprise.policy(node_set=0), "after": await enterprise.policy()}
    await assert_sound(cluster)
    for name in ("before", "again"):
        assert wayseal.verify(tmp_path / f"{name}.tlog-proof", cluster.genesis_file, file).record == first.record
    assert wayseal.verify(tmp_path / "after.tlog-proof", cluster.genesis_file).order == order
    for name, policy in policies.items():
        assert c2sp.verify((tmp_path / f"{name}.tlog-proof").read_text(), policy)


async def test_a_node_that_is_down_has_its_key_rotated_and_comes_back_to_a_leader_that_it_never_knew(new_cluster):
    cluster = await new_cluster(nodes=3)
    order, away = await cluster.open_order("vehicle-1"), cluster.node("node-1")
    await away.stop(kill=True)
    (away.folder / "keys" / "0001.key").unlink()
    await rotate_keys(cluster, away.name)
    await admit(cluster, new_node(cluster))
    for chain in ("key", "notary"):
        while (leader := await cluster.leader(chain)).name != "node-4":
            await ask_node(leader.folder, "POST", "/v1/operator/step-down", to="node-4")
    await cluster.start(away.name)
    await cluster.node("node-2").stop()
    async with cluster.connect("vehicle-1") as vehicle:
        assert (await vehicle.submit(order, b"needs the returned node")).cosigners == ["node-1", "node-3", "node-4"]


def test_a_nodes_certificate_never_expires(cluster):
    certificate = x509.load_pem_x509_certificate(Home(cluster.nodes[0].folder).certificate_file.read_bytes())
    assert (certificate.not_valid_before_utc.year, certificate.not_valid_after_utc.year) == (1970, 9999)


async def test_the_leader_of_two_removes_itself(new_cluster):
    cluster = await new_cluster(nodes=2)
    order = await cluster.open_order("vehicle-1")
    async with steady_writes(cluster, order) as load:
        await retire(cluster, (await cluster.leader("key")).name)
    await load.assert_all_there_once(cluster, order)


async def test_the_chains_have_different_nodes_and_an_archive_copies_without_a_vote(new_cluster):
    cluster = await new_cluster(nodes=1)
    order = await cluster.open_order("vehicle-1")
    for seats in ({"key": True}, {"notary": True}, {"key": False, "notary": False}):
        await admit(cluster, new_node(cluster, seats))
    await retire(cluster, "node-1")
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        receipts = [
            await vehicle.submit(each, bytes(3 << 20)) for each in (order, await cluster.open_order("vehicle-1"))
        ]
        assert [receipt.cosigners for receipt in receipts] == [["node-3"]] * 2
        assert await enterprise.fetch(receipts[1].record) == bytes(3 << 20)
    assert voters(cluster) == {"key": ["node-2"], "notary": ["node-3"]}
    assert [each.role for each in (await cluster.agreed())[-1].chains.values()] == ["learner"] * 2
    await assert_sound(cluster)


async def test_governance_can_ask_for_more_cosigners(new_cluster):
    cluster = await new_cluster(nodes=3)
    order = await cluster.open_order("vehicle-1")
    await amend(cluster, limits={"cosigners": 3})
    async with cluster.connect("vehicle-1") as vehicle:
        assert len((await vehicle.submit(order, b"x")).cosigners) == 3
        await cluster.node("node-3").stop()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(vehicle.submit(order, b"x"), 1)
