"""Each batch's place in the stream of the process that wrote it, so that gaps and rival batches show."""

from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.batch import END_OF_TRIP, HEARTBEAT, Batch
from wayseal_protocol.fleet import Gap, OpenTrip

_SEEN_STEP_MS = 1000
"""`seen` may lag by this much, which spares a busy stream a write for each batch."""

_ends = Table("streams", "end", tuple[int, bytes, int])
"""By vehicle and stream: the sequence number after its furthest batch, that batch's id, and when it set `seen`."""
_spans = Table("streams", "span", tuple[int, bytes, bytes])
"""By vehicle, stream and the sequence number after a batch: its first number, id and `previous`. None overlap."""
_unplaced = Table("streams", "unplaced", bytes)
"""By a batch's id: the batch that contradicts it."""
_ended = Table("streams", "ended", bool)
gaps = Table("streams", "gap", Gap)
open_trips = Table("streams", "trip", OpenTrip)
"""All three by vehicle and stream."""
seen = Table("streams", "seen", int)
"""By vehicle: the time of the last block with a batch that it sent itself."""


def place(call: Call, vehicle: str, id: bytes, batch: Batch) -> bytes:
    """Give a batch its place. If another contradicts it, return that one's id instead."""
    state, stream, stop = call.state, (vehicle, batch.stream), batch.first + batch.count
    end, last, seen_ms = _ends.get(state, *stream) or (0, b"", 0)
    if call.block.time_ms >= seen_ms + _SEEN_STEP_MS and call.signer.name == vehicle:
        seen.set(state, (vehicle,), seen_ms := call.block.time_ms)
    if end != batch.first or last != batch.previous:
        if rival := _rival(state, vehicle, id, batch):
            _unplaced.set(state, (id,), rival)
            return rival
        _widen_gap(state, vehicle, batch, batch.first - end if stop > end else -batch.count)
    _spans.set(state, (*stream, stop), (batch.first, id, batch.previous))
    if stop > end:
        _ends.set(state, stream, (stop, id, seen_ms))
    if batch.kind == HEARTBEAT and not _ended.get(state, *stream):
        open_trips.set(state, stream, OpenTrip(batch.order, batch.stream, call.block.time_ms))
    elif batch.kind == END_OF_TRIP:
        _ended.set(state, stream, True)
        open_trips.delete(state, *stream)
    return b""


def placed(state: State, vehicle: str, id: bytes, batch: Batch) -> bytes | None:
    """What `place` answered for this batch, or None if it has not been asked."""
    span = _spans.get(state, vehicle, batch.stream, batch.first + batch.count)
    return b"" if span and span[1] == id else _unplaced.get(state, id)


def _rival(state: State, vehicle: str, id: bytes, batch: Batch) -> bytes:
    stream, stop = (vehicle, batch.stream), batch.first + batch.count
    before = _spans.get(state, *stream, batch.first)
    if before and before[1] != batch.previous:
        return before[1]
    for _, (first, other, previous) in _spans.scan(state, stream, encode_key((batch.first + 1,)), 1):
        if first < stop or (first == stop and previous != id):
            return other
    return b""


def _widen_gap(state: State, vehicle: str, batch: Batch, records: int) -> None:
    gap = gaps.get(state, vehicle, batch.stream)
    if records := records + (gap.records if gap else 0):
        gaps.set(state, (vehicle, batch.stream), Gap(batch.order, batch.stream, records))
    else:
        gaps.delete(state, vehicle, batch.stream)
