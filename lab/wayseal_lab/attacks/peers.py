"""Attacks on consensus: by a leader, a follower, or one who poses as either."""

import aiohttp
from msgspec import Raw

from wayseal_consensus.messages import Heartbeat, Mark
from wayseal_lab.attacks import defences, lies
from wayseal_lab.attacks.arena import HONEST, LIAR, Arena, until
from wayseal_lab.attacks.patches import Patch
from wayseal_lab.attacks.signing import Forger, batch, batch_without_bytes, new_key, now_ms, refusal_of
from wayseal_lab.attacks.verdict import Verdict, attack, require
from wayseal_node.proposal import EPOCH_SHIFT
from wayseal_protocol.api import Submit
from wayseal_protocol.batch import Notarised
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.handshake import answer_greeting, read_greeting
from wayseal_protocol.keys import Signer
from wayseal_protocol.limits import MAX_CLOCK_LEAD_MS, MIB
from wayseal_protocol.transaction import sign_call, transaction_id
from wayseal_protocol.wire import encode

_DAY_MS = 86_400_000
_TERM_LEAD = 500


async def _announce(arena: Arena, target: str, key: Signer, *terms: int) -> bool:
    """Claim to lead those terms, on the peers' channel. Returns whether the node let it in."""
    trust, url = arena.cluster.trust(), f"https://{arena.home(target).config().listen}/v1"
    session = await arena.stack.enter_async_context(aiohttp.ClientSession())
    async with session.get(f"{url}/greeting", ssl=False) as response:
        ticket = answer_greeting(read_greeting(await response.read(), trust), trust.entries(target), key)
    try:
        link = await (await arena.member("insurer")).ledger.nodes.link(target, ticket, "control")
    except Refused as refusal:
        require(refusal.code == "not-allowed", f"the node refused for another reason: {refusal}")
        return False
    arena.stack.enter_context(link)
    await link.send(encode([("notary", Heartbeat(term, Mark(0, 0), 0, 0, 0)) for term in terms]))

    async def follows() -> bool:
        return (await arena.status(target)).term >= min(terms)

    return await until(follows, f"{target} to read the message")


@attack(defences.peer_keys)
async def outsider_as_peer(arena: Arena) -> Verdict:
    """A stranger with a key of its own joins the peers' channel, and announces itself as a new term's leader."""
    target = HONEST[0]
    term = (await arena.status(target)).term + _TERM_LEAD
    if await _announce(arena, target, new_key(), term):
        return Verdict("succeeded", f"{target} took the stranger's term, {term}")
    return Verdict("rejected", f"{target} refused the connection, and is in term {(await arena.status(target)).term}")


@attack(defences.possible_terms, alone=True)
async def false_epoch(arena: Arena) -> Verdict:
    """A voter announces a term from after a recovery that never took place, to stop the chain for good."""
    key, stream = arena.keys_of(LIAR).identity, await arena.own_stream("vehicle-1")
    await arena.cluster.node(LIAR).stop()
    # A node that has taken the second, possible, term has read the first.
    terms = (1 << EPOCH_SHIFT, (await arena.status(HONEST[0])).term + _TERM_LEAD)
    for node in HONEST:
        require(await _announce(arena, node, key, *terms), f"{node} refused a voter's connection")
    if {(await arena.status(node)).role for node in HONEST} == {"learner"}:
        return Verdict("succeeded", "every honest node has given up its vote, so the chain waits for a recovery")
    proved = await (await arena.member("vehicle-1")).ledger.submit("notary", batch(stream))
    return Verdict("rejected", f"the honest nodes ignored the term, and went on to block {proved.leaf.height}")


async def _write_under(arena: Arena, event: str, lie: Patch, *arguments: object) -> tuple[Proved, str]:
    """A vehicle submits a record while the liar leads. Returns its receipt, and who raised the alarm."""
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.client_of("vehicle-1", HONEST[0])
    await arena.make_leader(LIAR)
    before = await arena.alarms(event)
    await arena.lie(lie, *arguments)
    proved = await vehicle.ledger.submit("notary", transaction, node=HONEST[0])
    arena.require_lie()
    return proved, await arena.raised_since(before, event)


def _deposed(alarm: str, sequel: str) -> Verdict:
    require(alarm, "the bad block reached no follower")
    return Verdict("rejected", f"{alarm}; {sequel}")


@attack(defences.block_checks)
async def invented_transaction(arena: Arena) -> Verdict:
    """The leader adds to a block a record in a vehicle's name, which the vehicle never signed."""
    order, victim = await arena.cluster.open_order("vehicle-2"), await arena.member("vehicle-2")
    forged = batch(await arena.stream(order, Forger(victim.profile.signer.public_key)))
    _, alarm = await _write_under(arena, "bad_block", lies.invent, encode(forged).hex())
    if proved := await arena.recorded(forged):
        return Verdict("succeeded", f"the invented record has a receipt, in block {proved.leaf.height}")
    return _deposed(alarm, "the chain went on without the invented record")


@attack(defences.block_clocks)
async def clock_set_ahead(arena: Arena) -> Verdict:
    """The leader dates a block a day ahead, which would end every open vote on an accident."""
    proved, alarm = await _write_under(arena, "bad_block", lies.shift_clock, _DAY_MS)
    if proved.leaf.time_ms > now_ms() + MAX_CLOCK_LEAD_MS:
        return Verdict("succeeded", "the record's block is dated tomorrow")
    return _deposed(alarm, "the record went into a block with the true time")


