"""The bounds on connections and on one member's share. The attack lab has the floods against a whole cluster."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from msgspec import Raw

from tests.clusters import eventually
from wayseal_node.control import ask_node
from wayseal_node.server import door, tls
from wayseal_node.server.caller import Caller
from wayseal_node.server.shares import MAX_AT_ONCE, Shares
from wayseal_protocol.api import Asked, Find
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.link import calling_context
from wayseal_protocol.wire import encode

CLIENT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
CLIENT.check_hostname, CLIENT.verify_mode = False, ssl.CERT_NONE


async def echo(link, frame):
    while True:
        await link.send(frame)
        frame = await link.receive()


@asynccontextmanager
async def behind_a_door(handler):
    """Gives a way to connect."""
    context = tls.new_context()
    tls.load_key(context, "test", bytes(32))
    entrance, writers = door.Door(context, echo), []
    application = web.Application(middlewares=[entrance.middleware()])
    application.router.add_get("/", handler)
    runner = web.AppRunner(application)
    await runner.setup()
    with door.listening("127.0.0.1:0") as listeners:

        async def connect(**options):
            reader, writer = await asyncio.open_connection(*listeners[0].getsockname(), **options)
            writers.append(writer)
            return reader, writer

        task = asyncio.create_task(entrance.run(listeners, runner.server))
        yield connect
        task.cancel()
        await asyncio.wait([task])
    for writer in writers:
        writer.transport.abort()
    await runner.cleanup()


def is_closed(reader):
    return reader.at_eof() or reader.exception() is not None


async def test_idle_connections_end_at_any_stage_and_a_long_request_does_not(monkeypatch):
    began, may_answer = asyncio.Event(), asyncio.Event()

    async def slow(request):
        began.set()
        await may_answer.wait()
        return web.Response()

    async with behind_a_door(slow) as connect:
        busy, request = await connect(ssl=CLIENT)
        request.write(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        await began.wait()
        idle = [await connect(), await connect(ssl=CLIENT), await connect(ssl=CLIENT)]
        idle[-1][1].write(b"GET / HTTP/1.1\r\nHost")
        monkeypatch.setattr(door, "IDLE_S", 0.5)
        await eventually(lambda: all(is_closed(reader) for reader, _ in idle))
        may_answer.set()
        assert (await busy.read()).startswith(b"HTTP/1.1 200")


async def test_a_link_is_idle_only_until_its_first_frame(monkeypatch):
    async def unused(request):
        raise AssertionError

    frame = b"\x00\x00\x00\x02hi"
    async with behind_a_door(unused) as connect:
        answers, requests = await connect(ssl=calling_context())
        requests.write(frame)
        assert await answers.readexactly(len(frame)) == frame
        silent, unfinished = await connect(ssl=calling_context()), await connect(ssl=calling_context())
        unfinished[1].write(frame[:-1])
        monkeypatch.setattr(door, "IDLE_S", 0.5)
        await eventually(lambda: is_closed(silent[0]) and is_closed(unfinished[0]))
        requests.write(frame)
        assert await answers.readexactly(len(frame)) == frame


async def test_a_flood_from_one_host_ends_only_its_own_connections(monkeypatch):
    async def hello(request):
        return web.Response()

    monkeypatch.setattr(door, "MAX_IDLE", 16)
    async with behind_a_door(hello) as connect:
        try:
            bystander, request = await connect(ssl=CLIENT, local_addr=("127.0.0.2", 0))
        except OSError:
            pytest.skip("this system has only one loopback address")
        flood = [(await connect())[0] for _ in range(100)]
        await eventually(lambda: sum(map(is_closed, flood)) > 100 - 16)
        request.write(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        assert (await bystander.readline()).startswith(b"HTTP/1.1 200")


def test_a_port_that_is_taken_or_impossible_is_named():
    with door.listening("127.0.0.1:0") as (taken,):
        for port in (taken.getsockname()[1], 99999):
            with (
                pytest.raises(Refused, match=f"cannot listen on 127.0.0.1:{port}"),
                door.listening(f"127.0.0.1:{port}"),
            ):
                pass


def test_a_share_is_each_members_own_and_is_given_back(monkeypatch):
    monkeypatch.setitem(MAX_AT_ONCE, "calls", 1)
    shares, one, other = Shares(), Caller(b"one", None), Caller(b"other", None)
    for _ in range(2):
        with shares.take(one, "calls"), shares.take(other, "calls"), shares.take(one, "transfers"):
            assert len(shares._shares) == 2
            with pytest.raises(Unavailable, match="1 calls under way"), shares.take(one, "calls"):
                pass
    assert shares._shares == {}


async def test_answers_that_a_member_does_not_read_are_dropped_and_it_is_served_again_afterwards(new_cluster):
    cluster = await new_cluster(nodes=1, vehicles=1)
    order, folder = await cluster.open_order("vehicle-1"), cluster.node("node-1").folder

    async def dropped():
        return b'wayseal_failures_total{code="busy"}' in await ask_node(folder, "GET", "/metrics")

    async with cluster.connect("platform") as platform:
        await asyncio.gather(*(platform.access.request(order, "r" * 2000) for _ in range(40)))
        nodes, page = platform.ledger.nodes, Find("notary", "topics", "after", encode((order_topic(order), 0)))
        with await nodes.link("node-1", await nodes.greet("node-1"), "session") as deaf:
            await deaf.send(encode([Asked(id, Raw(encode(page))) for id in range(400)]))
            await eventually(dropped)
        assert len((await platform.ledger.find(page))[0]) > 40
