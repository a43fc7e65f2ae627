"""How long writes pause when the leader dies."""

import time

from wayseal_lab.bench.meter import Figure
from wayseal_lab.cluster import temporary_cluster
from wayseal_protocol.errors import Refused

_ROUNDS = 3
_WARM_UP_RECORDS = 20


async def run_failover(nodes: int) -> list[Figure]:
    """Seconds from the fault to the next receipt. A frozen leader closes no socket, like a machine that lost power."""
    if nodes < 3:
        raise Refused("bad-count", "a cluster needs three nodes to outlive its leader")
    pauses: dict[str, list[float]] = {"killed": [], "frozen": []}
    async with temporary_cluster(nodes, 1) as cluster:
        order = await cluster.open_order("vehicle-1")
        for how in [*pauses] * _ROUNDS:
            async with cluster.connect("vehicle-1") as vehicle:
                leader = await cluster.leader()
                for _ in range(_WARM_UP_RECORDS):
                    await vehicle.submit(order, b"before")
                process = leader.find()
                assert process is not None
                start = time.perf_counter()
                (process.kill if how == "killed" else process.suspend)()
                await vehicle.submit(order, b"after")
                pauses[how].append(round(time.perf_counter() - start, 3))
            await leader.stop(kill=True)
            await cluster.start(leader.name)
            await cluster.agreed()
    return [
        Figure(f"{how}_s", f"Writes resume after the leader is {how}, at worst of {_ROUNDS}", max(each), "s")
        for how, each in pauses.items()
    ]