@attack(defences.block_clocks)
async def clock_held_back(arena: Arena) -> Verdict:
    """The leader dates a block a day ago, which stops the chain's clock."""
    began_ms = now_ms()
    proved, alarm = await _write_under(arena, "backdated_block", lies.shift_clock, -_DAY_MS)
    if not alarm or max(proved.cosigned.times_s.values()) < began_ms // 1000:
        return Verdict("succeeded", "the block has a receipt, and no node raised an alarm")
    return Verdict("detected", f"{alarm}; the receipt has the cosigners' true times")


@attack(defences.block_and_payload_checks)
async def dropped_payload(arena: Arena) -> Verdict:
    """The leader orders a record's header and throws its payload away, so that a receipt stands for nothing."""
    proved, alarm = await _write_under(arena, "bad_block", lies.drop_payloads)
    notarised, reader = Notarised.read(proved.leaf), await arena.member("enterprise")
    for node in HONEST:
        try:
            await reader.parts.transfers.read_range(node, "notary", notarised.id, 0, notarised.payload.size)
        except Unavailable as error:
            if error.code != "not-held":
                raise
        else:
            return _deposed(alarm, "the record went in with its payload")
    return Verdict("succeeded", "the record has a receipt, and no honest node has its payload")


@attack(defences.quorum_of_holders)
async def phantom_upload(arena: Arena) -> Verdict:
    """The leader states three times that it has stored an upload whose bytes nobody has."""
    header, vehicle = batch_without_bytes(await arena.own_stream("vehicle-1"), 4 * MIB), await arena.member("vehicle-1")
    order, id = (
        Notarised.read((await vehicle.ledger.submit("notary", header)).leaf).batch.order,
        transaction_id(header.header),
    )
    await arena.make_leader(LIAR)
    key, network = arena.keys_of(LIAR).identity, vehicle.ledger.network
    statements = [sign_call(key, network, "notary", "payloads", "attest", encode((id,))) for _ in range(3)]
    codes = [await refusal_of(vehicle, each, "notary", LIAR) for each in statements]
    if await vehicle.parts.transfers.stored(id, order):
        return Verdict("succeeded", "the vehicle has a receipt that says the payload is stored")
    require(not any(codes), f"the statements were refused as {codes}")
    return Verdict("rejected", "the chain recorded the statements as one node's, and the payload is still pending")


@attack(defences.cosignature_checks)
async def wrong_root_cosigned(arena: Arena) -> Verdict:
    """A follower cosigns another root than the checkpoint's, so as to spoil the receipts."""
    stream, vehicle, leader = await arena.own_stream("vehicle-1"), await arena.member("vehicle-1"), HONEST[0]
    await arena.make_leader(leader)
    before, era = await arena.alarms("bad_checkpoint"), vehicle.ledger.trust.eras["notary"][-1]
    await arena.lie(lies.cosign_wrong_roots)
    writing = arena.in_background(vehicle.ledger.submit("notary", batch(stream)))

    async def look() -> Verdict | None:
        nonlocal writing
        has_receipt = writing.done() and writing.result()
        try:
            era.check_note((await arena.status(leader)).checkpoint or b"")
        except Unproved as error:
            return Verdict("succeeded", f"the leader published a checkpoint that does not hold: {error}")
        if has_receipt and (alarm := await arena.raised_since(before, "bad_checkpoint")):
            return Verdict("rejected", f"{alarm}; the receipt has sound cosignatures")
        if has_receipt:
            # The false line came after the round was complete, so nobody read it.
            writing = arena.in_background(vehicle.ledger.submit("notary", batch(stream)))
        return None

    verdict = await until(look, "the leader to read a false cosignature")
    arena.require_lie()
    return verdict


@attack(defences.checked_refusals)
async def censoring_leader(arena: Arena) -> Verdict:
    """The leader refuses one vehicle's records, whichever node they come through, saying that it has been revoked."""
    key = (await arena.member("vehicle-1")).profile.signer.public_key
    try:
        _, alarm = await _write_under(arena, "censorship", lies.refuse_member, key.hex())
    except Refused as refusal:
        arena.require_lie()
        return Verdict(
            "succeeded", f"the honest nodes passed on the refusal, and the vehicle gave up: `{refusal.code}`"
        )
    return _deposed(alarm, "the record went in under another leader")


@attack(defences.watching_forwards)
async def deaf_leader(arena: Arena) -> Verdict:
    """The leader ignores one vehicle's records when other nodes forward them."""
    transaction, vehicle = batch(await arena.own_stream("vehicle-1")), await arena.client_of("vehicle-1", HONEST[0])
    await arena.make_leader(LIAR)
    before = await arena.alarms("unanswered")
    await arena.lie(lies.ignore_member, vehicle.profile.signer.public_key.hex())
    session = await vehicle.ledger.nodes.connect(HONEST[0])
    answer = await session.ask(Raw(encode(Submit("notary", transaction))), False)
    arena.require_lie()
    if await arena.recorded(transaction):
        return Verdict("rejected", "the record went in under another leader")
    require(answer.failure and answer.failure.code == "stalled", f"the node answered {answer.failure}")
    if alarm := await arena.raised_since(before, "unanswered"):
        return Verdict("detected", f"{alarm}, and told the vehicle to try again")
    return Verdict("succeeded", "the record was kept out, and no node raised an alarm")
