"""What a node refuses, over its real socket."""

import asyncio
import os
import random
import socket
import ssl
import struct

import aiohttp
import pytest
from msgspec import Raw
from msgspec.structs import replace

import wayseal
from tests.clusters import eventually, send, signed_batch, stream_of
from wayseal import Profile, Refused, Unproved
from wayseal.stream import seal_file
from wayseal_lab.membership import amend
from wayseal_protocol.api import Status, Submit
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.leaf import Proof
from wayseal_protocol.limits import CHUNK_BYTES, MAX_CALL_BYTES, MAX_FRAME_BYTES, MAX_HEADER_BYTES, MAX_INLINE_BYTES
from wayseal_protocol.link import Link, calling_context
from wayseal_protocol.transaction import Transaction, read_header, sign_call
from wayseal_protocol.wire import decode, encode, split_address


def url(cluster, path, node="node-1"):
    return f"https://{cluster.trust().charter.node(node).address}{path}"


async def code_of(call):
    with pytest.raises(WaysealError) as raised:
        await call
    return raised.value.code


async def test_each_kind_of_bad_transaction_is_refused_by_every_node_and_never_recorded(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle:
        good, key, network = await signed_batch(vehicle, order), vehicle.profile.signer, vehicle.ledger.network
        arguments = read_header(good.header).arguments
        bad = [
            ("bad-signature", replace(good, signature=bytes(64))),
            ("bad-signature", replace(good, header=good.header.replace(b"telemetry", b"telemetrx"))),
            ("bad-payload", replace(good, payload=good.payload[:-1] + bytes([good.payload[-1] ^ 1]))),
            ("bad-payload", replace(good, payload=None)),
            ("malformed", Transaction(os.urandom(40), bytes(64))),
            ("malformed", replace(good, signature=b"short")),
            ("malformed", sign_call(key, network, "notary", "evidence", "submit", b"\x91\x01", b"payload")),
            ("wrong-network", sign_call(key, bytes(32), "notary", "evidence", "submit", arguments, b"payload")),
            ("wrong-chain", sign_call(key, network, "key", "evidence", "submit", arguments, b"payload")),
            ("unknown-function", sign_call(key, network, "notary", "evidence", "_require_writer", b"\x90")),
            ("too-large", sign_call(key, network, "notary", "evidence", "submit", bytes(MAX_CALL_BYTES), b"payload")),
            ("too-large", Transaction(bytes(MAX_HEADER_BYTES + 1), bytes(64))),
            (
                "too-large",
                sign_call(key, network, "notary", "evidence", "submit", arguments, bytes(MAX_INLINE_BYTES + 1)),
            ),
        ]
        before = (await cluster.agreed())[0].chains["notary"]
        for node in cluster.nodes:
            for code, transaction in bad:
                assert await code_of(vehicle.ledger.submit("notary", transaction, node=node.name)) == code
        after = (await cluster.agreed())[0].chains["notary"]
        assert after.size - after.height == before.size - before.height
        assert await vehicle.ledger.submit("notary", good)


async def test_a_replay_gets_its_first_receipt_from_any_node(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle:
        transaction, names = await signed_batch(vehicle, order), [node.name for node in cluster.nodes]
        first = await asyncio.gather(*(vehicle.ledger.submit("notary", transaction, node=name) for name in names))
        await vehicle.submit(order, b"the chain moves on")
        again = [await vehicle.ledger.submit("notary", transaction, node=name) for name in names]
        assert len({(each.proof.position, each.proof.leaf) for each in first + again}) == 1
        assert len([record async for record in vehicle.query(order)]) == 2


async def test_plain_http_serves_the_same_calls_and_names_what_is_wrong(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle:
        transaction = await signed_batch(vehicle, order)
        proof = decode(await send(vehicle, "node-2", "POST", "call", encode(Submit("notary", transaction))), Proof, "")
        assert vehicle.ledger.trust.check_proof("notary", proof).leaf.header == transaction.header
        for body, code in ((b"{}", "malformed"), (bytes(9 << 20), "too-large")):
            assert await code_of(send(vehicle, "node-2", "POST", "call", body)) == code


async def test_a_malformed_request_fails_alone_and_a_malformed_frame_ends_only_its_session(cluster):
    async with cluster.connect("insurer") as insurer:
        connection = await insurer.ledger.nodes.connect("node-1")
        bad, good = await asyncio.gather(
            *(connection.ask(Raw(encode(each)), False) for each in ("junk", Status("key")))
        )
        assert (bad.failure.code, good.failure) == ("malformed", None)
        await connection._link.send(b"\xc1")
        await eventually(lambda: connection.failure)
        assert await insurer.ledger.status("key", "node-1")


async def test_only_health_and_the_greeting_need_no_credential_and_a_credential_fits_one_node(cluster):
    async with cluster.connect("insurer") as insurer, aiohttp.ClientSession() as session:

        async def status(path, headers=None, node="node-1"):
            async with session.get(url(cluster, path, node), ssl=False, headers=headers) as response:
                return response.status

        assert [await status(path) for path in ("/v1/health", "/v1/ready", "/v1/greeting")] == [200] * 3
        payload = f"/v1/notary/payloads/{'0' * 64}"
        for path in (payload, "/metrics", "/v1/operator/status"):
            assert await status(path) == await status(path, {"Authorization": "Wayseal AAAA"}) == 401
        headers = (await insurer.ledger.nodes.greet("node-1")).headers
        assert [await status(payload, headers, node) for node in ("node-1", "node-2")] == [404, 401]
        scraper = {"Authorization": "Bearer " + (cluster.node("node-1").folder / "metrics.token").read_text()}
        assert [await status(path, scraper) for path in ("/metrics", "/v1/operator/status")] == [200, 401]


async def test_a_link_needs_a_credential_and_a_lane_needs_a_nodes(cluster):
    async with cluster.connect("insurer") as insurer:
        nodes = insurer.ledger.nodes
        ticket = await nodes.greet("node-1")
        for route in ("session", "control", "bulk"):
            for authorization in ("", "Wayseal AAAA"):
                forged = ticket._replace(headers={"Authorization": authorization})
                assert await code_of(nodes.link("node-1", forged, route)) == "unauthenticated"
        elsewhere = (await nodes.greet("node-2"))._replace(headers=ticket.headers)
        assert await code_of(nodes.link("node-2", elsewhere, "session")) == "stale-challenge"
        assert await code_of(nodes.link("node-2", ticket, "session")) == "wrong-node"
        assert await code_of(nodes.link("node-1", ticket, "control")) == "not-allowed"
        assert await code_of(nodes.link("node-1", ticket, "other")) == "malformed"


async def test_a_session_answers_a_ping_and_ends_at_a_frame_past_the_limit(cluster):
    async with cluster.connect("insurer") as insurer:
        nodes = insurer.ledger.nodes
        with await nodes.link("node-1", await nodes.greet("node-1"), "session") as link:
            await link.send(encode([]))
            assert await link.receive() == encode([])
            link.transport.write((MAX_FRAME_BYTES + 1).to_bytes(4))
            with pytest.raises(ConnectionError):
                await link.receive()


async def test_a_link_that_is_cancelled_just_as_its_handshake_ends_is_closed_at_once(cluster, monkeypatch):
    made, links = Link.connection_made, []

    def cancelling(link, transport):
        made(link, transport)
        links.append(link)
        opening.cancel()

    async with cluster.connect("insurer") as insurer:
        nodes = insurer.ledger.nodes
        ticket = await nodes.greet("node-1")
        monkeypatch.setattr(Link, "connection_made", cancelling)
        opening = asyncio.create_task(nodes.link("node-1", ticket, "session"))
        await asyncio.wait([opening])
    assert opening.cancelled() and [link.transport for link in links] == [None]


async def test_garbage_and_resets_at_any_stage_of_a_link_leave_no_traceback(new_cluster):
    cluster = await new_cluster(nodes=1, vehicles=0)
    address, draw = split_address(cluster.trust().charter.nodes[0].address), random.Random(1)
    for _ in range(200):
        _, writer = await asyncio.open_connection(*address, ssl=draw.choice([None, calling_context()]))
        junk = draw.randbytes(draw.choice([0, 3, 40, 5000]))
        writer.write(draw.choice([b"", b"\x16\x03\x01\x00\x20", len(junk).to_bytes(4)]) + junk)
        if draw.random() < 0.5:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()
    async with cluster.connect("insurer") as insurer:
        assert await insurer.ledger.status("key", "node-1")
    assert "Traceback" not in cluster.node("node-1").log_file.read_text()


async def test_tls_below_1_3_is_refused(cluster):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode, context.maximum_version = False, ssl.CERT_NONE, ssl.TLSVersion.TLSv1_2
    async with aiohttp.ClientSession() as session:
        with pytest.raises(aiohttp.ClientConnectionError):
            await session.get(url(cluster, "/v1/health"), ssl=context)


async def test_a_client_sends_nothing_to_a_node_with_the_wrong_key(cluster):
    profile, nodes = Profile(cluster.profile("insurer")), cluster.trust().charter.nodes
    profile.addresses = {node.name: nodes[at - 1].address for at, node in enumerate(nodes)}
    async with wayseal.connect(profile) as misled:
        with pytest.raises(Unproved, match="TLS key is not the one"):
            await misled.members.me()


async def test_an_upload_resumes_and_only_the_signed_bytes_become_stored(cluster, order, tmp_path):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        stream, data = await stream_of(vehicle, order), os.urandom(3 * CHUNK_BYTES)
        with (tmp_path / "spool").open("w+b") as spool:
            sealed, read = seal_file(stream.new_key(), [data], spool, 0, "clip", lambda _: None)
            payload = read(0, sealed.payload.size)
        id, transaction = stream.sign(sealed, "video", vehicle.ledger.anchor)
        await vehicle.ledger.submit("notary", transaction)
        path, record = f"notary/payloads/{id.hex()}", f"{id.hex()}-0"
        assert await code_of(send(enterprise, "node-1", "PUT", path, b"junk")) == "not-allowed"
        assert await code_of(send(vehicle, "node-1", "PUT", path, bytes(len(payload)))) == "bad-payload"
        assert await code_of(send(vehicle, "node-1", "PUT", path, payload[: 2 * CHUNK_BYTES + 5])) == "cut-short"
        with pytest.raises(Refused, match="upload is not complete"):
            await enterprise.fetch(record)
        offset = decode(await send(vehicle, "node-1", "GET", path + "/received"), int, "offset")
        assert offset == 2 * CHUNK_BYTES
        await send(vehicle, "node-1", "PUT", f"{path}?offset={offset}", payload[offset:])
        assert (await anext(enterprise.subscribe(order))).id == record
        assert await enterprise.fetch(record) == data


async def test_one_members_flood_is_limited_and_others_are_not(new_cluster):
    cluster = await new_cluster(nodes=1, vehicles=1)
    await amend(cluster, limits={"requests_per_s": 10})
    async with cluster.connect("insurer") as flooder, cluster.connect("regulator") as other:
        connection = await flooder.ledger.nodes.connect("node-1")
        answers = await asyncio.gather(*(connection.ask(Raw(encode(Status("key"))), False) for _ in range(3000)))
        assert {answer.failure and answer.failure.code for answer in answers} == {None, "rate-limited"}
        assert await other.ledger.status("key", "node-1")
        assert (await flooder.members.me()).name == "insurer"
