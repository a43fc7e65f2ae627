"""The speed of members' contracts: in the VM alone, against CPython, and through a cluster."""

import asyncio
import inspect
import time
from contextlib import AsyncExitStack
from statistics import median

from wayseal import Client, Refused, Unproved
from wayseal_contracts.testing import Sandbox
from wayseal_lab.bench.costly import COSTLY, SINK
from wayseal_lab.bench.meter import Figure
from wayseal_lab.cluster import Cluster, temporary_cluster
from wayseal_lab.founding import ORGANISATIONS
from wayseal_protocol.deployment import Deployment

COUNTER = """
from wayseal_contracts import Var, emit, export, view

count = Var[int](0)

@export
def add(amount: int) -> int:
    total = count.get() + amount
    count.set(total)
    emit("added", total)
    return total

@view
def total() -> int:
    return count.get()
"""

_STEPS = 50_000
_CALLERS = ORGANISATIONS
_IN_FLIGHT = 64
"""For each caller."""


def compute(steps: int) -> int:
    total = 0
    for step in range(steps):
        if step % 3 == 0:
            total += step * step
        else:
            total = (total * 31 + step) % 1_000_003
    return total


def _check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Unproved("wrong-result", f"{what} gave {found}, not {expected}")


def vm_calls_per_s(seconds: float) -> float:
    counter, calls, start = Sandbox().deploy(COUNTER), 0, time.thread_time()
    while (elapsed := time.thread_time() - start) < seconds:
        for _ in range(200):
            counter.call("add", 1)
        calls += 200
    _check("the counter", counter.view("total"), calls)
    return round(calls / elapsed, 1)


def compute_times_cpython(seconds: float) -> float:
    """The same source both ways, in turns. The median of the ratios."""
    contract = Sandbox().deploy("from wayseal_contracts import export\n@export\n" + inspect.getsource(compute))
    ratios, deadline = list[float](), time.thread_time() + seconds
    while not ratios or time.thread_time() < deadline:
        start = time.thread_time()
        expected = compute(_STEPS)
        middle = time.thread_time()
        _check("the loop", contract.call("compute", _STEPS).result, expected)
        ratios.append((time.thread_time() - middle) / (middle - start))
    return round(median(ratios), 2)


def costliest() -> tuple[float, str]:
    times_ms = []
    for name, source in COSTLY.items():
        sandbox = Sandbox()
        sandbox.deploy(SINK, "sink")
        contract, start = sandbox.deploy(source), time.thread_time()
        try:
            contract.call("spend")
        except Refused as refusal:
            _check(name, refusal.code, "out-of-gas")
        times_ms.append((round((time.thread_time() - start) * 1e3, 1), name))
    return max(times_ms)


async def deploy_by_majority(cluster: Cluster, name: str, source: str | bytes) -> Deployment:
    for organisation in ORGANISATIONS:
        async with cluster.connect(f"{organisation}-admin") as admin:
            if (deployment := await admin.contracts.deploy(name, source)).status == "deployed":
                break
    return deployment


async def cluster_calls(cluster: Cluster, seconds: float) -> tuple[float, int]:
    """Calls a second, and how many were timed."""
    await deploy_by_majority(cluster, "bench-counter", COUNTER)
    totals: list[int] = []

    async def add(caller: Client, deadline: float) -> None:
        while time.perf_counter() < deadline:
            totals.append((await caller.contracts.call("bench-counter", "add", 1)).result)

    async def run_for(callers: list[Client], seconds: float) -> float:
        start = time.perf_counter()
        await asyncio.gather(*(add(caller, start + seconds) for caller in callers for _ in range(_IN_FLIGHT)))
        return time.perf_counter() - start

    async with AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(cluster.connect(name)) for name in _CALLERS]
        before = await callers[0].contracts.view("bench-counter", "total")
        await run_for(callers, seconds / 10)
        warm_up = len(totals)
        elapsed = await run_for(callers, seconds)
        _check("the counter", await callers[0].contracts.view("bench-counter", "total"), before + len(totals))
    _check("the count of distinct results", len(set(totals)), len(totals))
    return round((len(totals) - warm_up) / elapsed, 1), len(totals) - warm_up


async def run_contracts(nodes: int, seconds: float) -> list[Figure]:
    in_vm, ratio, (slowest_ms, slowest) = vm_calls_per_s(seconds), compute_times_cpython(seconds), costliest()
    async with temporary_cluster(nodes, 0) as cluster:
        through_cluster, _ = await cluster_calls(cluster, seconds)
    return [
        Figure("vm_calls_per_s", "A counter that emits an event, in the VM", in_vm, "calls/s"),
        Figure("cluster_calls_per_s", f"The same through {nodes} nodes", through_cluster, "calls/s"),
        Figure("compute_times_cpython", "A compute loop", ratio, "times CPython's time"),
        Figure("costliest_ms", f"The costliest known program ({slowest}), until out of gas", slowest_ms, "ms"),
    ]
