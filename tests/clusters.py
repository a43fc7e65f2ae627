"""What tests do to a running cluster and to its files."""

import asyncio
import itertools
import os
import time
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from unittest.mock import patch

from wayseal.stream import Stream
from wayseal_node.audit import audit


async def eventually(condition):
    """Poll until `condition`, plain or async, holds. Only the guard against hangs ends a vain wait."""
    while True:
        result = condition()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        await asyncio.sleep(0.02)


@contextmanager
def in_the_past(moment):
    """Set Wayseal's clock back to `moment` in this process for now, and for good in the processes that it starts."""
    time_ns = time.time_ns
    back_ns = time_ns() - int(moment.timestamp()) * 10**9
    path = os.pathsep.join(filter(None, (str(Path(__file__).with_name("past")), os.environ.get("PYTHONPATH"))))
    with (
        patch.dict(os.environ, PYTHONPATH=path, WAYSEAL_TEST_CLOCK_BACK_NS=str(back_ns)),
        patch.object(time, "time_ns", lambda: time_ns() - back_ns),
    ):
        yield


def files_holding(folder, needle):
    return [path for path in folder.rglob("*") if path.is_file() and needle in _contents(path)]


def _contents(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x10]))


async def ciphertext_sample(client, record):
    """Bytes from the end of a record's sealed payload, by which to find it on a disk."""
    _, notarised, _ = await client.parts.reader.locate(record)
    return (await client.parts.transfers.read_whole("notary", notarised.id, notarised.payload))[-48:-16]


async def assert_sound(cluster):
    """Let the running nodes agree, stop them, and audit each."""
    statuses = await cluster.agreed()
    await cluster.down()
    for status in statuses:
        assert (await asyncio.to_thread(audit, status.dir)).damage == []


class Load:
    """Steady writes. Any call that fails, fails the test."""

    def __init__(self):
        self.acknowledged = {}

    async def more(self, count=20):
        target = len(self.acknowledged) + count
        await eventually(lambda: len(self.acknowledged) >= target)

    async def assert_all_there_once(self, cluster, order):
        async with cluster.connect("enterprise") as enterprise:
            found = [
                (each.id, await enterprise.fetch(each.id)) async for each in enterprise.subscribe(order, follow=False)
            ]
        assert max(Counter(data for _, data in found).values()) == 1
        assert dict(found) == self.acknowledged


@asynccontextmanager
async def steady_writes(cluster, order, writers=4):
    load, numbers, running = Load(), itertools.count(), True

    async def write(vehicle):
        while running:
            data = b"record %d" % next(numbers)
            load.acknowledged[(await vehicle.submit(order, data)).record] = data
            await asyncio.sleep(0.01)

    async with cluster.connect("vehicle-1", timeout_s=300) as vehicle, asyncio.TaskGroup() as group:
        for _ in range(writers):
            group.create_task(write(vehicle))
        await load.more()
        yield load
        await load.more()
        running = False


async def stream_of(vehicle, order):
    return Stream(vehicle.ledger.network, vehicle.profile.signer, order, (await vehicle.orders.get(order)).public_key)


async def signed_batch(vehicle, order, data=b"data"):
    """A transaction that has not been sent."""
    stream = await stream_of(vehicle, order)
    return stream.sign(stream.seal([(data, 0, "")]), "telemetry", vehicle.ledger.anchor)[1]


async def send(client, node, method, path, body=b""):
    """One plain HTTP request to one node."""

    async def once():
        yield body

    async with client.ledger.nodes.request(node, method, path, once() if body else None) as response:
        return await response.read()


async def erase(cluster, order, batch=None):
    async with cluster.connect("platform-admin") as admin:
        erasure = await admin.retention.propose_erasure(order, "retention is over", batch=batch)
    for name in ("enterprise", "insurer"):
        async with cluster.connect(f"{name}-admin") as admin:
            erasure = await admin.retention.approve_erasure(erasure.id)
    assert erasure.status == "erased"
