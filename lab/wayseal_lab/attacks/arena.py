"""The cluster that attacks are played on: four nodes, of which the last can be made to lie."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from typing import Any, TypeVar

import msgspec

from wayseal import Client, Findings, verify_bundle
from wayseal.files import write_public
from wayseal.stream import Stream
from wayseal_lab.attacks import puppet
from wayseal_lab.attacks.lies import LIE
from wayseal_lab.attacks.patches import Patch, applied
from wayseal_lab.attacks.verdict import NotLaunched, require
from wayseal_lab.cluster import Cluster, NodeStatus
from wayseal_lab.founding import found
from wayseal_lab.scratch import scratch_folder
from wayseal_node.control import ask_node
from wayseal_node.home import Home
from wayseal_node.keys import NodeKeys
from wayseal_protocol.api import ChainStatus
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.keys import Signer
from wayseal_protocol.transaction import Transaction, transaction_id
from wayseal_protocol.wire import CHAINS, Chain

T = TypeVar("T")

HONEST = ("node-1", "node-2", "node-3")
LIAR = "node-4"
"""It is the insurer's."""
VEHICLES = 4
_WAIT_S = 60.0


async def until(look: Callable[[], Awaitable[T | None]], what: str) -> T:
    deadline = time.monotonic() + _WAIT_S
    while not (seen := await look()):
        if time.monotonic() > deadline:
            raise NotLaunched(f"waited {_WAIT_S:g} s for {what}")
        await asyncio.sleep(0.025)
    return seen


