"""Batches of evidence, chained by order and indexed by vehicle, kind and time."""

from collections.abc import Sequence

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import fleet, payloads, register, streams
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.batch import Accepted, Batch, Late, LateReason, read_submission
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Identity
from wayseal_protocol.fleet import PendingUpload
from wayseal_protocol.keys import Signature
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_BATCH_SPAN_MS, PAGE_ROWS
from wayseal_protocol.transaction import Transaction, check_transaction, transaction_id
from wayseal_protocol.wire import Hash, Id, Name, TimeMs, Wire

contract = Contract("evidence")

_index = Table("evidence", "index", tuple[int, int, int, str])
"""By order, facet, start and position: the position, start, end and kind. See `_facet`."""
_widest_ms = Table("evidence", "widest", int)
"""By order: the longest span of its batches, which is how far back a search by time must look."""


class _HandIns(Wire, frozen=True):
    order: str
    copies: list[bytes]
    """Every transaction that recorded the batch, the vehicle's own included."""
    members: list[str]
    positions: list[int]


_hand_ins = Table("evidence", "hand-in", _HandIns)
"""By the id of the vehicle's own transaction."""


def _facet(vehicle: str | None, kind: str | None) -> str:
    return "v" + vehicle if vehicle else "k" + kind if kind else ""


def _require_writer(call: Call, order: str) -> None:
    if register.writers.get(call.state, order, call.signer.name):
        return
    call.signer.require_role("submit evidence", "vehicle")
    row = register.require(register.orders.get(call.state, order), "order", order)
    if call.signer.name in row.vehicles:
        raise Refused("order-closed", f"order {order} is closed")
    raise Refused("not-assigned", f"{call.signer.name} is not assigned to order {order}")


def _span_ms(batch: Batch) -> int:
    span_ms = batch.end_ms - batch.start_ms
    if span_ms < 0 or (span_ms > MAX_BATCH_SPAN_MS and batch.count > 1):
        raise Refused("bad-span", f"a batch of several records spans 0 to {MAX_BATCH_SPAN_MS:,} ms, not {span_ms:,}")
    return span_ms


def _require_not_handed_in(call: Call) -> None:
    if _hand_ins.get(call.state, call.transaction):
        raise Refused("handed-in", "the batch has been handed in")


def _check_submit(call: Call, batch: Batch) -> None:
    _require_writer(call, batch.order)
    _span_ms(batch)
    payloads.require_not_erased(call, batch.order)
    _require_not_handed_in(call)


def _file(call: Call, vehicle: str, batch: Batch, earlier: Sequence[bytes] = ()) -> int:
    """Index a batch and chain it to its order. Returns the time of its anchor."""
    state, order, position, payload = call.state, batch.order, call.position, call.payload
    if (span_ms := _span_ms(batch)) and span_ms > (_widest_ms.get(state, order) or 0):
        _widest_ms.set(state, (order,), span_ms)
    row = (position, batch.start_ms, batch.end_ms, batch.kind)
    for facet in (_facet(None, None), _facet(vehicle, None), _facet(None, batch.kind)):
        _index.set(state, (order, facet, batch.start_ms, position), row)
    payloads.expect(call, order)
    if payload and not payload.inline:
        fleet.expect_upload(call, vehicle, PendingUpload(order, call.transaction, payload.size), earlier)
    call.link(order_topic(order))
    return call.block.checkpoint_time_ms(batch.anchor_size, batch.anchor_root)


@contract.export("notary", payload="any", check=_check_submit)
def submit(call: Call, batch: Batch) -> Accepted:
    vehicle = call.signer.name
    _require_writer(call, batch.order)
    after_ms = _file(call, vehicle, batch)
    rival = streams.place(call, vehicle, call.transaction, batch)
    # A batch that was handed in already has a place, so only one that finds a rival can be such a batch.
    if rival:
        _require_not_handed_in(call)
    return Accepted(vehicle, after_ms, rival)


