"""`audit` on copies of one stopped node, each damaged in its own way."""

import asyncio
import os
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.chains import make_genesis
from tests.clusters import ciphertext_sample, files_holding, flip
from wayseal_contracts.builtin import register
from wayseal_contracts.keycode import encode_key
from wayseal_lab.cluster import Cluster
from wayseal_node.audit import audit
from wayseal_node.store import schema
from wayseal_node.store.database import LevelDb
from wayseal_node.store.folder import DiskFolder
from wayseal_node.store.journal import START, Journal
from wayseal_node.store.pledges import Pledges
from wayseal_protocol.errors import Refused


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    async def make():
        cluster = await Cluster.up(tmp_path_factory.mktemp("audited"), nodes=1, vehicles=1)
        try:
            order = await cluster.open_order("vehicle-1")
            async with cluster.connect("vehicle-1") as vehicle:
                receipts = [await vehicle.submit(order, os.urandom(size)) for size in (100, 3 << 20, 100, 100)]
                samples = [await ciphertext_sample(vehicle, each.record) for each in receipts]
            shutil.copytree(cluster.nodes[0].folder / "notary" / "ledger", cluster.path / "earlier")
            await cluster.open_order()
            with pytest.raises(Refused, match="stop it first"):
                audit(cluster.nodes[0].folder)
        finally:
            await cluster.down()
        return SimpleNamespace(cluster=cluster, order=order, receipts=receipts, samples=samples)

    return asyncio.run(make())


@pytest.fixture
def node(made, tmp_path):
    return shutil.copytree(made.cluster.nodes[0].folder, tmp_path / "node")


def edit(node, key, change):
    with closing(LevelDb(node / "notary" / "ledger")) as database:
        database.write({key: change(database.get(key))}, sync=True)


def finding(node):
    (found,) = audit(node).damage
    return found


def flip_within(file, needle):
    # LevelDB's log splits a record where it crosses a block, so either half of the needle will do.
    contents = file.read_bytes()
    flip(file, max(contents.find(needle[:16]), contents.find(needle[-16:])))


def test_a_sound_store_passes_and_is_left_as_it_was(node):
    before = {path: path.read_bytes() for path in node.rglob("*") if path.is_file()}
    report = audit(node)
    assert (report.damage, report.chains["notary"].payloads) == ([], 4)
    assert report.chains["notary"].receipted_height == report.chains["notary"].height
    assert before == {path: path.read_bytes() for path in node.rglob("*") if path.is_file()}


@pytest.mark.parametrize("which", [0, 1], ids=["inline", "uploaded"])
def test_a_flipped_bit_in_a_payload_names_the_payload(node, made, which):
    (file,) = files_holding(node, made.samples[which])
    flip_within(file, made.samples[which])
    found = finding(node)
    assert (found.payload, found.block) == (made.receipts[which].batch.id.hex(), made.receipts[which].height)


def test_a_deleted_payload_is_named(node, made):
    (node / "notary" / "payloads" / made.receipts[1].batch.id.hex()).unlink()
    assert finding(node).payload == made.receipts[1].batch.id.hex()


@pytest.mark.parametrize(
    ("row", "change", "reason"),
    [
        ("leaf", lambda leaf: leaf.replace(b"telemetry", b"telemetrx"), "signature"),
        ("leaf", lambda leaf: leaf.replace(b"vehicle-1", b"vehicle-2"), "a leaf"),
        ("leaf", lambda _: None, "missing"),
        ("hash", lambda _: bytes(32), "hash of the tree"),
        ("index", lambda _: None, "index of transactions"),
        ("checkpoint", lambda note: note.replace(b"wayseal/node-1", b"wayseal/node-9"), "cosignatures"),
    ],
)
def test_an_edited_row_names_its_block(node, made, row, change, reason):
    receipt = made.receipts[2]
    position = receipt.batch.proved.proof.position
    keys = {
        "leaf": schema.key(schema.LEAF, position),
        "hash": schema.subtree_key(0, position),
        "index": schema.TRANSACTION + receipt.batch.id,
        "checkpoint": schema.key(schema.CHECKPOINT, receipt.checkpoint.size),
    }
    edit(node, keys[row], change)
    found = finding(node)
    assert found.block == receipt.height and reason in found.reason


@pytest.mark.parametrize("party", ["vehicle-1", "insurer"], ids=["removed", "invented"])
def test_edited_contract_state_is_found(node, made, party):
    edit(
        node,
        schema.STATE + register.parties.prefix + encode_key((party, made.order)),
        lambda old: None if old else b"\xc3",
    )
    assert "state or index" in finding(node).reason


@pytest.mark.parametrize("pattern", ["ledger/*.log", "journal/*"])
def test_a_flipped_bit_in_leveldbs_log_or_the_journal_names_the_block(node, made, pattern):
    (file,) = (node / "notary").glob(pattern)
    flip_within(file, made.receipts[2].batch.proved.leaf.signature)
    assert finding(node).block == made.receipts[2].height


def test_a_ledger_that_was_rolled_back_is_found(node, made):
    shutil.rmtree(node / "notary" / "ledger")
    shutil.copytree(made.cluster.path / "earlier", node / "notary" / "ledger")
    assert "rolled back" in finding(node).reason


def test_another_networks_store_fails_against_the_auditors_genesis(node):
    assert ["another network" in each.reason for each in audit(node, make_genesis()).damage] == [True, True]


def test_a_table_that_a_crash_left_behind_is_not_written_to(node):
    strays = [node / "notary" / "ledger" / f"{number:06d}.ldb" for number in range(4, 12)]
    for stray in strays:
        stray.write_bytes(b"half a table")
    assert audit(node).damage == []
    assert {stray.read_bytes() for stray in strays} == {b"half a table"}


@pytest.mark.parametrize("pattern", ["*.ldb", "MANIFEST-*", "CURRENT"])
@pytest.mark.parametrize("harm", [lambda file: flip(file, 10), Path.unlink], ids=["flipped", "deleted"])
def test_damage_to_each_of_leveldbs_files_is_found(node, pattern, harm):
    LevelDb(node / "notary" / "ledger").close()  # This turns its log into a table.
    harm(next((node / "notary" / "ledger").glob(pattern)))
    reason = finding(node).reason
    assert "LevelDB" in reason and "wayseal-audit" not in reason


def test_a_journal_that_lost_its_last_frame_is_found(node):
    journal = Journal(DiskFolder(node / "notary" / "journal"))
    journal.cut([*journal.frames(START)][-1].start)
    assert "journal ends" in finding(node).reason


def test_a_node_that_never_signed_is_not_sound_without_its_ledger(node):
    shutil.rmtree(node / "notary" / "ledger")
    Pledges.create(DiskFolder(node / "notary"))
    assert "ledger is missing" in finding(node).reason


@pytest.mark.parametrize("offset", [10, 400, 2000, 4106])
def test_a_flipped_bit_anywhere_in_the_pledges_is_found(node, offset):
    flip(node / "notary" / "pledges", offset)
    assert "pledges" in finding(node).reason
