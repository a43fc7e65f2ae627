"""A local cluster of real node processes, kept in one folder."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

import wayseal
from wayseal import Client, Profile
from wayseal.files import StrPath
from wayseal.profile import load_genesis
from wayseal_lab.founding import ORGANISATIONS, admin_folder, found
from wayseal_lab.process import LAUNCHER_MARK, NodeProcess
from wayseal_lab.scratch import scratch_folder
from wayseal_protocol.api import ChainStatus
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.facts import MemberRole
from wayseal_protocol.limits import MAX_NODES
from wayseal_protocol.note import split_note
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import CHAINS, Chain

DEFAULT_NODES = 4
DEFAULT_VEHICLES = 2
MAX_VEHICLES = 10_000
_READY_S = 120.0
_POLL_S = 0.025
_ENROLLING_AT_ONCE = 128


@dataclass(frozen=True)
class NodeStatus:
    name: str
    pid: int | None
    dir: Path
    chains: dict[Chain, ChainStatus]
    """Only those that answered."""


class Cluster:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).resolve()
        self.genesis_file = self.path / "genesis.json"
        if not (self.genesis_file.is_file() and (self.path / "nodes").is_dir()):
            raise Refused("not-a-cluster", f"{self.path} holds no cluster; make one with `wayseal cluster up`")

    @classmethod
    async def up(
        cls, path: StrPath, nodes: int | None = None, vehicles: int | None = None, *, launcher: bool = False
    ) -> "Cluster":
        """Start the cluster in `path`, founding it first if the folder is empty. Returns when it takes evidence."""
        path = Path(path)
        if not 1 <= (DEFAULT_NODES if nodes is None else nodes) <= MAX_NODES:
            raise Refused("bad-count", f"a cluster has 1 to {MAX_NODES} nodes, not {nodes}")
        if not 0 <= (vehicles or 0) <= MAX_VEHICLES:
            raise Refused("bad-count", f"a local cluster has 0 to {MAX_VEHICLES:,} vehicles, not {vehicles}")
        is_new = not (path / "genesis.json").exists()
        if is_new:
            if (path / "nodes").exists() or (path / "profiles").exists():
                raise Refused("exists", f"{path} has `nodes` or `profiles` but no genesis file; choose another folder")
            found(path, nodes or DEFAULT_NODES)
        cluster = cls(path)
        if nodes not in (None, len(cluster.nodes)):
            raise Refused("exists", f"the cluster in {path} has {len(cluster.nodes)} nodes, not {nodes}")
        started = [node for node in cluster.nodes if not node.pid]
        if len(started) == len(cluster.nodes):
            cluster._forget_faults()
        if launcher:
            cluster.use_launcher()
        try:
            for node in started:
                node.start()
            await cluster.ready()
            await cluster._enrol((DEFAULT_VEHICLES if is_new else 0) if vehicles is None else vehicles)
        except BaseException:
            await asyncio.gather(*(node.stop() for node in started))
            raise
        return cluster

    @property
    def nodes(self) -> list[NodeProcess]:
        folders = [folder for folder in (self.path / "nodes").iterdir() if folder.is_dir()]
        return [NodeProcess(folder) for folder in sorted(folders, key=lambda folder: (len(folder.name), folder.name))]

    def node(self, name: str) -> NodeProcess:
        for node in self.nodes:
            if node.name == name:
                return node
        raise Refused("unknown-node", f"there is no node {name}; the nodes are {', '.join(n.name for n in self.nodes)}")

    def use_launcher(self) -> None:
        """From now until `down`, nodes start behind the chaos lab's proxies."""
        (self.path / LAUNCHER_MARK).parent.mkdir(exist_ok=True)
        (self.path / LAUNCHER_MARK).touch()

    def _forget_faults(self) -> None:
        for name in (LAUNCHER_MARK.name, "faults.json", *(f"{node.name}.json" for node in self.nodes)):
            (self.path / LAUNCHER_MARK).with_name(name).unlink(missing_ok=True)

    def profile(self, name: str) -> Path:
        return self.path / "profiles" / name

    def connect(self, name: str, timeout_s: float = 60.0) -> AbstractAsyncContextManager[Client]:
        return wayseal.connect(self.profile(name), timeout_s=timeout_s)

    def _operator(self) -> AbstractAsyncContextManager[Client]:
        return wayseal.connect(admin_folder(self.path, ORGANISATIONS[0]))

    def trust(self) -> Trust:
        """As of the last `status`."""
        return Profile(admin_folder(self.path, ORGANISATIONS[0])).load_trust()

    async def _enrol(self, vehicles: int) -> None:
        """Enrol whoever is missing, so that a start that was cut short can be run again."""
        genesis, slots = load_genesis(self.genesis_file), asyncio.Semaphore(_ENROLLING_AT_ONCE)

        async def enrol(admin: Client, name: str, role: MemberRole, vin: str = "", plate: str = "") -> None:
            async with slots:
                folder = self.profile(name)
                profile = Profile(folder) if folder.exists() else Profile.create(folder, name, genesis)
                await admin.members.enrol(profile.card(), role, vin=vin, plate=plate)

        async def staff(role: MemberRole) -> None:
            async with self.connect(f"{role}-admin") as admin:
                known = {member.identity.name for member in await admin.members.with_role(role)}
                wanted: list[tuple[str, MemberRole, str, str]] = [(role, role, "", "")]
                if role == "platform":
                    known |= {member.identity.name for member in await admin.members.with_role("vehicle")}
                    wanted += [
                        (f"vehicle-{n}", "vehicle", f"TEST{n:013d}", f"TEST {n}") for n in range(1, vehicles + 1)
                    ]
                await asyncio.gather(*(enrol(admin, *each) for each in wanted if each[0] not in known))

        await asyncio.gather(*map(staff, ORGANISATIONS))
        if vehicles:
            async with self.connect("platform") as platform:
                await platform.orders.standing()

    async def _status(self, operator: Client, node: NodeProcess) -> NodeStatus:
        pid, chains = node.pid, {}
        for chain in CHAINS if pid else ():
            try:
                chains[chain] = await operator.ledger.status(chain, node.name)
            except (WaysealError, aiohttp.ClientError, OSError):
                continue
        return NodeStatus(node.name, pid, node.folder, chains)

    async def _statuses(self, operator: Client) -> list[NodeStatus]:
        return await asyncio.gather(*(self._status(operator, node) for node in self.nodes))

    async def status(self) -> list[NodeStatus]:
        async with self._operator() as operator:
            return await self._statuses(operator)

    async def until(self, condition: Callable[[list[NodeStatus]], object], what: str) -> list[NodeStatus]:
        """Poll the nodes that are running until `condition` holds of them."""
        running, loop = {node.name for node in self.nodes if node.pid}, asyncio.get_running_loop()
        deadline = loop.time() + _READY_S
        async with self._operator() as operator:
            while True:
                statuses = [status for status in await self._statuses(operator) if status.name in running]
                for status in statuses:
                    if status.pid is None:
                        raise Unavailable("node-exited", f"{status.name} exited: {self.node(status.name).last_words()}")
                if condition(statuses):
                    return statuses
                if loop.time() > deadline:
                    raise Unavailable(
                        "not-ready", f"waited {_READY_S:g} s for {what}; see the logs in {self.path}/nodes"
                    )
                await asyncio.sleep(_POLL_S)

    async def ready(self) -> list[NodeStatus]:
        """Wait until every running node answers, and follows a leader that is running."""

        def is_ready(statuses: list[NodeStatus]) -> bool:
            leaders = {(chain, s.name) for s in statuses for chain, each in s.chains.items() if each.role == "leader"}
            followed = {(chain, each.leader) for status in statuses for chain, each in status.chains.items()}
            return all(status.chains for status in statuses) and followed == leaders and len(leaders) == len(CHAINS)

        return await self.until(is_ready, "the nodes to elect leaders")

    async def agreed(self) -> list[NodeStatus]:
        """Wait until every running node has the same roots and checkpoints, and lacks no payload."""

        def agree(statuses: list[NodeStatus]) -> bool:
            views = [(chain, each) for status in statuses for chain, each in status.chains.items()]
            settled = all(
                each.leader and not (each.missing_payloads or each.pending_erasures or each.repairing)
                for _, each in views
            )
            tips = {(c, each.root, each.checkpoint and split_note(each.checkpoint)[0].size) for c, each in views}
            return all(status.chains for status in statuses) and settled and len(tips) == len(CHAINS)

        return await self.until(agree, "the nodes to agree")

    async def leader(self, chain: Chain = "notary") -> NodeProcess:
        statuses = await self.ready()
        return self.node(next(s.name for s in statuses if chain in s.chains and s.chains[chain].role == "leader"))

    async def start(self, name: str) -> None:
        """Returns once the node answers, whether or not there is a quorum."""
        node = self.node(name)
        node.start()
        await self.until(lambda all: any(each.name == name and each.chains for each in all), f"{name} to start")

    async def down(self, *, kill: bool = False) -> None:
        """Stop every node. The data stays."""
        await asyncio.gather(*(node.stop(kill=kill) for node in self.nodes))
        self._forget_faults()

    async def open_order(self, *vehicles: str, terms: str = "") -> str:
        async with self.connect("enterprise") as enterprise, self.connect("platform") as platform:
            order = await enterprise.orders.request(terms)
            return (await platform.orders.accept(order.id, vehicles)).id


@asynccontextmanager
async def temporary_cluster(nodes: int = DEFAULT_NODES, vehicles: int = DEFAULT_VEHICLES) -> AsyncIterator[Cluster]:
    with scratch_folder() as folder:
        cluster = await Cluster.up(folder, nodes, vehicles)
        try:
            yield cluster
        finally:
            await cluster.down()
