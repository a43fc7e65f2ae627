"""Attacks on the past: a second history, signed or written to disk."""

import asyncio
import secrets
import shutil
from collections.abc import Mapping
from contextlib import closing, suppress

from msgspec.structs import replace

from wayseal_lab.attacks import defences, lies
from wayseal_lab.attacks.arena import HONEST, LIAR, Arena, until
from wayseal_lab.attacks.signing import batch, now_ms
from wayseal_lab.attacks.verdict import Verdict, attack, require
from wayseal_lab.membership import retire, rotate_keys
from wayseal_node.audit import audit
from wayseal_node.keys import NodeKeys
from wayseal_node.store import schema
from wayseal_node.store.database import LevelDb
from wayseal_protocol.api import ChainStatus
from wayseal_protocol.era import Era
from wayseal_protocol.errors import Unproved
from wayseal_protocol.leaf import Proof
from wayseal_protocol.merkle import Tree, leaf_hash
from wayseal_protocol.note import Checkpoint, join_note
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import encode

_DUPE = HONEST[-1]


def _sign(era: Era, text: bytes, keys: Mapping[str, NodeKeys]) -> list[bytes]:
    """The liar's line as the log, and then a cosignature by each of `keys`."""
    time_s = now_ms() // 1000
    cosignatures = [era.witnesses[name].sign(each.witnesses["notary"], text, time_s) for name, each in keys.items()]
    return [era.logs[LIAR].sign(keys[LIAR].logs["notary"], text, time_s), *cosignatures]


async def _fork(arena: Arena, liars: list[str]) -> Verdict:
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.member("vehicle-1")
    await arena.make_leader(LIAR)
    await arena.lie(lies.show_other_blocks, _DUPE)
    true = (await vehicle.ledger.submit("notary", transaction, node=LIAR)).cosigned.checkpoint

    async def deceived() -> ChainStatus | None:
        status = await arena.status(_DUPE)
        return status if status.size >= true.size else None

    other = await until(deceived, f"{_DUPE} to execute its block")
    require(other.size == true.size and other.root != true.root, f"{_DUPE} was not led into another history")
    era, text = vehicle.ledger.trust.eras["notary"][-1], Checkpoint(true.origin, other.size, other.root).text()
    own_lines = _sign(era, text, {name: arena.keys_of(name) for name in liars})
    before = await arena.alarms("fork")
    await arena.lie(lies.seek_cosignatures, other.height, join_note(text, own_lines[:1]).decode())

    async def look() -> Verdict | None:
        alarms, lines = await arena.alarms("fork"), dict[str, bytes]()
        for event in arena.events(LIAR, lies.COSIGNATURE):
            with suppress(Unproved):
                lines |= dict.fromkeys(era.signers(text, [line := event["line"].encode()])[1], line)
        try:
            era.check_note(join_note(text, [*own_lines, *lines.values()]))
        except Unproved as error:
            if _DUPE in lines and all(alarms[name] > before[name] for name in HONEST if name != _DUPE):
                return Verdict("detected", f"the second history has no receipt: {error}")
            return None
        return Verdict("succeeded", f"two checkpoints of {true.size} leaves with different roots both verify")

    verdict = await until(look, "the nodes to answer the second checkpoint")
    if verdict.outcome == "succeeded":
        return verdict
    await arena.cluster.down()
    reports = {name: await asyncio.to_thread(audit, arena.home(name).path) for name in HONEST}
    keepers = [name for name, report in reports.items() if report.chains["notary"].forks_witnessed]
    if not keepers:
        return Verdict("succeeded", "no honest node kept the proof of the fork")
    return verdict._replace(evidence=f"{verdict.evidence}; `audit` finds the proof on {', '.join(keepers)}")


@attack(defences.own_roots, alone=True)
async def two_histories(arena: Arena) -> Verdict:
    """The leader gives one follower another block than the rest, signs both histories, and seeks cosigners for both."""
    return await _fork(arena, [LIAR])


@attack(None, alone=True)
async def two_liars(arena: Arena) -> Verdict:
    """The leader signs two histories, and a second node of the four cosigns both."""
    return await _fork(arena, [LIAR, HONEST[0]])


