"""Each batch's place in the stream of the process that wrote it, so that gaps and rival batches show."""

from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.storage import Table
from wayseal_protocol.batch import Batch

_ends = Table("streams", "end", tuple[int, bytes])
"""By vehicle and stream: the sequence number after its furthest batch, and that batch's id."""
_spans = Table("streams", "span", tuple[int, bytes, bytes])
"""By vehicle, stream and the sequence number after a batch: its first number, id and `previous`. None overlap."""


def place(call: Call, batch: Batch) -> bytes:
    """Give a batch its place. If another contradicts it, return that one's id instead."""
    stream, stop = (call.signer.name, batch.stream), batch.first + batch.count
    end = _ends.get(call.state, *stream) or (0, b"")
    if end != (batch.first, batch.previous) and (rival := _rival(call, batch)):
        return rival
    _spans.set(call.state, (*stream, stop), (batch.first, call.transaction, batch.previous))
    if stop > end[0]:
        _ends.set(call.state, stream, (stop, call.transaction))
    return b""


def _rival(call: Call, batch: Batch) -> bytes:
    stream, stop = (call.signer.name, batch.stream), batch.first + batch.count
    before = _spans.get(call.state, *stream, batch.first)
    if before and before[1] != batch.previous:
        return before[1]
    for _, (first, id, previous) in _spans.scan(call.state, stream, encode_key((batch.first + 1,)), 1):
        if first < stop or (first == stop and previous != call.transaction):
            return id
    return b""
