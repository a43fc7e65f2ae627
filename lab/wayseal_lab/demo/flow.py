"""The whole flow on a temporary cluster: order, evidence, live reading, access, a leader's death, and proof."""

import asyncio
import filecmp
import json
import random
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import wayseal
from wayseal import Client, Receipt, Refused, Unproved
from wayseal_lab.cluster import Cluster, temporary_cluster

_SAMPLES = 12
_SAMPLE_FILE_BYTES = 3 << 20

Say = Callable[[str, bool], None]
"""Shows a line, which is a heading or not."""


@dataclass(frozen=True)
class DemoResult:
    order: str
    records_submitted: int
    records_received_live: int
    file_record: str
    killed: str
    resumed_after_s: float
    cosigners: list[str]


def _require(holds: bool, claim: str) -> None:
    if not holds:
        raise Unproved("demo-failed", f"the demo expected that {claim}")


def _sample(second: int) -> bytes:
    position = {"lat": round(48.1 + second * 2e-4, 5), "lon": round(11.5 + second * 1e-4, 5)}
    return json.dumps({"second": second, **position, "speed_mps": 22 + second % 3}).encode()


class _Demo:
    def __init__(self, cluster: Cluster, clients: dict[str, Client], say: Say) -> None:
        self._cluster = cluster
        self._clients = clients
        self._say = say

    def _tell(self, line: str) -> None:
        self._say(line, False)

    async def open_order(self) -> str:
        self._say("1. The enterprise asks for transport, and the platform accepts", True)
        order = await self._clients["enterprise"].orders.request("Vaccines, Munich to Vienna, 2 to 8 °C")
        await self._clients["platform"].orders.accept(order.id, ["vehicle-1"])
        self._tell(f"Order {order.id} is open. Its key is sealed to those two; the nodes cannot open it.")
        return order.id

    async def watch(self, order: str, received: asyncio.Queue[str]) -> None:
        enterprise = self._clients["enterprise"]
        async for record in enterprise.subscribe(order):
            if record.kind == "telemetry":
                self._tell(f"enterprise receives {(await enterprise.fetch(record.id)).decode()}")
            else:
                described = await enterprise.describe(record.id)
                self._tell(f"enterprise receives {described.name}, {described.size:,} bytes")
            received.put_nowait(record.id)

    async def drive(self, order: str, file: Path) -> tuple[list[Receipt], list[str], str, float]:
        self._say("2. The vehicle submits synthetic telemetry and a file, while the enterprise watches", True)
        vehicle, loop, queue = self._clients["vehicle-1"], asyncio.get_running_loop(), asyncio.Queue[str]()
        receipts, received = list[Receipt](), list[str]()

        async def seen(receipt: Receipt) -> None:
            receipts.append(receipt)
            received.append(await queue.get())

        async with asyncio.TaskGroup() as group:
            watching = group.create_task(self.watch(order, queue))
            for second in range(_SAMPLES // 2):
                await seen(await vehicle.submit(order, _sample(second)))
            leader = await self._cluster.leader()
            self._say(f"3. The leader, {leader.name}, is killed", True)
            killed_at = loop.time()
            await leader.stop(kill=True)
            receipt = await vehicle.submit(order, _sample(len(receipts)))
            resumed_s = loop.time() - killed_at
            self._tell(f"The next record has its receipt {resumed_s:.2f} s later.")
            await seen(receipt)
            for second in range(len(receipts), _SAMPLES):
                await seen(await vehicle.submit(order, _sample(second)))
            await seen(await vehicle.submit_file(order, file))
            watching.cancel()
        _require(received == [each.record for each in receipts], "the enterprise receives each record once, in order")
        return receipts, received, leader.name, resumed_s

    async def _is_refused(self, reader: str, record: str) -> None:
        try:
            await self._clients[reader].describe(record)
        except Refused as refusal:
            self._tell(f"{reader} is refused: {refusal}")
        else:
            _require(False, f"{reader} is refused")

    async def grant(self, order: str, record: str, file: Path) -> Path:
        self._say("4. The regulator wants the file", True)
        regulator, copy = self._clients["regulator"], self._cluster.path / "fetched"
        await self._is_refused("regulator", record)
        query = await regulator.access.request(order, "Inquiry into an incident")
        await self._clients["platform"].access.grant(query.id)
        self._tell(f"regulator asks, and platform grants query {query.id}")
        await regulator.fetch_file(record, copy)
        _require(filecmp.cmp(file, copy, shallow=False), "the regulator gets the file byte for byte")
        self._tell("regulator fetches the file, byte for byte")
        await self._is_refused("insurer", record)
        return copy

    async def prove(self, record: str, copy: Path) -> list[str]:
        self._say("5. With every node stopped, the receipt is checked against the genesis file alone", True)
        proof = self._cluster.path / "file.tlog-proof"
        (await self._clients["regulator"].receipt(record)).export(proof)
        await self._cluster.down()
        verified = wayseal.verify(proof, self._cluster.genesis_file, copy)
        self._tell(f"The file is {verified.vehicle}'s record, cosigned by {', '.join(verified.cosigners)}.")
        with copy.open("ab") as altered:
            altered.write(b"!")
        try:
            wayseal.verify(proof, self._cluster.genesis_file, copy)
        except Unproved:
            self._tell("With one byte added, it is not.")
        else:
            _require(False, "an altered file fails")
        return verified.cosigners


async def run_demo(file: Path | None, say: Say) -> DemoResult:
    if file and not file.is_file():
        raise Refused("bad-path", f"{file} is not a file")
    say("Starting four nodes: one each for a platform, an enterprise, a regulator and an insurer", True)
    async with temporary_cluster(vehicles=1) as cluster, AsyncExitStack() as stack:
        if file is None:
            file = cluster.path / "synthetic-clip.bin"
            file.write_bytes(random.randbytes(_SAMPLE_FILE_BYTES))
        names = ("platform", "enterprise", "regulator", "insurer", "vehicle-1")
        demo = _Demo(cluster, {name: await stack.enter_async_context(cluster.connect(name)) for name in names}, say)
        order = await demo.open_order()
        receipts, received, killed, resumed_s = await demo.drive(order, file)
        record = receipts[-1].record
        cosigners = await demo.prove(record, await demo.grant(order, record, file))
    say("Done. The cluster and its files have been removed.", True)
    return DemoResult(order, len(receipts), len(received), record, killed, round(resumed_s, 3), cosigners)
