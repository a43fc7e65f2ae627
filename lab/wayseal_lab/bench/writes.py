"""One write workload on a running cluster, with a read-back of what was written."""

import asyncio
import gc
import os
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from itertools import cycle

from wayseal import Client, Receipt
from wayseal.receipt import ProvedBatch
from wayseal.stream import Stream
from wayseal_lab.bench.meter import Measured, Meter, Sample, Spent, processes_of
from wayseal_lab.bench.workloads import Workload
from wayseal_lab.cluster import Cluster
from wayseal_node.server.door import allow_most_files
from wayseal_protocol.batch import Opening
from wayseal_protocol.transaction import Transaction

Presigned = tuple[bytes, Transaction, list[Opening]]
"""A batch's id, its transaction and its records' openings."""

_CONNECTING_AT_ONCE = 16


class Presigner:
    """A vehicle's batches, cut by the caller and not by the SDK, as a recorder's are."""

    def __init__(self, client: Client, order: str, order_key: bytes) -> None:
        self._ledger = client.ledger
        self._stream = Stream(client.ledger.network, client.profile.signer, order, order_key)

    def sign(self, records: list[bytes]) -> Presigned:
        now_ms = time.time_ns() // 1_000_000
        sealed = self._stream.seal([(data, now_ms, "") for data in records])
        return (*self._stream.sign(sealed, "telemetry", self._ledger.anchor), sealed.openings)

    async def send(self, signed: Presigned) -> Receipt:
        """The receipt of the batch's last record."""
        id, transaction, openings = signed
        proved = await self._ledger.submit("notary", transaction)
        return Receipt(ProvedBatch(id, proved, openings, self._ledger.trust), len(openings) - 1)


async def presigners(order: str, clients: list[Client]) -> list[Presigner]:
    key = (await clients[0].orders.get(order)).public_key
    return [Presigner(client, order, key) for client in clients]


@asynccontextmanager
async def writing(cluster: Cluster, vehicles: int) -> AsyncIterator[tuple[str, list[Client]]]:
    """A new order, and its vehicles. Each has its own connection to the leader, as it does after a few writes."""
    allow_most_files()
    names = [f"vehicle-{number + 1}" for number in range(vehicles)]
    order, leader = await cluster.open_order(*names), await cluster.leader()
    slots = asyncio.Semaphore(_CONNECTING_AT_ONCE)

    async def connect(client: Client) -> None:
        client.ledger.failover.prefer("notary", leader.name)
        async with slots:
            await client.ledger.refresh_anchor()

    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(cluster.connect(name)) for name in names]
        await asyncio.gather(*map(connect, clients))
        yield order, clients


class Load:
    def __init__(self, cluster: Cluster, workload: Workload, order: str, clients: list[Client]) -> None:
        self._cluster = cluster
        self._workload = workload
        self._order = order
        self._clients = clients
        self._pool = [os.urandom(workload.size) for _ in range(max(workload.records, 8))]

    async def measure(self, seconds: float) -> Measured:
        latencies, sample = list[float](), Sample()
        run = self._run_presigned if self._workload.senders else self._run_live
        measured = (await run(seconds, latencies, sample)).over(latencies, self._workload.records)
        return replace(measured, read_back=len(await sample.read_back(self._cluster)))

    async def _run_live(self, seconds: float, latencies: list[float], sample: Sample) -> Spent:
        order, many, clock = self._order, self._pool[: self._workload.records], time.perf_counter

        async def write(vehicle: Client, deadline: float) -> None:
            data, start = random.choice(self._pool) if len(many) == 1 else many[-1], clock()
            while True:
                receipt = (
                    await vehicle.submit(order, data)
                    if len(many) == 1
                    else (await vehicle.submit_many(order, many))[-1]
                )
                end = clock()
                latencies.append(end - start)
                sample.offer(receipt, data)
                if (start := end) >= deadline:
                    return

        meter, lanes = Meter(processes_of(self._cluster)), self._clients * self._workload.in_flight
        await asyncio.gather(*(write(vehicle, meter.start + seconds) for vehicle in lanes))
        return meter.stop()

    async def _run_presigned(self, seconds: float, latencies: list[float], sample: Sample) -> Spent:
        count = max(1, round(seconds * self._workload.calls_per_s / len(self._clients)))

        async def write(vehicle: Presigner, queue: list[tuple[Presigned, bytes]]) -> None:
            for signed, data in queue:
                start = time.perf_counter()
                receipt = await vehicle.send(signed)
                latencies.append(time.perf_counter() - start)
                sample.offer(receipt, data)

        vehicles, queues = await presigners(self._order, self._clients), []
        for vehicle, sender in zip(vehicles, cycle(vehicles[: self._workload.senders])):
            queues.append((sender, [(vehicle.sign([data]), data) for data in random.choices(self._pool, k=count)]))
            await asyncio.sleep(0)
        # No real vehicle's garbage collector has to look through a thousand clients and their queues.
        gc.freeze()
        try:
            meter = Meter(processes_of(self._cluster))
            await asyncio.gather(*(write(*each) for each in queues))
            return meter.stop()
        finally:
            gc.unfreeze()


@asynccontextmanager
async def loading(cluster: Cluster, workload: Workload) -> AsyncIterator[Load]:
    async with writing(cluster, workload.vehicles) as (order, clients):
        yield Load(cluster, workload, order, clients)
