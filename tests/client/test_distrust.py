"""The SDK against answers that have been tampered with on their way from a node."""

import os

import pytest
from msgspec import Raw
from msgspec.structs import replace

from wayseal import Unproved
from wayseal.connection import Connection
from wayseal.ledger import Ledger
from wayseal.transfers import Transfers
from wayseal.writer import MAX_INLINE_RECORD_BYTES
from wayseal_protocol.api import MAX_SMALL_PAYLOAD_BYTES, Find, Found, Lookup, Request
from wayseal_protocol.wire import decode, encode


def lie(monkeypatch, change, times=10**6):
    """`change` takes a request and the true answer, and gives a false one or None. Returns the lies told."""
    ask, told = Connection.ask, []

    async def lying(self, request, waits):
        answer = await ask(self, request, waits)
        false = None if answer.failure or len(told) >= times else change(decode(request, Request, ""), answer.value)
        if false is None:
            return answer
        told.append(false)
        return replace(answer, value=Raw(encode(false)))

    monkeypatch.setattr(Connection, "ask", lying)
    return told


async def test_another_records_receipt_is_not_taken(cluster, order, monkeypatch):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        first, second = await vehicle.submit(order, b"first"), await vehicle.submit(order, b"second")
        lie(monkeypatch, lambda request, _: first.batch.proved.proof if isinstance(request, Lookup) else None)
        with pytest.raises(Unproved, match="another transaction"):
            await enterprise.fetch(second.record)
        lie(monkeypatch, lambda *_: first.batch.proved.proof)
        with pytest.raises(Unproved, match="another transaction"):
            await vehicle.submit(order, b"third")


async def test_a_vehicle_does_not_seal_to_a_key_that_a_node_swapped(cluster, order, monkeypatch):
    async with cluster.connect("enterprise") as enterprise:
        real, other = (await enterprise.orders.get(order)).public_key, enterprise.profile.opener.public_key
    lie(
        monkeypatch,
        lambda request, value: Raw(bytes(value).replace(real, other)) if isinstance(request, Find) else None,
    )
    async with cluster.connect("vehicle-1") as vehicle:
        with pytest.raises(Unproved, match="does not lead to the signed root"):
            await vehicle.submit(order, b"secret")


async def test_a_subscriber_goes_elsewhere_when_a_node_leaves_a_record_out(cluster, order, monkeypatch):
    def drop(request, value):
        found = decode(value, Found, "")
        return replace(found, proofs=found.proofs[:3] + found.proofs[4:])

    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        written = [(await vehicle.submit(order, b"x")).record for _ in range(4)]
        told = lie(monkeypatch, drop, times=1)
        assert [record.id async for record in enterprise.subscribe(order, follow=False)] == written
        assert told


@pytest.mark.parametrize("size", [10_000, MAX_SMALL_PAYLOAD_BYTES, MAX_INLINE_RECORD_BYTES + 1])
@pytest.mark.parametrize("liars", [1, 4])
async def test_altered_bytes_are_never_delivered(cluster, order, monkeypatch, tmp_path, size, liars):
    data, stream, lying, target = os.urandom(size), Transfers._stream, set(), tmp_path / "out"

    ask_only = Ledger.ask_only

    def as_told_by(node, chain, last_piece):
        if chain == "notary" and len(lying) < liars:
            lying.add(node)
        return last_piece[:-1] + bytes([last_piece[-1] ^ 1]) if node in lying else last_piece

    async def altered(self, node, chain, transaction, start, stop):
        async for piece in stream(self, node, chain, transaction, start, stop):
            start += len(piece)
            yield as_told_by(node, chain, piece) if start == stop > size else piece

    async def altered_on_the_session(self, node, request, shape):
        return as_told_by(node, request.chain, await ask_only(self, node, request, shape))

    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        record = (await vehicle.submit(order, data)).record
        await cluster.agreed()
        monkeypatch.setattr(Transfers, "_stream", altered)
        monkeypatch.setattr(Ledger, "ask_only", altered_on_the_session)
        if liars == 1:
            assert await enterprise.fetch(record) == data
        else:
            target.write_bytes(b"the user's own file")
            with pytest.raises(Unproved, match="does not match the digest"):
                await enterprise.fetch_file(record, target)
            assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"the user's own file"]
    assert len(lying) == liars
