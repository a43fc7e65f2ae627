"""Servers in this process, on a real cluster, with the test speaking for the vehicles."""

import asyncio
import secrets
from contextlib import AsyncExitStack, closing

import pytest
from msgspec.structs import replace

from tests.ml.bvib.blobs import blobs
from wayseal import Profile
from wayseal.profile import load_genesis
from wayseal.training import Run
from wayseal_lab.bvib.participant import new_tls
from wayseal_lab.bvib.site import enrol_servers
from wayseal_ml.bvib.line import Line, Traffic
from wayseal_ml.bvib.messages import Begin, Fetch, Finish, Gradients, Pull, Step
from wayseal_ml.bvib.model import pack
from wayseal_ml.bvib.recipe import Settings
from wayseal_ml.bvib.server import serve
from wayseal_ml.bvib.shelf import Shelf
from wayseal_ml.bvib.view import viewing
from wayseal_protocol.errors import WaysealError

STEP = Step(pack([blobs().test.features.ravel()[:32] ** 2]), [1])


class Site:
    def __init__(self, cluster, folder, stack):
        self.cluster, self.folder, self.stack = cluster, folder, stack
        self.servers, self.tasks = [f"s-{secrets.token_hex(4)}" for _ in range(3)], {}

    async def begin(self, vehicles=("vehicle-1", "vehicle-2")):
        await enrol_servers(self.cluster, self.servers)
        self.plan, self.model = Settings().prepare(blobs(), self.servers, vehicles)
        platform = await self.stack.enter_async_context(self.cluster.connect("platform"))
        self.run = await Run.begin(platform.ledger, self.plan)
        Shelf(self.folder / self.servers[0]).put(self.model.to_bytes())

    async def as_(self, name):
        return Run((await self.stack.enter_async_context(self.cluster.connect(name))).ledger, self.run.id)

    async def until(self, condition):
        async with viewing(self.run) as view:
            await view.until(lambda: condition(view.history))
        return view.history

    async def start(self, number):
        name = self.servers[number]
        serving = serve(await self.as_(name), Shelf(self.folder / name), new_tls(name), Traffic())
        self.tasks[number] = asyncio.create_task(serving)
        self.stack.push_async_callback(self.stop, number)
        return (await self.until(lambda history: name in history.posts)).posts[name]

    async def stop(self, number):
        self.tasks[number].cancel()
        await asyncio.wait([self.tasks[number]])

    async def dial(self, name, post):
        return self.stack.enter_context(closing(await Line.dial(post, await self.as_(name), Traffic())))

    async def turn(self, name, post):
        line = await self.dial(name, post)
        assert await line.ask(Begin(0, 1), int)
        await line.ask(STEP, Gradients)
        return line, Finish(pack(self.model.weights[name] for name in self.model.design.layout("encoder")), (), ())


@pytest.fixture
async def site(cluster, tmp_path):
    async with AsyncExitStack() as stack:
        yield Site(cluster, tmp_path, stack)


async def fails(code, call):
    with pytest.raises(WaysealError) as raised:
        await call
    assert raised.value.code == code


async def test_only_the_runs_members_get_in_and_only_to_the_key_on_the_chain(site, cluster):
    vehicle = f"v-{secrets.token_hex(4)}"
    profile = Profile.create(cluster.profile(vehicle), vehicle, load_genesis(cluster.genesis_file))
    async with cluster.connect("platform-admin") as admin:
        await admin.members.enrol(profile.card(), "vehicle", vin=f"TEST{secrets.randbelow(10**13):013d}", plate="T 1")
        await site.begin(["vehicle-1", vehicle])
        post = await site.start(0)
        assert await (await site.dial(vehicle, post)).ask(Fetch(site.plan.model), bytes) == site.model.to_bytes()
        await fails("no-access", site.dial("regulator", post))
        await fails("wrong-node", site.dial(vehicle, replace(post, tls_key=new_tls("other").key)))

        # Its own calls to the nodes would stop a revoked vehicle first, so the platform makes them for it.
        await admin.members.revoke(vehicle)
        run = await site.as_(vehicle)
        run.require_good_standing = site.run.require_good_standing
        await fails("revoked", Line.dial(post, run, Traffic()))
        await admin.members.revoke(site.servers[0])
        await fails("revoked", site.dial("vehicle-1", post))


async def test_a_server_refuses_bad_requests_and_goes_on(site):
    await site.begin()
    post = await site.start(0)
    for code, requests in [
        ("out-of-turn", [STEP]),
        ("out-of-turn", [Pull(0, {})]),
        ("out-of-turn", [Begin(0, 1), STEP, STEP]),
        ("malformed", [Begin(0, 1), replace(STEP, labels=[3])]),
        ("malformed", [Begin(0, 1), replace(STEP, latents=b"short")]),
        ("diverged", [Begin(0, 1), replace(STEP, latents=b"\xff" * 128)]),
        ("diverged", [Begin(0, 1), replace(STEP, latents=bytes(128))]),
        ("malformed", [Begin(0, 1), STEP, Finish(b"", (), ())]),
    ]:
        line = await site.dial("vehicle-1", post)
        for request in requests[:-1]:
            await line.ask(request, object)
        await fails(code, line.ask(requests[-1], object))
    await site.turn("vehicle-1", post)


async def test_a_turn_that_a_dead_server_had_passed_to_one_other_reaches_the_third(site):
    await site.begin()
    first, second = await site.start(0), await site.start(1)
    line, finish = await site.turn("vehicle-1", first)
    await line.ask(finish, None)
    asking = await site.dial("vehicle-1", second)
    while await asking.ask(Begin(0, 1), int | None):
        pass
    await site.stop(0)

    line, finish = await site.turn("vehicle-2", await site.start(2))
    await line.ask(finish, None)
    (closed,) = (await site.until(lambda history: history.rounds)).rounds
    assert closed.servers == tuple(site.servers[1:])
    assert [turn.server for turn in closed.report.turns] == [site.servers[0], site.servers[2]]


async def test_servers_agree_on_a_turn_that_was_taken_at_both(site):
    await site.begin(["vehicle-1"])
    turns = [await site.turn("vehicle-1", await site.start(number)) for number in range(2)]
    await asyncio.gather(*(line.ask(finish, None) for line, finish in turns))
    (closed,) = (await site.until(lambda history: history.rounds)).rounds
    assert closed.servers == tuple(site.servers[:2])
    assert all(Shelf(site.folder / name).get(closed.report.model) for name in closed.servers)