class Arena:
    def __init__(self, cluster: Cluster, puppets: tuple[str, ...]) -> None:
        self.cluster = cluster
        self._puppets = puppets
        self._numbers = count(1)
        self._everywhere: dict[str, list[str]] = {}
        self._log_starts: dict[str, int] = {}
        self.stack = AsyncExitStack()
        """What it holds ends with the present attack."""
        self._members: dict[str, Client] = {}

    @asynccontextmanager
    async def round(self, without: Patch | None) -> AsyncIterator[None]:
        """The time of one attack. A defence is off in every node, and in this process's clients."""
        self._log_starts = {node.name: node.log_file.stat().st_size for node in self.cluster.nodes}
        self._everywhere, self._members = {without.__name__: []} if without else {}, {}
        for name in self._puppets:
            await self._instruct(name, {})
        with applied(without() if without else ()):
            async with self.stack:
                yield

    async def agreed(self) -> None:
        """Wait until all nodes have the same roots. Some attacks leave payloads that they will never have."""

        def agree(statuses: list[NodeStatus]) -> bool:
            views = [(chain, each) for status in statuses for chain, each in status.chains.items() if each.leader]
            return len(views) == len(CHAINS) * len(statuses) and len({(c, e.root) for c, e in views}) == len(CHAINS)

        await self.cluster.until(agree, "the nodes to agree")

    async def settle(self) -> None:
        """Let the liar be honest again, and every node execute the attack's blocks under the attack's rules."""
        await self.lie(None)
        await self.agreed()

    async def _instruct(self, name: str, patches: dict[str, list[str]]) -> None:
        conduct = puppet.Conduct(next(self._numbers), self._everywhere | patches)
        write_public(self.cluster.node(name).folder / puppet.CONDUCT_FILE, msgspec.json.encode(conduct))

        async def obeyed() -> bool:
            return any(each["number"] == conduct.number for each in self.events(name, "conduct_changed"))

        await until(obeyed, f"{name} to change its conduct")

    async def lie(self, lie: Patch | None, *arguments: object) -> None:
        """From now on the liar tells this lie and no other."""
        await self._instruct(LIAR, {lie.__name__: [str(each) for each in arguments]} if lie else {})

    def require_lie(self) -> None:
        require(self.events(LIAR, LIE), f"{LIAR} had no occasion to lie")

    def events(self, node: str, event: str) -> list[dict[str, Any]]:
        """From the node's log, since the attack began."""
        *lines, _ = self.cluster.node(node).log_file.read_bytes()[self._log_starts[node] :].split(b"\n")
        return [
            json.loads(line) for line in lines if line.startswith(b"{") and b'"event": "%b"' % event.encode() in line
        ]

    async def alarms(self, event: str) -> dict[str, int]:
        """How often each honest node has ever raised it, by its metrics."""
        counts, label = {}, b'wayseal_alarms_total{event="%b"} ' % event.encode()
        for name in HONEST:
            metrics = await ask_node(self.cluster.node(name).folder, "GET", "/metrics")
            counts[name] = int(float(metrics.partition(label)[2].partition(b"\n")[0] or 0))
        return counts

    async def raised_since(self, before: dict[str, int], event: str) -> str:
        """Which honest nodes have raised an alarm since `alarms` gave `before`, or nothing."""
        names = [name for name, times in (await self.alarms(event)).items() if times > before[name]]
        return f"{', '.join(names)} raised `{event}`" if names else ""

    async def member(self, name: str) -> Client:
        if name not in self._members:
            self._members[name] = await self.stack.enter_async_context(self.cluster.connect(name))
        return self._members[name]

    async def client_of(self, name: str, node: str) -> Client:
        """A new client, which asks this node first."""
        client = await self.stack.enter_async_context(self.cluster.connect(name))
        # A node that is slow to greet would be passed over, and would never get to lie.
        await until(lambda: _or_none(client.ledger.nodes.connect(node)), f"a session with {node}")
        for chain in ("key", "notary"):
            client.ledger.failover.prefer(chain, node)
        return client

    def home(self, node: str) -> Home:
        return Home(self.cluster.node(node).folder)

    def keys_of(self, node: str) -> NodeKeys:
        return self.home(node).keyring(None).generations[-1]

    def in_background(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Until the attack ends."""
        task = asyncio.create_task(work)

        async def end() -> None:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

        self.stack.push_async_callback(end)
        return task

    async def status(self, node: str) -> ChainStatus:
        """Of the notary chain."""
        statuses = await ask_node(self.cluster.node(node).folder, "GET", "/v1/operator/status")
        return msgspec.json.decode(statuses, type=dict[str, ChainStatus])["notary"]

    async def make_leader(self, name: str) -> None:
        async def leads() -> bool:
            leader = await self.cluster.leader()
            if leader.name != name:
                await ask_node(leader.folder, "POST", "/v1/operator/step-down", to=name)
            return leader.name == name

        await until(leads, f"{name} to lead")
        await self.agreed()

    async def stream(self, order: str, signer: Signer, network: bytes | None = None) -> Stream:
        enterprise = await self.member("enterprise")
        key = (await enterprise.orders.get(order)).public_key
        return Stream(network or enterprise.ledger.network, signer, order, key)

    async def own_stream(self, vehicle: str) -> Stream:
        """For a new order that the vehicle is assigned to."""
        return await self.stream(await self.cluster.open_order(vehicle), (await self.member(vehicle)).profile.signer)

    async def bundle(self, order: str) -> Findings:
        """What an investigator learns from the order's bundle, offline."""
        file = self.cluster.path / f"{order}.zip"
        await (await self.member("enterprise")).bundles.export(file, order=order)
        return await asyncio.to_thread(verify_bundle, file, self.cluster.genesis_file)

    async def recorded(self, transaction: Transaction, chain: Chain = "notary") -> Proved | None:
        """Its receipt, if the chain took it, as an admin finds from the honest nodes."""
        admin = await self.client_of("regulator-admin", HONEST[0])
        try:
            proved = await admin.ledger.lookup(chain, transaction_id(transaction.header))
        except Refused as refusal:
            if refusal.code != "not-found":
                raise
            return None
        return None if proved.leaf.outcome.error else proved


async def _or_none(work: Awaitable[T]) -> T | None:
    with suppress(WaysealError, OSError):
        return await work
    return None


@asynccontextmanager
async def new_arena(*, all_puppets: bool) -> AsyncIterator[Arena]:
    """The honest nodes are the production program, unless a defence is to be turned off in them."""
    puppets = (*HONEST, LIAR) if all_puppets else (LIAR,)
    with scratch_folder() as folder:
        found(folder, len(HONEST) + 1)
        cluster = Cluster(folder)
        try:
            for name in puppets:
                cluster.node(name).start(puppet.__name__)
            yield Arena(await Cluster.up(folder, vehicles=VEHICLES), puppets)
        finally:
            await cluster.down(kill=True)
