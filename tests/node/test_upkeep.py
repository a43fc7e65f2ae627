"""A node's background work: the scrub that its operator asks for, and the keeper's list."""

import asyncio
from types import SimpleNamespace

from tests.clusters import assert_sound, eventually, flip
from wayseal_node.control import ask_node
from wayseal_node.server.keeper import Keeper
from wayseal_node.server.running import WANTED
from wayseal_node.server.signals import Signals
from wayseal_node.store.database import LevelDb
from wayseal_protocol.errors import Unavailable


async def test_a_scrub_that_meets_damage_in_leveldb_names_it_and_goes_on_to_the_payloads(new_cluster):
    cluster = await new_cluster(nodes=2, vehicles=1)
    order, node = await cluster.open_order("vehicle-1"), cluster.nodes[0]
    async with cluster.connect("vehicle-1") as vehicle:
        await vehicle.submit(order, bytes(3 << 20))
        early = await vehicle.submit(order, b"early")
        for _ in range(30):
            await vehicle.submit(order, b"later")
    await cluster.agreed()
    await node.stop()
    LevelDb(node.folder / "notary" / "ledger").close()  # This turns its log into a table.
    (table,), (payload,) = (node.folder.glob(pattern) for pattern in ("notary/ledger/*.ldb", "notary/payloads/*"))
    signature, contents, sound = early.batch.proved.leaf.signature, table.read_bytes(), payload.read_bytes()
    flip(table, max(contents.find(signature[at : at + 8]) for at in range(0, 64, 8)))
    flip(payload, 100)
    await cluster.start(node.name)
    await ask_node(node.folder, "POST", "/v1/operator/scrub")
    log = (node.folder / "node.log").read_text()
    assert "checksum mismatch" in log and f"payload {payload.name} is damaged" in log
    await eventually(lambda: payload.exists() and payload.read_bytes() == sound)
    await assert_sound(cluster)


async def test_the_keeper_looks_only_from_the_oldest_payload_that_may_still_be_wanted():
    rows, starts, held_back = {5, 900}, [], {5}

    async def read(job):
        starts.append(start := job.keywords["start"])
        return [(position, b"u") for position in sorted(rows) if position >= start]

    class Listed(Keeper):
        async def _settle(self, running, position):
            if position in held_back:
                raise Unavailable("not-held", "no peer has it")
            rows.discard(position)

    def want(position):
        rows.add(position)
        running.wanted_from = position
        running.signals.fire(WANTED)

    quiet = SimpleNamespace(debug=lambda *_, **__: None)
    running = SimpleNamespace(read=read, signals=Signals(), wanted_from=0, log=quiet)
    keeping = asyncio.create_task(Listed(None, None, None).run(running))
    await eventually(lambda: rows == {5})
    held_back.clear()
    for position in (1000, 1001, 1002):
        starts.clear()
        want(position)
        await eventually(lambda: not rows)
    assert min(starts) >= 1000
    want(7)
    await eventually(lambda: not rows)
    keeping.cancel()
