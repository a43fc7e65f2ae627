"""The node's answers to read requests. Every one that touches state is linearizable."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from wayseal_contracts import runtime
from wayseal_contracts.builtin import topics
from wayseal_node.server.caller import Caller
from wayseal_node.server.running import CHECKPOINT, Backlog, RunningChain
from wayseal_node.server.signals import wait_for
from wayseal_node.store import schema
from wayseal_node.store.bucket import TieredFolder
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.payloads import Named
from wayseal_node.store.reader import Reader
from wayseal_protocol.api import (
    MAX_SMALL_PAYLOAD_BYTES,
    ChainStatus,
    Consistency,
    Find,
    Found,
    Lookup,
    Page,
    Read,
    SmallPayload,
    Status,
    View,
)
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.leaf import FACTS_TOPIC, Proof, TransactionLeaf
from wayseal_protocol.limits import PAGE_ROWS
from wayseal_protocol.merkle import Tree
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import decode

T = TypeVar("T")

WAIT_S = 5.0
_CHECKPOINT_WAIT_S = 3.0
_MAX_COUNTED = 10_000


async def answer(running: RunningChain, caller: Caller, request: Read) -> object:
    match request:
        case Lookup():
            position, proofs = await read_current(running, partial(_look_up, caller, request.transaction), light=True)
            return (proofs or await _proofs(running, [position]))[0]
        case SmallPayload():
            job = partial(_small_payload, running.store, caller, request.transaction)
            return await read_current(running, job, light=True)
        case View():
            await running.catch_up()
            return await running.read(partial(_view, caller, request))
        case Find():
            return await find(running, caller, request)
        case Status():
            try:
                return chain_status(running, await running.read(partial(_backlog_for, caller)))
            except Refused:
                # This ledger may only be behind the caller's enrolment.
                return chain_status(running, await read_current(running, partial(_backlog_for, caller)))
        case Consistency():
            return await read_current(running, partial(_consistency, caller, request))


async def read_current(running: RunningChain, job: Callable[[Reader], T], *, light: bool = False) -> T:
    await running.catch_up()
    return await running.read(job, light)


def locate(caller: Caller, transaction: bytes, reader: Reader) -> tuple[int, TransactionLeaf]:
    """A transaction that the caller may see: its own, or one about a topic that it may read."""
    identity, position = caller.identity(reader), reader.position(transaction)
    if position is None:
        raise Refused("not-found", f"the {reader.chain} chain has no transaction {transaction.hex()}")
    leaf = reader.transaction(position)
    # Admins vote on erasures, and their organisations' nodes hold every header anyway.
    if identity.role not in ("node", "admin") and read_header(leaf.header).signer != caller.key:
        about = [link.topic for link in leaf.outcome.links if link.topic != FACTS_TOPIC]
        topics.require_reader(reader.state(), identity, about[0] if about else "this transaction")
    return position, leaf


def _look_up(caller: Caller, transaction: bytes, reader: Reader) -> tuple[int, list[Proof] | None]:
    position, _ = locate(caller, transaction, reader)
    return position, reader.proofs([position])


def locate_payload(caller: Caller, transaction: bytes, reader: Reader) -> tuple[Named, TransactionLeaf]:
    position, leaf = locate(caller, transaction, reader)
    named = Named.by(reader, position, leaf)
    if named is None:
        raise Refused("not-found", "the transaction has no such payload")
    if named.is_erased:
        raise Refused("erased", "the organisations have erased this payload")
    return named, leaf


def _small_payload(store: ChainStore, caller: Caller, transaction: bytes, reader: Reader) -> bytes | None:
    """Whatever may take long, or may call for a repair, is left to a download."""
    named, _ = locate_payload(caller, transaction, reader)
    if not named.place or named.ref.size > MAX_SMALL_PAYLOAD_BYTES or isinstance(store.journal.folder, TieredFolder):
        return None
    return store.payloads.read_inline(named)


def _view(caller: Caller, request: View | Find, reader: Reader) -> bytes:
    block = reader.context(reader.last_block())
    return runtime.view(
        reader.state(), block, caller.identity(reader), request.contract, request.function, request.arguments
    )


def _page(caller: Caller, request: Find, reader: Reader) -> tuple[Page, list[Proof] | None]:
    if not runtime.find_function(reader.chain, request.contract, request.function).gives_pages:
        raise Refused("not-a-page", f"{request.contract}.{request.function} does not name leaves")
    page = decode(_view(caller, request, reader), Page, "page")
    assert len(page.positions) <= PAGE_ROWS
    return page, reader.proofs(page.positions)


async def find(running: RunningChain, caller: Caller, request: Find) -> Found:
    job = partial(_page, caller, request)
    with running.signals.watch(request.wait_topic) as changed:
        page, proofs = await read_current(running, job, light=True)
        if not page.positions and request.wait_topic and await wait_for(changed, WAIT_S):
            page, proofs = await running.read(job, light=True)
    return Found(await _proofs(running, page.positions) if proofs is None else proofs, page.cursor)


async def _proofs(running: RunningChain, positions: list[int]) -> list[Proof]:
    with running.signals.watch(CHECKPOINT) as changed:
        while (proofs := await running.read(lambda reader: reader.proofs(positions), light=True)) is None:
            if not await wait_for(changed, _CHECKPOINT_WAIT_S):
                raise Unavailable("no-checkpoint", "too few nodes are cosigning for a receipt to be made")
    return proofs


def count_backlog(reader: Reader) -> Backlog:
    erasing = reader.store.scan(schema.ERASING, schema.table_end(schema.ERASING), _MAX_COUNTED)
    return Backlog(len(reader.wanted(0, _MAX_COUNTED)), len(erasing))


def chain_status(running: RunningChain, backlog: Backlog) -> ChainStatus:
    raft, tip, note = running.replica.raft, running.replica.execution.tip, running.replica.cosigning.receipted.note
    return ChainStatus(
        raft.role, raft.leader, raft.term, tip.height, tip.size, tip.root, note or None, *backlog, raft.ballot.amnesic
    )


def _backlog_for(caller: Caller, reader: Reader) -> Backlog:
    caller.identity(reader)
    return count_backlog(reader)


def _consistency(caller: Caller, request: Consistency, reader: Reader) -> list[bytes]:
    caller.identity(reader)
    if not 0 < request.old_size <= request.size <= reader.last_block().size:
        raise Refused("not-found", f"no proof leads from {request.old_size} to {request.size} leaves")
    return Tree(reader.subtree, request.size).consistency(request.old_size)
