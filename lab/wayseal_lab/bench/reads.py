"""Files of several sizes going in and out, and many subscribers to one order."""

import asyncio
import os
import time
from contextlib import AsyncExitStack

from wayseal import Client
from wayseal_lab.bench.meter import MB, Figure, Sample, median_ms, p99_ms
from wayseal_lab.bench.workloads import RECORD_BYTES
from wayseal_lab.bench.writes import writing
from wayseal_lab.cluster import temporary_cluster

_SIZES_MB = (0.25, 0.5, 1, 2, 4)
_REPEATS = 10
_SUBSCRIBERS = 200
_READERS = ("enterprise", "platform")
_RECORDS_PER_S = 10


async def run_sizes(nodes: int) -> list[Figure]:
    figures = []
    async with temporary_cluster(nodes, 1) as cluster, writing(cluster, 1) as (order, (vehicle,)):
        for size_mb in _SIZES_MB:
            uploads, sample = [], Sample()
            for _ in range(_REPEATS):
                data, start = os.urandom(int(size_mb * MB)), time.perf_counter()
                sample.offer(await vehicle.submit(order, data, kind="file"), data)
                uploads.append(time.perf_counter() - start)
            await cluster.agreed()
            fetches = await sample.read_back(cluster)
            figures += [
                Figure(f"submit_{size_mb}_mb_ms", f"Submit {size_mb} MB, median", median_ms(uploads), "ms"),
                Figure(f"fetch_{size_mb}_mb_ms", f"Fetch {size_mb} MB, median", median_ms(fetches), "ms"),
            ]
    return figures


async def run_subscribers(nodes: int, seconds: float) -> list[Figure]:
    """Every subscriber verifies every record, and must get all of them in order."""
    count, sent_at, delays = max(2, round(seconds * _RECORDS_PER_S)), list[float](), list[float]()
    ready = asyncio.Barrier(_SUBSCRIBERS + 1)

    async def listen(client: Client, cursor: str) -> None:
        records = client.subscribe(order, cursor)
        await anext(records)
        await ready.wait()
        for index in range(count):
            await anext(records)
            delays.append(time.perf_counter() - sent_at[index])

    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(temporary_cluster(nodes, 1))
        order, (vehicle,) = await stack.enter_async_context(writing(cluster, 1))
        names = _READERS * (_SUBSCRIBERS // len(_READERS))
        clients = [await stack.enter_async_context(cluster.connect(name)) for name in names]
        cursor, writes = await clients[0].latest_cursor(order), []
        await vehicle.submit(order, b"ready")
        async with asyncio.TaskGroup() as group:
            for client in clients:
                group.create_task(listen(client, cursor))
            await ready.wait()
            for _ in range(count):
                await asyncio.sleep(1 / _RECORDS_PER_S)
                sent_at.append(time.perf_counter())
                await vehicle.submit(order, os.urandom(RECORD_BYTES))
                writes.append(time.perf_counter() - sent_at[-1])
    about = f"From submit to each of {_SUBSCRIBERS} subscribers"
    return [
        Figure("delivery_p50_ms", f"{about}, median", median_ms(delays), "ms"),
        Figure("delivery_p99_ms", f"{about}, p99", p99_ms(delays), "ms"),
        Figure("submit_p50_ms", "The submit itself, median", median_ms(writes), "ms"),
    ]
