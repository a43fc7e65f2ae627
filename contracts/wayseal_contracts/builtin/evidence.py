"""Batches of evidence, chained by order and indexed by vehicle, kind and time."""

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import payloads, register, streams
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.batch import Accepted, Batch
from wayseal_protocol.errors import Refused
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_BATCH_SPAN_MS, PAGE_ROWS
from wayseal_protocol.wire import Id, Name, TimeMs

contract = Contract("evidence")

_index = Table("evidence", "index", tuple[int, int, int, str])
"""By order, facet, start and position: the position, start, end and kind. See `_facet`."""
_widest_ms = Table("evidence", "widest", int)
"""By order: the longest span of its batches, which is how far back a search by time must look."""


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


@contract.export("notary", payload="any")
def submit(call: Call, batch: Batch) -> Accepted:
    state, vehicle, order, position = call.state, call.signer.name, batch.order, call.position
    _require_writer(call, order)
    span_ms = batch.end_ms - batch.start_ms
    if span_ms < 0 or (span_ms > MAX_BATCH_SPAN_MS and batch.count > 1):
        raise Refused("bad-span", f"a batch of several records spans 0 to {MAX_BATCH_SPAN_MS:,} ms, not {span_ms:,}")
    if span_ms and span_ms > (_widest_ms.get(state, order) or 0):
        _widest_ms.set(state, (order,), span_ms)
    row = (position, batch.start_ms, batch.end_ms, batch.kind)
    for facet in (_facet(None, None), _facet(vehicle, None), _facet(None, batch.kind)):
        _index.set(state, (order, facet, batch.start_ms, position), row)
    payloads.expect(call, order)
    call.link(order_topic(order))
    after_ms = call.block.checkpoint_time_ms(batch.anchor_size, batch.anchor_root)
    return Accepted(vehicle, after_ms, streams.place(call, batch))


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
