"""The journal's unit of writing. One frame is one write and one sync.

A frame is a fixed head, then its Raft entries without their payloads, then those payloads, then one closing byte.
The head and the entries have checksums. The payloads have none here, since their headers hold their digests; so one
can be overwritten, to erase it, and leave the frame whole.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from wayseal_consensus.messages import Entry
from wayseal_node.proposal import BlockEntry, Proposal
from wayseal_node.store.folder import File
from wayseal_protocol.formats import unknown_format
from wayseal_protocol.transaction import Transaction
from wayseal_protocol.wire import Wire, decode, encode

MAGIC = b"WSJ1"
"""Ends in the format's version. Later ones must keep the head's checksum, or this one cuts them away as damage."""

_CLOSE = b"\xff"
"""So that a frame's share of its last sector, however short, is all zeros only if it was never written."""

_FIELDS = struct.Struct(">4sIII")
_HEAD_BYTES = _FIELDS.size + 4
_SECTOR_BYTES = 512


class Place(Wire, frozen=True, order=True):
    """A position in the journal."""

    segment: int
    offset: int


class _Contents(Wire, frozen=True):
    first: int
    previous_term: int
    commit: int
    entries: list[BlockEntry]
    payload_sizes: list[list[int]]
    """For each transaction of each entry; 0 where no payload follows."""


class Frame(NamedTuple):
    start: Place
    end: Place
    first: int
    previous_term: int
    """Of the entry before `first`. If the journal has another there, a frame has been lost."""
    commit: int
    entries: list[BlockEntry]
    payloads: list[list[Place | None]]


class BadFrame(Exception):
    def __init__(self, place: Place, *, torn: bool) -> None:
        self.place = place
        self.torn = torn
        """Whether it looks like the file's last write, cut short by a power cut. If not, it is damage."""


def _locate(start: Place, contents: _Contents, contents_bytes: int, payload_bytes: int) -> Frame:
    offset, payloads = start.offset + _HEAD_BYTES + contents_bytes, []
    end = Place(start.segment, offset + payload_bytes)
    for sizes in contents.payload_sizes:
        places: list[Place | None] = []
        for size in sizes:
            places.append(Place(start.segment, offset) if size else None)
            offset += size
        payloads.append(places)
    return Frame(start, end, contents.first, contents.previous_term, contents.commit, contents.entries, payloads)


def build_frame(
    start: Place, first: int, previous_term: int, commit: int, entries: list[BlockEntry]
) -> tuple[Frame, list[bytes]]:
    bare, sizes, payloads = [], [], []
    for entry in entries:
        transactions = entry.data.transactions
        stripped = [Transaction(each.header, each.signature) for each in transactions]
        bare.append(Entry(entry.term, entry.weight, Proposal(entry.data.time_ms, stripped)))
        sizes.append([len(each.payload or b"") for each in transactions])
        payloads += [each.payload for each in transactions if each.payload]
    contents = _Contents(first, previous_term, commit, bare, sizes)
    body = encode(contents)
    payloads.append(_CLOSE)
    payload_bytes = sum(map(len, payloads))
    return _locate(start, contents, len(body), payload_bytes), [_head(body, payload_bytes), body, *payloads]


def _head(body: bytes, payload_bytes: int) -> bytes:
    fields = _FIELDS.pack(MAGIC, len(body), payload_bytes, crc32(body))
    return fields + crc32(fields).to_bytes(4)


def filler(size: int) -> bytes:
    """The start of an empty frame of that size, whose rest must be 0xFF. Any real frame is larger than this start."""
    body = encode(_Contents(0, 0, 0, [], []))
    return _head(body, size - _HEAD_BYTES - len(body)) + body


def has_blank_sector(file: File, start: int, stop: int) -> bool:
    """Whether a sector that this range touches is all zeros from `start` on, as one that was never written is."""
    data = file.read(start, stop - start + -stop % _SECTOR_BYTES)
    edges = [0, *range(-start % _SECTOR_BYTES or _SECTOR_BYTES, len(data), _SECTOR_BYTES), len(data)]
    return any(data.count(0, low, high) == high - low for low, high in pairwise(edges))


def _parse_head(head: bytes) -> tuple[int, int, int] | None:
    fields = head[: _FIELDS.size]
    if len(head) < _HEAD_BYTES or not head.startswith(MAGIC[:-1]) or crc32(fields).to_bytes(4) != head[_FIELDS.size :]:
        return None
    magic, body_bytes, payload_bytes, checksum = _FIELDS.unpack(fields)
    if magic != MAGIC:
        raise unknown_format("the journal", magic[-1] - ord("0"), int(MAGIC[-1:]))
    return body_bytes, payload_bytes, checksum


def next_head(file: File, offset: int) -> int | None:
    """Where the next valid head after `offset` lies, found by search."""
    window = 1 << 20
    for start in range(offset + 1, file.size(), window):
        data = file.read(start, window + _HEAD_BYTES)
        at = -1
        while (at := data.find(MAGIC, at + 1)) >= 0:
            if _parse_head(data[at : at + _HEAD_BYTES]):
                return start + at
    return None


def read_frames(file: File, start: Place) -> Iterator[Frame]:
    """The frames of one segment from `start` on. Raises `BadFrame` at the first that is not whole."""
    size = file.size()
    while (offset := start.offset) < size:
        head = _parse_head(file.read(offset, _HEAD_BYTES))
        if head is None:
            unwritten = size - offset < _HEAD_BYTES or has_blank_sector(file, offset, offset + _HEAD_BYTES)
            raise BadFrame(start, torn=unwritten and next_head(file, offset) is None)
        body_bytes, payload_bytes, checksum = head
        body_end = offset + _HEAD_BYTES + body_bytes
        if (end := body_end + payload_bytes) > size:
            raise BadFrame(start, torn=True)
        body = file.read(offset + _HEAD_BYTES, body_bytes)
        if crc32(body) != checksum:
            raise BadFrame(start, torn=end == size and has_blank_sector(file, offset, body_end))
        if file.read(end - 1, 1) != _CLOSE:
            raise BadFrame(start, torn=end == size and has_blank_sector(file, offset, end))
        frame = _locate(start, decode(body, _Contents, "journal frame"), body_bytes, payload_bytes)
        yield frame
        start = frame.end
