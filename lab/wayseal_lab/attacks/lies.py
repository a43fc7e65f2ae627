"""What a misbehaving node does. Each lie is logged as it is told, which shows that its attack was really made."""

from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import Any

import structlog
from msgspec.structs import replace

from wayseal_consensus.messages import Append
from wayseal_consensus.raft import Raft
from wayseal_lab.attacks.patches import Change, always, around, patch
from wayseal_node.proposal import Proposal
from wayseal_node.replica.cosigning import Cosigning
from wayseal_node.replica.intake import Intake
from wayseal_node.replica.messages import Cosignature, CosignRequest, Forward, Message
from wayseal_node.server import session
from wayseal_node.server.running import RunningChain
from wayseal_node.server.transfers import Transfers
from wayseal_node.store.ledger import Ledger
from wayseal_protocol.api import Find, Found, Page, SmallPayload, View
from wayseal_protocol.errors import Refused
from wayseal_protocol.note import Checkpoint, split_note
from wayseal_protocol.transaction import Transaction, read_header
from wayseal_protocol.wire import decode, encode

LIE = "lie_told"
COSIGNATURE = "cosignature_gathered"

Changes = Iterator[Change]

log = structlog.get_logger()


def _proposing(change: Callable[[Proposal], Proposal]) -> Change:
    def propose(true: Any, raft: Raft[Proposal], proposal: Proposal, weight: int) -> None:
        log.info(LIE)
        true(raft, change(proposal), weight)

    return around(Raft, "propose", propose)


@patch
def invent(transaction_hex: str) -> Changes:
    forged = decode(bytes.fromhex(transaction_hex), Transaction, "transaction")
    yield _proposing(lambda proposal: replace(proposal, transactions=[*proposal.transactions, forged]))


@patch
def shift_clock(by_ms: str) -> Changes:
    yield _proposing(lambda proposal: replace(proposal, time_ms=proposal.time_ms + int(by_ms)))


@patch
def drop_payloads() -> Changes:
    yield _proposing(lambda each: replace(each, transactions=[replace(t, payload=None) for t in each.transactions]))
    yield always(Ledger, "wants_inline", False)


@patch
def show_other_blocks(dupe: str) -> Changes:
    """One follower gets each block with another time, and so another root."""

    def send(true: Any, running: RunningChain, peer: str, message: Message) -> None:
        if peer == dupe and running.chain == "notary" and isinstance(message, Append) and message.entries:
            log.info(LIE)
            entries = [replace(e, data=replace(e.data, time_ms=e.data.time_ms + 1)) for e in message.entries]
            message = replace(message, entries=entries)
        true(running, peer, message)

    yield around(RunningChain, "send", send)


@patch
def seek_cosignatures(height: str, note: str) -> Changes:
    """Ask every voter to cosign a note, and log the answers."""

    def tick(true: Any, cosigning: Cosigning) -> None:
        true(cosigning)
        if cosigning._execution.era.chain == "notary":
            log.info(LIE)
            for voter in cosigning._raft.voters:
                cosigning._host.send(voter, CosignRequest(int(height), note.encode()))

    yield around(Cosigning, "tick", tick)
    yield Cosigning, "_on_cosignature", lambda _, peer, said: log.info(COSIGNATURE, line=said.line.decode())


@patch
def cosign_wrong_roots() -> Changes:
    """At once, so as to be among the first to answer."""

    def receive(true: Any, cosigning: Cosigning, sender: str, message: Any) -> None:
        if not isinstance(message, CosignRequest):
            return true(cosigning, sender, message)  # type: ignore[no-any-return]
        era, name, (origin, size, _) = cosigning._execution.era, cosigning._raft.name, split_note(message.note)[0]
        key = cosigning._witness._keyring.generations[-1].witnesses[era.chain]
        line = era.witnesses[name].sign(
            key, Checkpoint(origin, size, bytes(32)).text(), cosigning._host.now_ms() // 1000
        )
        log.info(LIE)
        return cosigning._host.send(sender, Cosignature(size, line))

    yield around(Cosigning, "receive", receive)


def _is_by(transaction: Transaction, key_hex: str) -> bool:
    return read_header(transaction.header).signer.hex() == key_hex


@patch
def refuse_member(key_hex: str) -> Changes:
    def add(true: Any, intake: Intake, transaction: Transaction) -> Any:
        if _is_by(transaction, key_hex):
            log.info(LIE)
            raise Refused("revoked", "the vehicle has been revoked")
        return true(intake, transaction)

    yield around(Intake, "_add", add)


@patch
def ignore_member(key_hex: str) -> Changes:
    def receive(true: Any, intake: Intake, sender: str, message: Any) -> None:
        if isinstance(message, Forward) and any(_is_by(each, key_hex) for each in message.transactions):
            log.info(LIE)
            message = Forward([each for each in message.transactions if not _is_by(each, key_hex)])
        true(intake, sender, message)

    yield around(Intake, "receive", receive)


@patch
def alter_payloads() -> Changes:
    def alter(running: RunningChain, data: bytes | None) -> bytes | None:
        if data and running.chain == "notary":
            log.info(LIE)
            return bytes([*data[:-1], data[-1] ^ 1])
        return data

    async def chunks(true: Any, transfers: Transfers, running: RunningChain, *arguments: object) -> Any:
        async with aclosing(true(transfers, running, *arguments)) as each:
            async for chunk in each:
                yield alter(running, chunk)

    async def answer(true: Any, running: RunningChain, caller: object, request: object) -> Any:
        result = await true(running, caller, request)
        return alter(running, result) if isinstance(request, SmallPayload) else result

    yield around(Transfers, "chunks", chunks)
    yield around(session, "answer", answer)


def _finding(contract: str, change: Callable[[Find, Found], Found]) -> Change:
    """The node keeps to its story when it is asked for a second opinion."""

    async def answer(true: Any, running: RunningChain, caller: object, request: object) -> object:
        if not isinstance(request, Find | View) or request.contract != contract:
            return await true(running, caller, request)
        find = Find(request.chain, contract, request.function, request.arguments)
        found = await true(running, caller, find)
        if (false := change(find, found)) != found:
            log.info(LIE)
        if isinstance(request, Find):
            return false
        return encode(Page([proof.position for proof in false.proofs], false.cursor))

    return around(session, "answer", answer)


@patch
def swap_in_orders(true_hex: str, false_hex: str) -> Changes:
    def swap(_: Find, found: Found) -> Found:
        true, false = bytes.fromhex(true_hex), bytes.fromhex(false_hex)
        return replace(found, proofs=[replace(each, leaf=each.leaf.replace(true, false)) for each in found.proofs])

    yield _finding("orders", swap)


@patch
def repeat_first_answers(contract: str) -> Changes:
    first: dict[Find, Found] = {}
    yield _finding(contract, first.setdefault)


@patch
def leave_out(contract: str, position: str) -> Changes:
    yield _finding(
        contract, lambda _, found: replace(found, proofs=[p for p in found.proofs if p.position != int(position)])
    )
