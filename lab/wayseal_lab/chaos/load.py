"""A mixed, synthetic load. Calls begin at random moments, whether or not earlier ones have ended."""

import asyncio
import itertools
import random
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from hashlib import sha256
from typing import Any

from wayseal import Client
from wayseal.writer import MAX_INLINE_RECORD_BYTES
from wayseal_lab.bench.contracts import deploy_by_majority
from wayseal_lab.chaos.history import Delivered, History, Kept, Kind, Mishap, Operation
from wayseal_lab.cluster import Cluster
from wayseal_protocol.api import View
from wayseal_protocol.deployment import pack, unpack
from wayseal_protocol.errors import Unavailable, WaysealError

VEHICLES = ("vehicle-1", "vehicle-2")
TIMEOUT_S = 8.0
"""Short enough that some calls end with their outcome unknown."""

_CONTRACT = "chaos-counter"
_COUNTER = """
from wayseal_contracts import Var, emit, export, view

count = Var[int](0)

@export
def add(key: str) -> int:
    count.set(count.get() + 1)
    emit("added", [key, count.get()])
    return count.get()

@view
def total() -> int:
    return count.get()
"""
_IN_FLIGHT = 48
"""Of each kind. Beyond it, calls are not begun."""
_CATCH_UP_S = 60.0
_RESUME_EVERY = 97


def fingerprint(data: bytes) -> str:
    return sha256(data).hexdigest()[:24]


async def kept_records(reader: Client, order: str) -> list[Kept]:
    """Every record of the order, by the fingerprint of its bytes. One that cannot be fetched is left out, as lost."""
    slots = asyncio.Semaphore(8)

    async def keep(id: str, kind: Kind) -> list[Kept]:
        async with slots:
            with suppress(WaysealError):
                return [Kept(kind, fingerprint(await reader.fetch(id)), id)]
        return []

    records = [record async for record in reader.subscribe(order, follow=False)]
    found = await asyncio.gather(*(keep(r.id, "clip" if r.kind == "clip" else "telemetry") for r in records))
    return [kept for each in found for kept in each]


