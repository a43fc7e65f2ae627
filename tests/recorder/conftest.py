import asyncio
import secrets
from dataclasses import dataclass
from pathlib import Path

import pytest

from wayseal import Profile, connect
from wayseal.profile import load_genesis
from wayseal.recorder import Recorder, spool_status
from wayseal_lab.cluster import Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Not the one that other tests share, since these enrol vehicles and put all of them on a standing order."""
    own = asyncio.run(Cluster.up(tmp_path_factory.mktemp("cluster"), nodes=3, vehicles=1))
    yield own
    asyncio.run(own.down(kill=True))


@dataclass
class Truck:
    """A vehicle of one test's own, assigned to an order that it has never heard of."""

    cluster: Cluster
    name: str
    path: Path
    order: str

    @property
    def spool(self):
        return self.path / "spool"

    def recorder(self, **options):
        return Recorder(self.path, **{"order": self.order, "sync": False} | options)

    def backlog(self):
        return {(each.state, each.problem): each.records for each in spool_status(self.spool).backlog}

    async def sync(self, **options):
        async with connect(self.path, timeout_s=60) as client:
            return await client.fleet.sync(**options)

    async def records(self, kind=None, order=None):
        """Each with its bytes, in the order of the chain."""
        async with self.cluster.connect("platform") as client:
            found = [each async for each in client.subscribe(order or self.order, follow=False)]
            wanted = [each for each in found if kind in (None, each.kind) and each.vehicle == self.name]
            return [(each, await client.fetch(each.id)) for each in wanted]

    async def contents(self, kind, order=None):
        return [data for _, data in await self.records(kind, order)]

    async def status(self):
        async with self.cluster.connect("platform") as client:
            return next(each for each in await client.fleet.status() if each.vehicle == self.name)


@pytest.fixture
async def new_truck(cluster, tmp_path):
    name = f"truck-{secrets.token_hex(4)}"
    profile = Profile.create(tmp_path / name, name, load_genesis(cluster.genesis_file))
    async with cluster.connect("platform") as platform:
        await platform.members.enrol(profile.card(), "vehicle", vin=secrets.token_hex(9)[:17], plate="TEST")
    return Truck(cluster, name, profile.path, await cluster.open_order(name))


@pytest.fixture
async def truck(new_truck):
    """It has been online once, and so knows its order's key."""
    await new_truck.sync()
    return new_truck
