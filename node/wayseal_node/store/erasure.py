"""Taking payloads off the disk: those that have been erased, and copies that no block refers to."""

from collections.abc import Iterator

from wayseal_contracts.builtin import evidence, topics
from wayseal_contracts.keycode import encode_key
from wayseal_node.store import schema
from wayseal_node.store.database import all_rows
from wayseal_node.store.folder import File
from wayseal_node.store.frames import BadFrame, Place, filler, next_head, read_frames
from wayseal_node.store.journal import Journal
from wayseal_node.store.reader import Reader
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.transaction import read_header, transaction_id
from wayseal_protocol.wire import decode

_FILL = b"\xff"
"""Not zeros, which mark a write that a power cut tore."""


def erased_positions(reader: Reader, order: str, batch: bytes) -> Iterator[int]:
    """The leaves whose payloads an erasure may cover."""
    if batch:
        if (position := reader.position(batch)) is not None:
            yield position
        yield from evidence.hand_in_positions(reader.state(), batch)
        return
    count = 0
    while rows := topics.positions.scan(reader.state(), (order_topic(order),), encode_key((count + 1,)), 1024):
        count += len(rows)
        yield from (position for _, position in rows)


def _overwrite(file: File, start: int, stop: int) -> bool:
    changed = False
    for offset in range(start, stop, CHUNK_BYTES):
        fill = _FILL * min(CHUNK_BYTES, stop - offset)
        if file.read(offset, len(fill)) != fill:
            file.write(offset, [fill])
            changed = True
    return changed


def sweep(journal: Journal, reader: Reader, segment: int, applied: Place) -> list[range]:
    """Overwrite each payload in a segment, before `applied`, to which the ledger does not point.

    Returns the ranges that damage keeps it from reading.
    """
    unreadable, start, changed = [], Place(segment, 0), False
    with journal.open_segment(segment) as file:
        stop = min(applied.offset, file.size()) if segment == applied.segment else file.size()
        while start.offset < stop:
            try:
                for frame in read_frames(file, start):
                    for entry, places in zip(frame.entries, frame.payloads, strict=True):
                        for transaction, place in zip(entry.data.transactions, places, strict=True):
                            position = reader.position(transaction_id(transaction.header)) if place else None
                            if place and (position is None or reader.place(position) != place):
                                ref = read_header(transaction.header).payload
                                changed |= _overwrite(file, place.offset, place.offset + (ref.size if ref else 0))
                    start = frame.end
                    if start.offset >= stop:
                        break
            except BadFrame as bad:
                start = Place(segment, min(next_head(file, bad.place.offset) or stop, stop))
                unreadable.append(range(bad.place.offset, start.offset))
        if changed:
            file.sync()
    return unreadable


def positions_within(reader: Reader, segment: int, span: range) -> list[int]:
    rows = all_rows(reader.store, schema.PLACE, schema.table_end(schema.PLACE))
    places = ((schema.number_of(key), decode(row, Place, "payload place")) for key, row in rows)
    return [position for position, place in places if place.segment == segment and place.offset in span]


def blank_out(journal: Journal, segment: int, span: range) -> None:
    """Make a damaged range one valid, empty frame. The ledger has its entries; move its payloads first."""
    with journal.open_segment(segment) as file:
        head = filler(len(span))
        _overwrite(file, span.start + len(head), span.stop)
        file.write(span.start, [head])
        file.sync()
