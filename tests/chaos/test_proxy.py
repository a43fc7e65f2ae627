"""The proxy between a client and an echo server. Only lower bounds on time are asserted."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from wayseal_lab.chaos.faults import Cut, Delay, Partition, Throttle
from wayseal_lab.chaos.proxy import HOST, Link, relay


@pytest.fixture
async def line():
    there, back, arrived = Link("a", "b"), Link("b", "a"), asyncio.Event()

    async def echo(reader, writer):
        while data := await reader.read(1 << 16):
            arrived.set()
            writer.write(data)
        writer.close()

    def port(server):
        return server.sockets[0].getsockname()[1]

    def suffer(*faults):
        there.suffer(faults)
        back.suffer(faults)

    async def round_trip_s(data):
        start = time.monotonic()
        writer.write(data)
        assert await reader.readexactly(len(data)) == data
        return time.monotonic() - start

    server = await asyncio.start_server(echo, HOST, 0)
    proxy = await asyncio.start_server(lambda *ends: relay(*ends, port(server), there, back), HOST, 0)
    reader, writer = await asyncio.open_connection(HOST, port(proxy))
    await round_trip_s(bytes(range(256)) * 4096)
    arrived.clear()
    yield SimpleNamespace(suffer=suffer, round_trip_s=round_trip_s, arrived=arrived, reader=reader)
    for each in (writer, proxy, server):
        each.close()


async def test_delay_applies_to_each_direction(line):
    line.suffer(Delay(nodes=("a",), ms=100))
    assert await line.round_trip_s(b"ping") >= 0.19


async def test_a_throttle_bounds_the_rate(line):
    line.suffer(Throttle(nodes=("a",), kib_per_s=256, direction="out"))
    assert await line.round_trip_s(bytes(64 << 10)) >= 0.2


async def test_a_one_way_partition_lets_the_question_through_and_holds_the_answer_until_it_heals(line):
    line.suffer(Partition(nodes=("a",), direction="in"))
    trip = asyncio.create_task(line.round_trip_s(b"ping"))
    await line.arrived.wait()
    assert not (await asyncio.wait([trip], timeout=0.2))[0]
    line.suffer()
    await trip


async def test_a_cut_ends_the_connection(line):
    line.suffer(Cut(nodes=("b",)))
    assert await line.reader.read() == b""
