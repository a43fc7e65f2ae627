"""The same workloads on a fresh three-node etcd on loopback.

etcd syncs its log, but here it has no TLS, signs and encrypts nothing, and is driven by `h2load`, which is written in
C++. Each of those is in its favour.
"""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import psutil

from wayseal_lab.bench.meter import Measured, Meter
from wayseal_lab.bench.workloads import Workload
from wayseal_lab.founding import free_addresses
from wayseal_protocol.errors import Unavailable

NODES = 3
_PATIENCE_S = 60
_KEY_BYTES = 16


def version() -> str | None:
    """None unless both programs are installed."""
    if not (shutil.which("etcd") and shutil.which("h2load")):
        return None
    output = subprocess.run(["etcd", "--version"], capture_output=True, text=True, env=_environment()).stdout
    found = re.search(r"\d+\.\d+\.\d+", output)
    return found and found[0]


def _environment() -> dict[str, str]:
    """etcd reads its settings from variables too, and those of the user's own etcd must not reach this one."""
    return {"PATH": os.environ.get("PATH", os.defpath)}


def _wrapped(field: int, content: bytes) -> bytes:
    """A Protocol Buffers field that holds bytes or a message."""
    septets = [len(content) >> shift & 0x7F for shift in range(0, len(content).bit_length(), 7)]
    return bytes([field * 8 + 2, *(each + 0x80 for each in septets[:-1]), septets[-1]]) + content


def _call(workload: Workload) -> tuple[str, bytes]:
    """A gRPC method and its framed message: one put, or a transaction of many."""
    puts = [
        _wrapped(1, os.urandom(_KEY_BYTES)) + _wrapped(2, os.urandom(workload.size)) for _ in range(workload.records)
    ]
    message = puts[0] if len(puts) == 1 else b"".join(_wrapped(2, _wrapped(2, put)) for put in puts)
    return "Put" if len(puts) == 1 else "Txn", len(message).to_bytes(5) + message


async def _status(url: str) -> Any:
    async with aiohttp.request("POST", f"{url}/v3/maintenance/status", json={}) as response:
        return await response.json()


async def _leader(urls: list[str]) -> str:
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while True:
                for url in urls:
                    with suppress(aiohttp.ClientError, KeyError):
                        if (status := await _status(url))["leader"] == status["header"]["member_id"]:
                            return url
                await asyncio.sleep(0.05)
    raise Unavailable("etcd-failed", f"etcd elected no leader in {_PATIENCE_S} s")


@asynccontextmanager
async def _running(folder: Path) -> AsyncIterator[tuple[str, list[psutil.Process]]]:
    urls = [f"http://{address}" for address in free_addresses(2 * NODES)]
    peers = {f"etcd-{number}": url for number, url in enumerate(urls[NODES:])}
    with ExitStack() as stack:
        processes = []
        for (name, peer), client in zip(peers.items(), urls, strict=False):
            settings = {
                "name": name,
                "data-dir": folder / name,
                "initial-cluster": ",".join(map("=".join, peers.items())),
                **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peer),
                **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), client),
            }
            command = ["etcd", *(f"--{key}={value}" for key, value in settings.items())]
            child = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=_environment()))
            stack.callback(child.kill)
            processes.append(psutil.Process(child.pid))
        yield await _leader(urls[:NODES]), processes


async def _output(command: list[str]) -> str:
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, env=_environment())
    return str(done.stdout)


async def measure(workload: Workload, seconds: float) -> Measured:
    calls = max(workload.vehicles * workload.in_flight, round(seconds * workload.calls_per_s))
    method, message = _call(workload)
    with TemporaryDirectory(prefix="wayseal-etcd-") as name:
        body, log = Path(name, "body"), Path(name, "log")
        body.write_bytes(message)
        async with _running(Path(name)) as (leader, processes):
            command = [
                *("h2load", f"--requests={calls}", f"--data={body}"),
                *(f"--clients={workload.vehicles}", f"--max-concurrent-streams={workload.in_flight}"),
                *("--header=content-type: application/grpc", "--header=te: trailers"),
                *(f"--connection-inactivity-timeout={_PATIENCE_S}", f"{leader}/etcdserverpb.KV/{method}"),
            ]
            meter = Meter(processes)
            report = await _output(command)
            spent = meter.stop()
            # Logging each call costs etcd a tenth of its rate, so the latencies come from a second pass.
            await _output([*command, f"--log-file={log}"])
            written, rate = int((await _status(leader))["header"]["revision"]) - 1, re.search(r"([\d.]+) req/s", report)
            if written != 2 * calls or rate is None:
                raise Unavailable("etcd-failed", f"etcd recorded {written:,} of {2 * calls:,} calls")
        latencies_s = [int(line.split()[2]) / 1e6 for line in log.read_text().splitlines()]
        return spent._replace(elapsed_s=calls / float(rate[1])).over(latencies_s, workload.records)
