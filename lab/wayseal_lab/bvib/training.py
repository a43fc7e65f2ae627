"""One run from start to end: deal the data, start the processes, watch the chain, and score its predictions."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import numpy as np

from wayseal import Client
from wayseal.files import write_private
from wayseal.training import History, Run
from wayseal_lab.bvib.crew import Cost, Crew, Job
from wayseal_lab.bvib.site import names
from wayseal_lab.cluster import Cluster
from wayseal_lab.process import NodeProcess
from wayseal_ml.bvib.dataset import Dataset
from wayseal_ml.bvib.model import Model
from wayseal_ml.bvib.recipe import ALONE, Settings
from wayseal_ml.bvib.shelf import Shelf
from wayseal_ml.bvib.view import View, viewing
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.training import Plan
from wayseal_protocol.wire import encode

_WATCH_S = 0.1
_STALL_S = 600.0
_MAX_RESTARTS = 16


@dataclass(frozen=True)
class Kills:
    """What gets SIGKILL when half of the rounds have closed."""

    servers: int = 0
    leader: bool = False
    """The node that leads the notary chain."""


@dataclass
class Trained:
    run: str
    history: History
    model_file: bytes
    accuracy: float
    """Of the predictions on the chain, from 0 to 1."""
    bytes_per_sample: int
    resumed_from: int | None
    """How many rounds had closed before, if the run had been begun before."""
    killed: list[str]
    vehicles: Cost
    servers: Cost


class NoMajority(Unavailable):
    def __init__(self, message: str, history: History, model_file: bytes) -> None:
        super().__init__("no-majority", message)
        self.history = history
        self.model_file = model_file
        """The last recorded model."""


@dataclass
class _Session:
    cluster: Cluster
    folder: Path
    view: View
    data: Dataset
    watch: Callable[[History, Crew], None]
    crew: Crew = field(default_factory=Crew)
    killed: list[str] = field(default_factory=list)
    killed_node: NodeProcess | None = None

    @property
    def plan(self) -> Plan:
        return self.view.history.plan

    async def start(self, name: str) -> None:
        is_server, is_vehicle = name in self.plan.servers, name in self.plan.vehicles
        job = Job(
            "alone" if is_server and is_vehicle else "server" if is_server else "vehicle",
            str(self.cluster.profile(name)),
            self.view.run.id,
            str(self.folder / name),
        )
        await self.crew.start(name, job)

    def model_file(self) -> bytes:
        digest = self.view.history.model
        for name in self.plan.servers:
            if file := Shelf(self.folder / name).get(digest):
                return file
        raise Refused("no-model", f"no server in {self.folder} has the last recorded model, {digest.hex()}")

    def is_tested(self) -> bool:
        return sum(map(len, self.view.history.predictions.values())) >= len(self.data.test)

    async def _tend(self) -> None:
        """A vehicle that is killed is started again, since a round needs its data. A server stays dead."""
        for name in self.crew.reap():
            self.killed.append(name)
            if name in self.plan.vehicles:
                if self.killed.count(name) > _MAX_RESTARTS:
                    raise Unavailable("crashed", f"{name} has been killed {_MAX_RESTARTS} times; is memory short?")
                await self.start(name)
        dead = set(self.killed) & set(self.plan.servers) - set(self.plan.vehicles)
        if len(self.plan.servers) - len(dead) < (1 if self.view.history.is_trained else self.plan.majority):
            message = f"{len(dead)} of {len(self.plan.servers)} servers are dead, so no round can close"
            raise NoMajority(message, self.view.history, self.model_file())

    async def wait(self, condition: Callable[[], object]) -> None:
        history, round, since_s = self.view.history, -1, 0.0
        while not await self.view.until(condition, _WATCH_S):
            await self._tend()
            self.watch(history, self.crew)
            if round != history.round:
                round, since_s = history.round, time.monotonic()
            elif time.monotonic() - since_s > _STALL_S:
                raise Unavailable("stalled", f"the chain has recorded no round for {_STALL_S:g} s")

    async def kill(self, kills: Kills) -> None:
        for name in self.plan.servers[: kills.servers]:
            if self.crew.pid(name):
                self.crew.kill(name)
                self.killed.append(name)
        if kills.leader:
            self.killed_node = await self.cluster.leader()
            await self.killed_node.stop(kill=True)
            self.killed.append(self.killed_node.name)

    async def conduct(self, kills: Kills) -> None:
        history, stale = self.view.history, dict(self.view.history.posts)
        servers = [name for name in self.plan.servers if name not in self.plan.vehicles]
        try:
            for name in servers:
                await self.start(name)
            await self.wait(lambda: all(history.posts.get(n) != stale.get(n) or n in self.killed for n in servers))
            for name in self.plan.vehicles:
                await self.start(name)
            await self.wait(lambda: history.round >= self.plan.rounds // 2)
            await self.kill(kills)
            await self.wait(self.is_tested)
        finally:
            await self.crew.stop()
            if self.killed_node:
                self.killed_node.start()

    def accuracy(self) -> float:
        vehicles, labels = self.plan.vehicles, self.data.test.labels
        right = sum(
            int(np.sum(labels[number :: len(vehicles)] == self.view.history.predictions.get(name, [])))
            for number, name in enumerate(vehicles)
        )
        return right / len(labels)


async def _begin(platform: Client, folder: Path, plan: Plan, model: Model) -> tuple[Run, bool]:
    """Also says whether the run had been begun before. Its id is written last, so it marks a folder that is whole."""
    if (folder / "run").exists():
        return Run(platform.ledger, (folder / "run").read_text(errors="replace")), True
    for name in plan.servers:
        Shelf(folder / name).put(model.to_bytes())
    run = await Run.begin(platform.ledger, plan)
    write_private(folder / "run", f"{run.id}\n".encode())
    return run, False


def prepare(data: Dataset, settings: Settings, servers: int, vehicles: int) -> tuple[Plan, Model]:
    if settings.method in ALONE:
        return settings.prepare(data, names("vehicle", 1), names("vehicle", 1))
    return settings.prepare(data, names("server", servers), names("vehicle", vehicles))


async def train(
    cluster: Cluster,
    data: Dataset,
    settings: Settings,
    servers: int,
    vehicles: int,
    *,
    kills: Kills = Kills(),
    watch: Callable[[History, Crew], None] = lambda history, crew: None,
    label: str = "",
) -> Trained:
    """Goes on with the cluster's run of the same data, settings and `label`, if it has one."""
    if kills.leader and len(cluster.nodes) < 3:
        raise Refused("no-majority", "to go on without the leader takes at least 3 nodes")
    plan, model = prepare(data, settings, servers, vehicles)
    folder = cluster.path / "bvib" / sha256(encode((plan, data.digest(), label))).hexdigest()[:16]
    shares = {name: folder / name / "share.npz" for name in plan.vehicles}
    async with cluster.connect("platform") as platform:
        run, is_resumed = await _begin(platform, folder, plan, model)
        async with viewing(run) as view:
            session = _Session(cluster, folder, view, data, watch)
            resumed_from = view.history.round if is_resumed else None
            session.model_file()
            if not session.is_tested():
                for path, share in zip(shares.values(), data.shares(len(shares), settings.seed), strict=True):
                    path.parent.mkdir(mode=0o700, exist_ok=True)
                    share.save(path)
                await session.conduct(kills)
        await run.release()
    for path in shares.values():
        path.unlink(missing_ok=True)
    return Trained(
        run.id,
        view.history,
        session.model_file(),
        session.accuracy(),
        model.design.code.sample_bytes,
        resumed_from,
        session.killed,
        session.crew.cost(plan.vehicles),
        session.crew.cost(set(plan.servers) - set(plan.vehicles)),
    )
