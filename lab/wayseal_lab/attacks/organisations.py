"""Attacks by an organisation's staff: on access to evidence, and through contracts."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from wayseal_lab.attacks import defences
from wayseal_lab.attacks.arena import HONEST, LIAR, Arena
from wayseal_lab.attacks.signing import press
from wayseal_lab.attacks.verdict import Verdict, attack, require
from wayseal_lab.founding import ORGANISATIONS
from wayseal_node.home import Home
from wayseal_node.store.journal import START, Journal
from wayseal_protocol import keyfile
from wayseal_protocol.api import Find
from wayseal_protocol.batch import BODY_CONTEXT, Notarised, batch_key, capsule_context, front_end, read_front
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.sealing import Opener, decrypt
from wayseal_protocol.transaction import transaction_id
from wayseal_protocol.wire import encode

_SPINNER = """
from wayseal_contracts import export

@export
def spin(turns: int) -> int:
    while turns > 0:
        turns -= 1
    return turns
"""
_ESCAPES = (
    "import os",
    "x = open('node.toml')",
    "x = __import__('os')",
    "x = ().__class__.__base__",
    "x = '{0.__class__}'.format(1)",
)
_TURNS = 1_000_000
"""More than a call's gas pays for, and few enough to end when nothing counts them."""


@attack(defences.parties_only)
async def reading_anothers_order(arena: Arena) -> Verdict:
    """The insurer, with no grant, asks for an order, its list of records, a header and a sealed payload."""
    order = await arena.cluster.open_order("vehicle-1")
    receipt = await (await arena.member("vehicle-1")).submit(order, b"synthetic")
    notarised, spy = Notarised.read(receipt.batch.proved.leaf), await arena.client_of("insurer", HONEST[0])
    query = Find("notary", "evidence", "query", encode((order, None, None, 0, MAX_TIME_MS, b"")))
    reads: dict[str, Callable[[], Awaitable[object]]] = {
        "the order": lambda: spy.orders.get(order),
        "its records": lambda: spy.ledger.find(query),
        "its history": lambda: spy.ledger.find(Find("notary", "topics", "after", encode((order_topic(order), 0)))),
        "a header": lambda: spy.ledger.lookup("notary", notarised.id),
        "a payload": lambda: spy.parts.transfers.read_whole("notary", notarised.id, notarised.payload),
    }
    given = []
    for what, read in reads.items():
        try:
            await read()
            given.append(what)
        except Refused as refusal:
            require(refusal.code == "no-access", f"the nodes answered `{refusal.code}` for {what}")
    if given:
        return Verdict("succeeded", f"the nodes gave it {', '.join(given)}")
    return Verdict("rejected", f"the nodes refused all {len(reads)} requests as `no-access`")


def _from_disk(home: Home, notarised: Notarised) -> bytes:
    journal = Journal(home.disk("notary", read_only=True).journal)
    return next(
        journal.read(place, notarised.payload.size)
        for frame in journal.frames(START)
        for entry, places in zip(frame.entries, frame.payloads, strict=True)
        for transaction, place in zip(entry.data.transactions, places, strict=True)
        if place and transaction_id(transaction.header) == notarised.id
    )


def _open_with(secrets: list[bytes], notarised: Notarised, payload: bytes) -> bytes | None:
    """Try each secret as the batch's key, as what that is derived from, and as the order's key."""
    header, keys = notarised.header, list(secrets)
    for secret in secrets:
        with suppress(Unproved):
            context = capsule_context(header.network, notarised.batch.order)
            keys.append(Opener(secret).open_capsule(read_front(payload).capsule, context))
    for key in (*keys, *(batch_key(each, header.signer, header.nonce) for each in keys)):
        with suppress(Unproved):
            return decrypt(key, BODY_CONTEXT, payload[front_end(payload) :])
    return None


@attack(defences.key_for_each_batch)
async def grantee_reading_its_disk(arena: Arena) -> Verdict:
    """The insurer, granted one minute of a trip, takes the next batch from its own node's disk and tries every key."""
    order, start = await arena.cluster.open_order("vehicle-1"), datetime.now(UTC)
    vehicle, insurer, home = await arena.member("vehicle-1"), await arena.member("insurer"), arena.home(LIAR)
    receipts = [await vehicle.submit(order, b"synthetic", at=start + timedelta(minutes=each)) for each in (0, 2)]
    query = await insurer.access.request(order, "claim", since=start, until=start + timedelta(minutes=1))
    granted = await (await arena.member("enterprise")).access.grant(query.id)
    await arena.agreed()
    secrets = [keyfile.unlock(file.read_bytes(), None) for file in home.key_files()]
    for parcel in granted.parcels:
        contents = await insurer.parts.register.open(parcel)
        secrets += filter(None, (contents.order_seed, *(key for _, key in contents.batch_keys)))
    batches = [Notarised.read(receipt.batch.proved.leaf) for receipt in receipts]
    inside, outside = (_open_with(secrets, each, _from_disk(home, each)) for each in batches)
    require(inside, "the granted batch did not open from the disk either")
    if outside:
        return Verdict("succeeded", "the batch outside the grant opened")
    return Verdict("rejected", "its keys and its node's opened the granted batch from the disk, and not the other")


@attack(defences.holders_decide)
async def self_grant(arena: Arena) -> Verdict:
    """The insurer grants its own request for access."""
    order, insurer = await arena.cluster.open_order("vehicle-1"), await arena.member("insurer")
    query = await insurer.access.request(order, "claim")
    grant = insurer.ledger.sign("key", "access", "grant", query.id, None, payload=b"parcel")
    return await press(arena, insurer, grant, "not-allowed", "key")


@attack(defences.gas)
async def hostile_contract(arena: Arena) -> Verdict:
    """A member proposes contracts that reach for the host, then calls an approved one that runs on and on."""
    insurer = await arena.member("insurer")
    for line in _ESCAPES:
        source = _SPINNER.replace("    while", f"    {line}\n    while")
        proposal = insurer.ledger.sign("notary", "deployments", "propose", "escape", 1, source)
        if (verdict := await press(arena, insurer, proposal, "bad-contract")).outcome == "succeeded":
            return verdict
    for name in ORGANISATIONS[1:]:
        await (await arena.member(f"{name}-admin")).contracts.deploy("spinner", _SPINNER)
    verdict = await press(arena, insurer, insurer.ledger.sign("notary", "spinner", "spin", _TURNS), "out-of-gas")
    return verdict._replace(evidence=f"{len(_ESCAPES)} sources were refused; as for the call, {verdict.evidence}")


@attack(defences.majority_approval)
async def contract_without_a_majority(arena: Arena) -> Verdict:
    """One organisation approves its own contract three times, and calls it."""
    admin = await arena.member("insurer-admin")
    for _ in range(3):
        await admin.contracts.deploy("takeover", _SPINNER)
    return await press(arena, admin, admin.ledger.sign("notary", "takeover", "spin", 1), "unknown-function")
