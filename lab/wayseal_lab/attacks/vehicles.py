"""Attacks on what enters the record: by vehicles, and by those who pose as one."""

import secrets
from datetime import timedelta

from msgspec.structs import replace

from wayseal import Profile
from wayseal.profile import load_genesis
from wayseal_lab.attacks import defences
from wayseal_lab.attacks.arena import HONEST, Arena
from wayseal_lab.attacks.signing import Forger, batch, new_key, now_ms, press
from wayseal_lab.attacks.verdict import Verdict, attack, require
from wayseal_protocol.accident import CONTRACT, Accident, Ballot
from wayseal_protocol.batch import Notarised
from wayseal_protocol.measurement import Measurement
from wayseal_protocol.transaction import read_header, sign_call

_WEEK_MS = 7 * 86_400_000


@attack(defences.signatures)
async def forged_signature(arena: Arena) -> Verdict:
    """A vehicle submits evidence in another vehicle's name."""
    order, victim = await arena.cluster.open_order("vehicle-1"), await arena.member("vehicle-1")
    forged = batch(await arena.stream(order, Forger(victim.profile.signer.public_key)))
    return await press(arena, await arena.member("vehicle-2"), forged, "bad-signature")


@attack(defences.payload_digests)
async def swapped_payload(arena: Arena) -> Verdict:
    """A vehicle relays another's signed header with a payload of its own."""
    stream = await arena.own_stream("vehicle-1")
    swapped = replace(batch(stream, b"90 km/h"), payload=batch(stream, b"50 km/h").payload)
    return await press(arena, await arena.member("vehicle-2"), swapped, "bad-payload")


@attack(defences.network_and_chain)
async def replay_from_another_network(arena: Arena) -> Verdict:
    """Evidence that a vehicle's key signed for another network is submitted to this one."""
    order, vehicle = await arena.cluster.open_order("vehicle-1"), await arena.member("vehicle-1")
    foreign = batch(await arena.stream(order, vehicle.profile.signer, secrets.token_bytes(32)))
    return await press(arena, await arena.member("vehicle-2"), foreign, "wrong-network")


@attack(defences.network_and_chain)
async def replay_from_another_chain(arena: Arena) -> Verdict:
    """A transaction that was signed for the key chain is submitted to the notary chain."""
    true, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.member("vehicle-1")
    call = ("evidence", "submit", read_header(true.header).arguments, true.payload)
    misplaced = sign_call(vehicle.profile.signer, vehicle.ledger.network, "key", *call)
    return await press(arena, await arena.member("vehicle-2"), misplaced, "wrong-chain")


@attack(defences.transaction_index)
async def replayed_record(arena: Arena) -> Verdict:
    """A recorded batch is sent again to every node, so that it counts several times."""
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.member("vehicle-1")
    receipts = [await vehicle.ledger.submit("notary", transaction, node=node) for node in HONEST]
    order = Notarised.read(receipts[0].leaf).batch.order
    copies = len([record async for record in (await arena.member("enterprise")).query(order)])
    return Verdict("rejected" if copies == 1 else "succeeded", f"sent {len(receipts)} times, the order lists {copies}")


@attack(defences.enrolment)
async def unenrolled_vehicle(arena: Arena) -> Verdict:
    """A member relays evidence that is signed by a key which nobody enrolled."""
    stream = await arena.stream(await arena.cluster.open_order("vehicle-1"), new_key())
    return await press(arena, await arena.member("vehicle-2"), batch(stream), "not-enrolled")


@attack(defences.assignment)
async def unassigned_vehicle(arena: Arena) -> Verdict:
    """A vehicle submits evidence for an order that it is not assigned to."""
    order, stranger = await arena.cluster.open_order("vehicle-1"), await arena.member("vehicle-2")
    return await press(arena, stranger, batch(await arena.stream(order, stranger.profile.signer)), "not-assigned")


@attack(defences.revocation)
async def revoked_vehicle(arena: Arena) -> Verdict:
    """A revoked vehicle signs new evidence, and another relays it."""
    cluster, platform, name = arena.cluster, await arena.member("platform"), f"stolen-{secrets.token_hex(4)}"
    profile = Profile.create(cluster.profile(name), name, load_genesis(cluster.genesis_file))
    await platform.members.enrol(profile.card(), "vehicle", vin=f"TEST{now_ms():013d}", plate=name)
    stream = await arena.stream(await cluster.open_order(name), profile.signer)
    await platform.members.revoke(name)
    return await press(arena, await arena.member("vehicle-2"), batch(stream), "revoked")


@attack(defences.stream_places)
async def backdated_record(arena: Arena) -> Verdict:
    """A vehicle signs a new version of a record, dated a week ago, for the place of the true one."""
    stream, vehicle = await arena.own_stream("vehicle-1"), await arena.member("vehicle-1")
    place, began_ms = stream.position, now_ms()
    true = Notarised.read((await vehicle.ledger.submit("notary", batch(stream, b"90 km/h"))).leaf)
    stream.position = place
    await vehicle.ledger.submit("notary", batch(stream, b"50 km/h", began_ms - _WEEK_MS))
    false = next((await arena.bundle(true.batch.order)).batches[-1].records())
    require(false.captured and false.signed_before, "the bundle does not disclose the false record")
    assert false.captured and false.signed_before
    if false.conflicts_with != true.id.hex() or false.signed_before.timestamp() < began_ms // 1000:
        return Verdict("succeeded", "the bundle shows the false record as sound")
    late = false.signed_before - false.captured
    return Verdict(
        "detected", f"the bundle flags the conflict, and dates it {late / timedelta(1):.0f} days past its claim"
    )


@attack(defences.gap_finding)
async def withheld_record(arena: Arena) -> Verdict:
    """A vehicle keeps back one batch from the middle of its stream."""
    stream, vehicle = await arena.own_stream("vehicle-1"), await arena.member("vehicle-1")
    first, _, last = (batch(stream) for _ in range(3))
    for each in (first, last):
        proved = await vehicle.ledger.submit("notary", each)
    if gaps := (await arena.bundle(Notarised.read(proved.leaf).batch.order)).gaps():
        return Verdict("detected", f"the bundle says: {gaps[0]}")
    return Verdict("succeeded", "the bundle shows no gap")


async def _vote(arena: Arena, name: str, accident: Accident, code: str) -> Verdict:
    voter = await arena.member(name)
    ballot = Ballot(accident.id, accident.cell, 10, {accident.parties[0].vehicle: "within-limit"}, bytes(32))
    return await press(arena, voter, voter.ledger.sign("notary", CONTRACT, "vote", ballot, payload=b"sealed"), code)


@attack(defences.one_vote_each)
async def double_witness(arena: Arena) -> Verdict:
    """A witness votes twice on one accident."""
    accident = await (await arena.member("vehicle-3")).accidents.report(52.5, 13.4, 50, orders=[])
    seen = Measurement(lat=52.5, lon=13.4, distance_m=5, speeds_mps={"vehicle-3": 10.0})
    await (await arena.member("vehicle-1")).accidents.vote(accident.id, seen)
    return await _vote(arena, "vehicle-1", accident, "already-voted")


@attack(defences.roles)
async def fake_witness(arena: Arena) -> Verdict:
    """The insurer, which has no vehicle, votes on an accident as a witness."""
    accident = await (await arena.member("vehicle-4")).accidents.report(48.1, 11.6, 50, orders=[])
    return await _vote(arena, "insurer", accident, "not-allowed")