async def _sign_with_retired_keys(arena: Arena) -> Proof:
    """Three nodes keep keys that they should have destroyed, and sign a receipt for a leaf that is on no chain."""
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.member("vehicle-1")
    proved, era = await vehicle.ledger.submit("notary", transaction), vehicle.ledger.trust.eras["notary"][0]
    keys = {name: arena.keys_of(name) for name in (*HONEST[1:], LIAR)}
    for name in HONEST[1:]:
        await rotate_keys(arena.cluster, name)
    await retire(arena.cluster, LIAR)
    await arena.agreed()
    leaf, size = encode(replace(proved.leaf, time_ms=now_ms())), (await arena.status(HONEST[0])).size + 1
    tree = Tree.of([*(secrets.token_bytes(32) for _ in range(size - 1)), leaf_hash(leaf)])
    text = Checkpoint(era.origin, size, tree.root()).text()
    return Proof(size - 1, leaf, tree.inclusion(size - 1), join_note(text, _sign(era, text, keys)))


def _show(trust: Trust, proof: Proof, verifier: str) -> Verdict:
    try:
        trust.check_proof("notary", proof)
    except Unproved as error:
        return Verdict("rejected", f"{verifier} refused the receipt: {error}")
    return Verdict("succeeded", f"{verifier} accepted the receipt for leaf {proof.position}")


@attack(defences.ranges_of_node_sets, alone=True)
async def retired_node(arena: Arena) -> Verdict:
    """A retired node signs new history, cosigned with the keys that two others have since replaced."""
    proof = await _sign_with_retired_keys(arena)
    return _show((await arena.client_of("regulator", HONEST[0])).ledger.trust, proof, "a member")


@attack(None, alone=True)
async def kept_keys(arena: Arena) -> Verdict:
    """A majority of a former node set kept their keys, and show new history to one who knows only the genesis file."""
    proof = await _sign_with_retired_keys(arena)
    return _show(Trust(arena.cluster.trust().genesis), proof, "the verifier")


async def _stop_sound(arena: Arena) -> None:
    await arena.agreed()
    await arena.cluster.node(LIAR).stop()
    damage = (await asyncio.to_thread(audit, arena.home(LIAR).path)).damage
    require(not damage, f"the node fails its audit before the attack: {damage}")


async def _audit(arena: Arena) -> Verdict:
    if damage := (await asyncio.to_thread(audit, arena.home(LIAR).path)).damage:
        return Verdict("detected", f"`audit` says: {damage[0]}")
    return Verdict("succeeded", "`audit` finds nothing wrong")


@attack(defences.audit_replay, alone=True)
async def edited_database(arena: Arena) -> Verdict:
    """An operator changes the time of a record in its node's LevelDB, with valid checksums."""
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.member("vehicle-1")
    proved = await vehicle.ledger.submit("notary", transaction)
    await _stop_sound(arena)
    edited = encode(replace(proved.leaf, time_ms=proved.leaf.time_ms - 60_000))
    with closing(LevelDb(arena.home(LIAR).path / "notary" / "ledger")) as database:
        database.write({schema.key(schema.LEAF, proved.proof.position): edited}, sync=True)
    return await _audit(arena)


@attack(defences.audit_pledge, alone=True)
async def rolled_back_database(arena: Arena) -> Verdict:
    """An operator puts back its node's LevelDB and journal from before a record that the node cosigned."""
    stream, vehicle = await arena.own_stream("vehicle-1"), await arena.member("vehicle-1")
    folder, copy = arena.home(LIAR).path / "notary", arena.cluster.path / "copy"
    await _stop_sound(arena)
    shutil.copytree(folder, copy)
    await arena.cluster.start(LIAR)
    await arena.make_leader(LIAR)
    await vehicle.ledger.submit("notary", batch(stream))
    await _stop_sound(arena)
    for part in ("ledger", "journal"):
        shutil.rmtree(folder / part)
        (copy / part).rename(folder / part)
    return await _audit(arena)
