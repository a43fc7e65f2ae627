"""Attacks on a node's room for others. Each is bounded in count, and aimed at the arena's first node."""

import asyncio
import resource
import socket
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec import Raw

from wayseal import Client
from wayseal.connection import Connection
from wayseal.failover import NODE_FAILURES
from wayseal_lab.attacks import defences
from wayseal_lab.attacks.arena import HONEST, Arena, until
from wayseal_lab.attacks.signing import batch, batch_without_bytes, press
from wayseal_lab.attacks.verdict import Verdict, attack, require
from wayseal_lab.membership import amend
from wayseal_node.server.door import MAX_IDLE
from wayseal_node.server.shares import MAX_SESSIONS
from wayseal_node.server.transfers import MAX_TRANSFERS
from wayseal_protocol.api import Status
from wayseal_protocol.batch import Notarised
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.limits import MAX_INLINE_BYTES, MIB
from wayseal_protocol.transaction import transaction_id
from wayseal_protocol.wire import encode, split_address

_TARGET = HONEST[0]
_RATE, _REQUESTS = 20, 4000


async def _serves_others(arena: Arena) -> None:
    """Raises unless the node takes a new member's connection and answers it."""
    await (await arena.client_of("regulator", _TARGET)).ledger.status("notary", _TARGET)


@attack(defences.size_limit)
async def oversized_request(arena: Arena) -> Verdict:
    """A vehicle puts a payload of twice the limit into a block."""
    transaction = batch(await arena.own_stream("vehicle-1"), bytes(2 * MAX_INLINE_BYTES))
    return await press(arena, await arena.member("vehicle-1"), transaction, "too-large")


@attack(defences.rate_limit, alone=True)
async def flood(arena: Arena) -> Verdict:
    """A member sends 4,000 requests at once, where the charter allows 20 a second."""
    await amend(arena.cluster, limits={"requests_per_s": _RATE})
    await arena.agreed()
    session = await (await arena.client_of("insurer", _TARGET)).ledger.nodes.connect(_TARGET)
    began, request = time.monotonic(), Raw(encode(Status("key")))
    answers = await asyncio.gather(*(session.ask(request, False) for _ in range(_REQUESTS)))
    served, allowed = sum(not answer.failure for answer in answers), _RATE * (time.monotonic() - began + 1)
    require(allowed < _REQUESTS, "the flood was too slow to pass the limit")
    await _serves_others(arena)
    evidence = f"the node served {served:,} of them, and then another member"
    return Verdict("succeeded" if served > allowed else "rejected", evidence)


def _is_open(connection: socket.socket) -> bool:
    try:
        return bool(connection.recv(1))
    except OSError as error:
        return isinstance(error, BlockingIOError)


@attack(defences.idle_limit)
async def slow_connections(arena: Arena) -> Verdict:
    """A stranger opens thousands of connections, begins a TLS handshake on each, and never finishes one."""
    count, (files, most_files) = MAX_IDLE * 5 // 4, resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= files < 2 * count:
        require(not 0 <= most_files < count + 256, f"this process may open only {most_files:,} files")
        resource.setrlimit(resource.RLIMIT_NOFILE, (count + 256, most_files))
    address = split_address(arena.home(_TARGET).config().listen)
    connections = [arena.stack.enter_context(socket.socket()) for _ in range(count)]
    for connection in connections:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
        connection.send(b"\x16\x03\x01")
    # The node accepts connections in order, so by the end of this it has met them all.
    await _serves_others(arena)
    held = sum(map(_is_open, connections))
    evidence = f"the node kept {held:,} of {count:,} open, and served a member"
    return Verdict("succeeded" if held > MAX_IDLE else "rejected", evidence)


@attack(defences.member_shares)
async def hoarded_sessions(arena: Arena) -> Verdict:
    """A member opens session after session, each of which may hold megabytes of the node's memory."""
    nodes, count = (await arena.member("insurer")).ledger.nodes, MAX_SESSIONS + 16

    async def another() -> Connection | None:
        with suppress(*NODE_FAILURES):
            return await nodes._open(_TARGET)
        return None

    held = 0
    for session in [await until(another, "a session") for _ in range(count)]:
        with suppress(Unavailable):
            await session.ask(Raw(encode(Status("key"))), False)
            held += 1
    require(held, "no session was answered")
    return Verdict("succeeded" if held > MAX_SESSIONS else "rejected", f"the node kept {held} of {count} sessions")


async def _upload_slowly(vehicle: Client, id: bytes) -> None:
    async def trickle() -> AsyncIterator[bytes]:
        while True:
            yield b"\x00"
            await asyncio.sleep(5)

    with suppress(*NODE_FAILURES):
        async with vehicle.ledger.nodes.request(_TARGET, "PUT", f"notary/payloads/{id.hex()}", trickle()):
            pass


@attack(defences.member_shares)
async def slow_uploads(arena: Arena) -> Verdict:
    """A vehicle takes every one of a node's places for transfers with uploads that trickle."""
    stream, vehicle = await arena.own_stream("vehicle-1"), await arena.client_of("vehicle-1", _TARGET)
    wanted = Notarised.read((await vehicle.ledger.submit("notary", batch(stream))).leaf)
    headers = [batch_without_bytes(stream, 4 * MIB) for _ in range(MAX_TRANSFERS)]
    await asyncio.gather(*(vehicle.ledger.submit("notary", each) for each in headers))
    ids = [transaction_id(each.header) for each in headers]
    uploads = [arena.in_background(_upload_slowly(vehicle, id)) for id in ids]
    files = [arena.home(_TARGET).path / "notary" / "payloads" / f"{id.hex()}.upload" for id in ids]

    async def under_way() -> int:
        is_settled = all(upload.done() or file.exists() for upload, file in zip(uploads, files, strict=True))
        return sum(not upload.done() for upload in uploads) if is_settled else 0

    held, reader = await until(under_way, "the uploads to begin"), await arena.client_of("enterprise", _TARGET)
    try:
        await reader.parts.transfers.read_range(_TARGET, "notary", wanted.id, 0, wanted.payload.size)
    except Unavailable as error:
        require(error.code == "busy", f"the download failed for another reason: {error}")
        return Verdict("succeeded", f"the node took {held} uploads, and had no room for another member's download")
    return Verdict("rejected", f"the node took {held} of {len(ids)} uploads, and served another member's download")