class Stopwatch:
    """Records operations in a history, in seconds since it was made."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.began_s = time.time()
        self._zero = time.perf_counter()

    def now(self) -> float:
        return round(time.perf_counter() - self._zero, 6)

    async def record(self, kind: Kind, key: str, call: Awaitable[object]) -> str | None:
        """Returns the result, if there is one."""
        start_s = self.now()
        try:
            result = str(await call)
        except WaysealError as error:
            text = f"{error.code}: {error}"
            if isinstance(error, Unavailable):
                self.history.append(Operation(kind, key, start_s, self.now(), "unknown", error=text))
            else:
                self.history.append(Operation(kind, key, start_s, self.now(), "refused", error=text))
            return None
        self.history.append(Operation(kind, key, start_s, self.now(), "ok", result))
        return result

    async def submit(self, vehicle: Client, order: str, kind: Kind, data: bytes) -> str | None:
        async def submit() -> str:
            return (await vehicle.submit(order, data, kind)).record

        return await self.record(kind, fingerprint(data), submit())


class Load:
    def __init__(self, cluster: Cluster, clients: dict[str, Client], order: str, history: History, seed: int) -> None:
        self.watch = Stopwatch(history)
        self._cluster = cluster
        self._clients = clients
        self._order = order
        self._seed = seed
        self._numbers = itertools.count(1)
        self._recent = deque[str](maxlen=8)
        self._delivered = (
            Delivered("a steady subscriber", "records", []),
            Delivered("a subscriber that resumes from its cursor", "records", []),
            Delivered("a follower of the contract's events", "events", []),
        )

    @classmethod
    @asynccontextmanager
    async def prepare(cls, cluster: Cluster, history: History, seed: int) -> AsyncIterator["Load"]:
        """The subscribers listen until the block ends."""
        order = await cluster.open_order(*VEHICLES)
        await deploy_by_majority(cluster, _CONTRACT, _COUNTER)
        async with AsyncExitStack() as stack:
            names = (*VEHICLES, "platform", "enterprise", "insurer")
            clients = {name: await stack.enter_async_context(cluster.connect(name, TIMEOUT_S)) for name in names}
            load = cls(cluster, clients, order, history, seed)
            listeners = (load._listen_steadily, load._listen_fitfully, load._listen_to_events)
            tasks = [
                asyncio.create_task(load._subscribe(listen, delivered))
                for listen, delivered in zip(listeners, load._delivered, strict=True)
            ]
            try:
                yield load
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                history.extend(load._delivered)

    async def run(self, seconds: float, pace: float) -> None:
        """Returns once the last call has ended."""
        per_second = {self._telemetry: 5, self._clip: 0.2, self._call: 3, self._grant: 0.3, self._read: 6}
        async with asyncio.TaskGroup() as group:
            for act, rate in (per_second | {self._fetch: 2}).items():
                group.create_task(self._repeat(act, rate * pace, seconds))

    async def _repeat(
        self, act: Callable[[random.Random], Coroutine[Any, Any, None]], rate: float, seconds: float
    ) -> None:
        draw, at_s, running = random.Random(f"{self._seed} {act.__name__}"), 0.0, set[asyncio.Task[None]]()
        async with asyncio.TaskGroup() as group:
            while at_s < seconds:
                await asyncio.sleep(at_s - self.watch.now())
                own = random.Random(draw.random())
                if len(running) < _IN_FLIGHT:
                    running.add(task := group.create_task(act(own)))
                    task.add_done_callback(running.discard)
                at_s += draw.expovariate(rate)

    async def _submit(self, draw: random.Random, vehicle: str, kind: Kind, size: int) -> None:
        data = b"synthetic %d " % next(self._numbers) + draw.randbytes(size)
        if record := await self.watch.submit(self._clients[vehicle], self._order, kind, data):
            self._recent.append(record)

    async def _telemetry(self, draw: random.Random) -> None:
        vehicle = draw.choice(VEHICLES)
        await asyncio.gather(*(self._submit(draw, vehicle, "telemetry", 200) for _ in range(draw.randint(1, 5))))

    async def _clip(self, draw: random.Random) -> None:
        """Half travel beside their transaction, and half are uploaded."""
        size = draw.choice((100_000, MAX_INLINE_RECORD_BYTES + 700_000))
        await self._submit(draw, draw.choice(VEHICLES), "clip", size)

    async def _call(self, draw: random.Random) -> None:
        key, client = f"call-{next(self._numbers)}", self._clients[draw.choice(("platform", "enterprise"))]

        async def add() -> object:
            return (await client.contracts.call(_CONTRACT, "add", key)).result

        await self.watch.record("call", key, add())

    async def _read(self, draw: random.Random) -> None:
        """Each begins at a node of its own, since a stale answer would come from one that clients have left."""
        ledger = self._clients["insurer"].ledger
        node = draw.choice(ledger.failover.hosts("notary"))
        await self.watch.record(
            "read", node, ledger.ask(View("notary", _CONTRACT, "total", pack(())), bytes, unpack, node=node)
        )

    async def _fetch(self, draw: random.Random, reader: str = "enterprise") -> None:
        async def fetch(record: str) -> str:
            return fingerprint(await self._clients[reader].fetch(record))

        if self._recent:
            record = draw.choice(self._recent)
            await self.watch.record("fetch", record, fetch(record))

    async def _grant(self, draw: random.Random) -> None:
        key = f"reason-{next(self._numbers)}"

        async def request() -> str:
            return (await self._clients["insurer"].access.request(self._order, key)).id

        async def grant(query: str) -> str:
            return (await self._clients["enterprise"].access.grant(query)).id

        query = await self.watch.record("request", key, request())
        if query and await self.watch.record("grant", key, grant(query)):
            await self._fetch(draw, "insurer")

    async def _subscribe(self, listen: Callable[[list[str]], Awaitable[None]], delivered: Delivered) -> None:
        try:
            await listen(delivered.results)
        except Exception as error:
            self.watch.history.append(Mishap("gap", f"{delivered.subscriber} was ended by {error!r}"))

    async def _listen_steadily(self, results: list[str]) -> None:
        async for record in self._clients["enterprise"].subscribe(self._order):
            results.append(record.id)

    async def _listen_fitfully(self, results: list[str]) -> None:
        cursor = None
        while True:
            async with self._cluster.connect("platform", TIMEOUT_S) as client:
                records: Any = client.subscribe(self._order, cursor)
                async with aclosing(records):
                    async for record in records:
                        results.append(record.id)
                        cursor = record.cursor
                        if len(results) % _RESUME_EVERY == 0:
                            break

    async def _listen_to_events(self, results: list[str]) -> None:
        async with self._cluster.connect("regulator") as client:
            async for event in client.contracts.events(_CONTRACT):
                results.append(str(event.data[1]))

    async def read_back(self) -> None:
        """Write once more, then read all with a new client. The subscribers then have a while to catch up."""
        history = self.watch.history
        async with self._cluster.connect(VEHICLES[0]) as vehicle:
            if not await self.watch.submit(vehicle, self._order, "telemetry", b"synthetic, after healing"):
                history.append(Mishap("recovery", "the healed cluster did not take a write"))
        async with self._cluster.connect("enterprise") as reader:
            history.extend(records := await kept_records(reader, self._order))
            events = [event async for event in reader.contracts.events(_CONTRACT, follow=False)]
            history.extend(Kept("call", event.data[0], str(event.data[1])) for event in events)
            for access in await reader.access.of_order(self._order):
                history.append(Kept("request", access.reason, access.id))
                history.extend(Kept("grant", access.reason, access.id) for _ in access.parcels)
        counts, deadline = {"records": len(records), "events": len(events)}, time.monotonic() + _CATCH_UP_S
        while time.monotonic() < deadline and any(len(each.results) < counts[each.of] for each in self._delivered):
            await asyncio.sleep(0.05)
