"""Attacks on what enters the record: by vehicles, and by those who pose as one."""

import secrets
from datetime import timedelta

from msgspec.structs import replace

from wayseal import Client, Profile
from wayseal.founding import new_organisation
from wayseal.profile import load_genesis
from wayseal_lab.attacks import defences
from wayseal_lab.attacks.arena import HONEST, Arena
from wayseal_lab.attacks.signing import Forger, batch, new_key, now_ms, press
from wayseal_lab.attacks.verdict import Verdict, attack, require
from wayseal_lab.founding import admin_folder
from wayseal_lab.membership import amend
from wayseal_protocol.accident import CONTRACT, Accident, Ballot
from wayseal_protocol.amendment import read_entry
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


async def _enrol_vehicle(arena: Arena, by: Client) -> str:
    cluster, number = arena.cluster, secrets.randbelow(10**13)
    name = f"vehicle-{number}"
    profile = Profile.create(cluster.profile(name), name, load_genesis(cluster.genesis_file))
    await by.members.enrol(profile.card(), "vehicle", vin=f"TEST{number:013d}", plate=str(number))
    return name


@attack(defences.revocation)
async def revoked_vehicle(arena: Arena) -> Verdict:
    """A revoked vehicle signs new evidence, and another relays it."""
    platform = await arena.member("platform")
    name = await _enrol_vehicle(arena, platform)
    stream = await arena.own_stream(name)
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


async def _rival_witness(arena: Arena, organisation: str) -> str:
    """The one vehicle of a new platform."""
    cluster = arena.cluster
    entry = new_organisation(admin_folder(cluster.path, organisation), organisation, "platform")
    await amend(cluster, [read_entry(entry.read_bytes(), "entry")])
    Profile(entry.parent).set_genesis(load_genesis(cluster.genesis_file))
    return await _enrol_vehicle(arena, await arena.member(f"{organisation}-admin"))


@attack(defences.organisation_cap, alone=True)
async def crowd_of_witnesses(arena: Arena) -> Verdict:
    """A platform enrols eight vehicles that clear its own, against two witnesses from two other platforms."""
    speeds_mps = {await _rival_witness(arena, name): 30.0 for name in ("rival-1", "rival-2")}
    speeds_mps |= {await _enrol_vehicle(arena, await arena.member("platform")): 10.0 for _ in range(8)}
    accident = await (await arena.member("vehicle-1")).accidents.report(52.5, 13.4, 50, orders=[])
    for name, speed_mps in speeds_mps.items():
        seen = Measurement(lat=52.5, lon=13.4, distance_m=5, speeds_mps={"vehicle-1": speed_mps})
        await (await arena.member(name)).accidents.vote(accident.id, seen)
    (finding,) = (await (await arena.member("regulator")).accidents.close(accident.id, early=True)).findings
    evidence = f"the finding is `{finding.outcome}`, from {finding.witnesses} witnesses"
    return Verdict("rejected" if finding.outcome == "speeding" else "succeeded", evidence)