def _why_late(call: Call, vehicle: Identity, order: str) -> LateReason:
    may_write = register.writers.get(call.state, order, vehicle.name)
    if may_write is None:
        raise Refused("not-assigned", f"{vehicle.name} was never assigned to order {order}")
    if vehicle.revoked:
        return "revoked"
    if may_write:
        return "recovered"
    closed = register.require(register.orders.get(call.state, order), "order", order).status == "closed"
    return "order-closed" if closed else "unassigned"


@contract.export("notary", payload="any")
def hand_in(call: Call, header: bytes, signature: Signature) -> Accepted:
    """Record, as late, a batch that a vehicle signed. The payload is that batch's own.

    Only a transaction's signer can upload its payload. So a batch may be handed in again for as long as every earlier
    copy is pending: otherwise a vehicle that is gone, or a party that never uploads, would keep it from the chain.
    """
    state, id = call.state, transaction_id(header)
    signed = check_transaction(Transaction(header, signature), call.block.network, "notary", needs_payload=False)
    batch, payload = read_submission(signed)
    register.require_party(state, call.signer, batch.order)
    vehicle = register.require(register.identities.get(state, signed.signer), "vehicle", signed.signer.hex())
    reason = _why_late(call, vehicle, batch.order)
    if payload != call.payload:
        raise Refused("bad-payload", "a hand-in carries the payload that the vehicle signed for")
    rival, before = streams.placed(state, vehicle.name, id, batch), _hand_ins.get(state, id)
    before = before or _HandIns(batch.order, [] if rival is None else [id], [], [])
    if any(register.is_erased(state, batch.order, copy) for copy in (id, *before.copies)):
        raise Refused("erased", "the batch has been erased")
    if not all(fleet.is_pending(state, batch.order, copy) for copy in before.copies):
        raise Refused("already-notarised", "the batch is already on the chain")
    if call.signer.name in before.members or len(before.positions) >= PAGE_ROWS:
        raise Refused("handed-in", "the batch has been handed in, and awaits its upload")
    after = _HandIns(
        batch.order,
        [*before.copies, call.transaction],
        [*before.members, call.signer.name],
        [*before.positions, call.position],
    )
    _hand_ins.set(state, (id,), after)
    return Accepted(
        vehicle.name,
        _file(call, vehicle.name, batch, before.copies),
        streams.place(call, vehicle.name, id, batch) if rival is None else rival,
        Late(id, call.signer.name, reason, before.copies[0] if before.copies else b""),
    )


@contract.view("notary")
def hand_ins(call: Call, signed_id: Hash) -> Page:
    """The leaves that handed in a vehicle's transaction."""
    if (found := _hand_ins.get(call.state, signed_id)) is None:
        return Page([])
    # An admin has to find the batch that it is to erase.
    if call.signer.role != "admin":
        register.require_party(call.state, call.signer, found.order)
    return Page(found.positions)


def hand_in_positions(state: State, signed_id: bytes) -> list[int]:
    found = _hand_ins.get(state, signed_id)
    return found.positions if found else []


@contract.view("notary")
def query(
    call: Call, order: Id, vehicle: Name | None, kind: Name | None, since_ms: TimeMs, until_ms: TimeMs, cursor: bytes
) -> Page:
    """The batches that overlap a time window, by their claimed start."""
    register.require_party(call.state, call.signer, order)
    start = cursor or encode_key((since_ms - (_widest_ms.get(call.state, order) or 0),))
    rows = _index.scan(call.state, (order, _facet(vehicle, kind)), start, PAGE_ROWS)
    found: list[int] = []
    for _, (position, start_ms, end_ms, its_kind) in rows:
        if start_ms > until_ms:
            return Page(found)
        if end_ms >= since_ms and kind in (None, its_kind):
            found.append(position)
    return Page(found, register.next_cursor(rows))
