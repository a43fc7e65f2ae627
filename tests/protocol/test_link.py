import asyncio
import random

import pytest

from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import KIB, MIB
from wayseal_protocol.link import Link


class Wire:
    def __init__(self):
        self.sent, self.is_paused, self.is_aborted = bytearray(), False, False

    def writelines(self, parts):
        self.sent += b"".join(parts)

    def pause_reading(self):
        self.is_paused = True

    def resume_reading(self):
        self.is_paused = False

    def is_closing(self):
        return self.is_aborted

    def abort(self):
        self.is_aborted = True


def connected(max_bytes=8 * MIB):
    link, wire = Link(asyncio.get_running_loop().create_future, max_bytes), Wire()
    link.connection_made(wire)
    return link, wire


def framed(*frames):
    link, wire = connected()
    for frame in frames:
        link.write(frame)
    return wire.sent


def feed(link, data, next_size=lambda: MIB):
    rest = memoryview(data)
    while rest:
        buffer = link.get_buffer(-1)
        count = min(len(buffer), len(rest), next_size())
        assert count
        buffer[:count], rest = rest[:count], rest[count:]
        link.buffer_updated(count)


@pytest.mark.parametrize("seed", range(12))
async def test_frames_come_out_whole_however_the_bytes_arrive(seed):
    draw = random.Random(seed)
    sizes = [0, 1, 300, *range(16 * KIB - 9, 16 * KIB + 2), 70 * KIB, 4 * MIB - 4, 4 * MIB - 3, 5 * MIB]
    frames = [draw.randbytes(size) for size in draw.choices(sizes, k=12)]
    link, _ = connected()
    feed(link, framed(*frames), lambda: draw.choice((1, 3, 4, 5, 1000, 16 * KIB, MIB)))
    link.connection_lost(None)
    assert [bytes(await link.receive()) for _ in frames] == frames
    with pytest.raises(ConnectionError):
        await link.receive()


async def test_a_frame_past_the_limit_ends_the_link_at_its_length():
    link, wire = connected(100)
    feed(link, framed(bytes(100)) + (101).to_bytes(4) + bytes(40 * KIB))
    assert wire.is_aborted
    assert await link.receive() == bytes(100)
    with pytest.raises(Refused, match="101 bytes; the limit is 100"):
        await link.receive()


async def test_a_length_alone_takes_no_memory():
    link, _ = connected()
    feed(link, (8 * MIB).to_bytes(4) + bytes(KIB))
    assert len(link.get_buffer(-1)) < 16 * KIB


@pytest.mark.parametrize(("size", "count"), [(0, 5000), (MIB, 2)])
async def test_reading_pauses_until_the_unread_frames_are_taken(size, count):
    link, wire = connected()
    feed(link, framed(*[bytes(size)] * count))
    for _ in range(count):
        await link.receive()
        assert wire.is_paused
    receiving = asyncio.create_task(link.receive())
    await asyncio.sleep(0)
    assert not wire.is_paused
    feed(link, framed(b"next"))
    assert await receiving == b"next"


async def test_a_sender_waits_for_room_or_for_the_end():
    link, _ = connected()
    for release, failure in ((link.resume_writing, type(None)), (link.close, ConnectionError)):
        link.pause_writing()
        sending = asyncio.create_task(link.send(b"frame"))
        await asyncio.sleep(0)
        assert not sending.done()
        release()
        await asyncio.wait([sending])
        assert isinstance(sending.exception(), failure)
