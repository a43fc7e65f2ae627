"""The keys and rows of a chain's LevelDB.

Keys that start with a capital letter are replicated: every node that has applied a block has the same rows. The
rest are the node's own.
"""

from typing import Literal

from wayseal_node.store.frames import Place
from wayseal_protocol.wire import Wire

FORMAT: Literal[1] = 1

BLOCK = b"B"
"""Height: `BlockRow`."""
LEAF = b"L"
"""Position: the leaf."""
STATE = b"S"
"""A contract's key: its value."""
SUBTREE = b"T"
"""Index of its last leaf, and level: the hash."""
TRANSACTION = b"X"
"""Id: position."""
BLOCK_END = b"Z"
"""Tree size: the height of the block that ends there."""
REPLICATED = (b"A", b"[")

CHECKPOINT = b"c"
"""Tree size: the cosigned note."""
DIRTY = b"d"
"""A segment of the journal that holds an erased payload."""
ERASING = b"e"
"""Position of an erasure that is not yet carried out here: its order and batch."""
FORK = b"f"
"""Digest of a note: `Fork`."""
MAX_FORKS = 64
PLACE = b"p"
"""Position: the `Place` in the journal of an inline payload. Without one, a payload is a file of its own."""
SWEPT = b"s"
"""The first segment of the journal that may still hold payloads to which no block refers."""
TIP = b"t"
WANTED = b"w"
"""Position: a payload to fetch or to vouch for. The value is `INLINE` or `UPLOADED`."""
INLINE, UPLOADED = b"i", b"u"


def key(table: bytes, number: int) -> bytes:
    return table + number.to_bytes(8)


def number_of(key: bytes) -> int:
    return int.from_bytes(key[1:9])


def table_end(table: bytes) -> bytes:
    return bytes([table[0] + 1])


def subtree_key(level: int, index: int) -> bytes:
    # In the order in which subtrees complete, so that LevelDB never has to merge old tables with new ones.
    return b"%b%b%c" % (SUBTREE, (((index + 1) << level) - 1).to_bytes(8), level)


class BlockRow(Wire, frozen=True):
    height: int
    term: int
    first: int
    """The position of its first leaf."""
    size: int
    root: bytes
    time_ms: int
    closing: bytes
    """The hash of its closing leaf."""


class Tip(Wire, frozen=True):
    format: Literal[1]
    network: bytes
    height: int
    resume: Place
    """Every entry after this block lies at or after this place."""


class Fork(Wire, frozen=True):
    """A checkpoint that a leader signed and that this node's history contradicts."""

    note: bytes
    own_note: bytes
    """The last checkpoint that this node cosigned, with its leader's signature."""
    own_root: bytes
    """This node's root at the size of `note`."""
