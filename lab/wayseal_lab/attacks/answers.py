"""Attacks by a node that lies to the clients that ask it."""

from collections.abc import AsyncIterator, Callable

from wayseal import Client
from wayseal.records import Record
from wayseal_lab.attacks import defences, lies
from wayseal_lab.attacks.arena import HONEST, LIAR, Arena
from wayseal_lab.attacks.signing import batch, refusal_of
from wayseal_lab.attacks.verdict import Verdict, attack
from wayseal_protocol.errors import Unproved


def _judge(arena: Arena, is_true: bool, truth: str, falsehood: str) -> Verdict:
    arena.require_lie()
    return Verdict("rejected", truth) if is_true else Verdict("succeeded", falsehood)


@attack(defences.inclusion_proofs)
async def altered_answer(arena: Arena) -> Verdict:
    """A node gives a vehicle its own key in place of the order's, so that evidence is sealed to it."""
    order = await arena.cluster.open_order("vehicle-1")
    true = (await (await arena.member("enterprise")).orders.get(order)).public_key
    await arena.lie(lies.swap_in_orders, true.hex(), (await arena.member("insurer")).profile.opener.public_key.hex())
    given = (await (await arena.client_of("vehicle-1", LIAR)).orders.get(order)).public_key
    return _judge(arena, given == true, "the vehicle got the true key elsewhere", "the vehicle took the node's key")


@attack(defences.payload_digests)
async def altered_payload(arena: Arena) -> Verdict:
    """A node changes a byte of each payload that it serves."""
    order, data = await arena.cluster.open_order("vehicle-1"), b"synthetic"
    record = (await (await arena.member("vehicle-1")).submit(order, data)).record
    await arena.lie(lies.alter_payloads)
    try:
        given = await (await arena.client_of("enterprise", LIAR)).fetch(record)
    except Unproved:
        given = b""
    return _judge(arena, given == data, "the reader got the true bytes elsewhere", "the record seemed unreadable")


@attack(defences.second_opinions)
async def stale_answer(arena: Arena) -> Verdict:
    """A node says, with an old but valid receipt, that a closed order is still open."""
    order = await arena.cluster.open_order("vehicle-1")
    await arena.lie(lies.repeat_first_answers, "orders")
    await (await arena.client_of("vehicle-1", LIAR)).orders.get(order)
    await (await arena.member("platform")).orders.close(order)
    status = (await (await arena.client_of("vehicle-1", LIAR)).orders.get(order)).status
    return _judge(arena, status == "closed", "the vehicle saw that it is closed", f"the vehicle saw it as {status}")


async def _list(
    arena: Arena, contract: str, left_out: int, ask: Callable[[Client, str], AsyncIterator[Record]]
) -> Verdict:
    order, vehicle = await arena.cluster.open_order("vehicle-1"), await arena.member("vehicle-1")
    receipts = [await vehicle.submit(order, b"synthetic") for _ in range(3)]
    await arena.lie(lies.leave_out, contract, receipts[left_out].batch.proved.proof.position)
    listed = [record.id async for record in ask(await arena.client_of("enterprise", LIAR), order)]
    evidence = f"the reader listed {len(listed)} of {len(receipts)} records"
    return _judge(arena, listed == [receipt.record for receipt in receipts], evidence, evidence)


@attack(defences.second_opinions)
async def incomplete_answer(arena: Arena) -> Verdict:
    """A node leaves one record out of a query's answer, and gives valid receipts for the rest."""
    return await _list(arena, "evidence", 1, lambda client, order: client.query(order))


@attack(defences.second_opinions)
async def cut_history(arena: Arena) -> Verdict:
    """A node ends an order's history one record early, where no link can show the loss."""
    return await _list(arena, "topics", 2, lambda client, order: client.subscribe(order, follow=False))


@attack(defences.second_refusals)
async def false_refusal(arena: Arena) -> Verdict:
    """A follower tells one vehicle that it has been revoked."""
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.client_of("vehicle-1", LIAR)
    await arena.make_leader(HONEST[0])
    await arena.lie(lies.refuse_member, vehicle.profile.signer.public_key.hex())
    code = await refusal_of(vehicle, transaction, "notary", LIAR)
    is_recorded = bool(await arena.recorded(transaction))
    return _judge(arena, is_recorded, "the vehicle's record went in by another node", f"the vehicle gave up: `{code}`")
