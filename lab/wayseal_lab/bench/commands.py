"""Measures that need the `wayseal` command, each run as a process of its own."""

import asyncio
import os
import sys
import time
from pathlib import Path
from statistics import median

from wayseal import Client
from wayseal_lab.bench.meter import Figure, cpu_s, largest_mb, median_ms, p99_ms, processes_of
from wayseal_lab.bench.workloads import RECORD_BYTES
from wayseal_lab.bench.writes import writing
from wayseal_lab.cluster import Cluster, temporary_cluster
from wayseal_lab.scratch import scratch_folder
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.limits import MIB

_HELP_RUNS = 5
_SETTLE_S = 3.0
"""A node checks its files once, soon after it starts."""
_PAUSE_S = 0.005


async def timed(*arguments: object) -> float:
    """Seconds that the command takes, start-up included."""
    start, quiet = time.perf_counter(), asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "wayseal_cli", *map(str, arguments), stdout=quiet, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, complaint = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
    if process.returncode:
        raise Unavailable("command-failed", f"`wayseal {arguments[0]}` failed: {complaint.decode(errors='replace')}")
    return time.perf_counter() - start


async def run_startup(seconds: float) -> list[Figure]:
    help_s = median([await timed("--help") for _ in range(_HELP_RUNS)])
    with scratch_folder() as folder:
        up_s, cluster = await timed("cluster", "up", "--dir", folder), Cluster(folder)
        try:
            await asyncio.sleep(_SETTLE_S)
            before = {each: cpu_s([each]) for each in processes_of(cluster)}
            await asyncio.sleep(idle_s := 5 * seconds)
            share = max(cpu_s([each]) - used_s for each, used_s in before.items()) / idle_s
            memory_mb = largest_mb(before)
        finally:
            await cluster.down()
    return [
        Figure("help_s", "`wayseal --help`", round(help_s, 2), "s"),
        Figure("cluster_up_s", "`wayseal cluster up`", round(up_s, 2), "s"),
        Figure("idle_percent", "The busiest idle node", round(100 * share, 2), "% of a core"),
        Figure("idle_mb", "The largest idle node", memory_mb, "MB"),
    ]


async def _small_records(vehicle: Client, order: str, until: "asyncio.Task[object]") -> list[float]:
    latencies: list[float] = []
    await vehicle.submit(order, b"This fetches the order's key.")
    while not (latencies and until.done()):
        start = time.perf_counter()
        await vehicle.submit(order, os.urandom(RECORD_BYTES))
        latencies.append(time.perf_counter() - start)
        await asyncio.sleep(_PAUSE_S)
    return latencies


async def run_upload(nodes: int, seconds: float, size_mib: int) -> list[Figure]:
    """One vehicle's small records, alone and then while another uploads a large file and every node copies it."""
    async with temporary_cluster(nodes, 2) as cluster, writing(cluster, 2) as (order, (vehicle, _)):
        file = Path(cluster.path, "upload")
        with file.open("wb") as sink:
            for _ in range(size_mib):
                sink.write(os.urandom(MIB))
            sink.flush()
            os.fsync(sink)
        async with asyncio.TaskGroup() as group:
            usual = await _small_records(vehicle, order, group.create_task(asyncio.sleep(2 * seconds)))
            upload = group.create_task(timed("submit", file, "--order", order, "--as", cluster.profile("vehicle-2")))
            during = await _small_records(vehicle, order, upload)
        memory_mb = largest_mb(processes_of(cluster))
    return [
        Figure("upload_s", f"`wayseal submit` of {size_mib:,} MiB", round(upload.result(), 1), "s"),
        Figure("usual_p50_ms", "A small record alone, median", median_ms(usual), "ms"),
        Figure("usual_p99_ms", "A small record alone, p99", p99_ms(usual), "ms"),
        Figure("during_p50_ms", "A small record during the upload, median", median_ms(during), "ms"),
        Figure("during_p99_ms", "A small record during the upload, p99", p99_ms(during), "ms"),
        Figure("node_mb", "The largest node afterwards", memory_mb, "MB"),
    ]
