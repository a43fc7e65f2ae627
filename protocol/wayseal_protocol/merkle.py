"""RFC 6962 Merkle trees over SHA-256.

A tree of any size is a row of perfect subtrees, one for each set bit of the size. Those never change once
complete, so a store keeps them by (level, index), and every root and proof is folded from them.
"""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from wayseal_protocol.errors import Unproved
from wayseal_protocol.wire import Bytes

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()

Subtrees = Callable[[int, int], bytes]
"""Gives the hash of the perfect subtree of 2**level leaves that is the index-th at its level."""


def leaf_hash(leaf: Bytes) -> bytes:
    state = sha256(b"\x00")
    state.update(leaf)
    return state.digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def _fold(peaks: Sequence[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    root = peaks[-1]
    for peak in peaks[-2::-1]:
        root = node_hash(peak, root)
    return root


def _peaks(subtrees: Subtrees, start: int, stop: int) -> list[bytes]:
    peaks = []
    while start < stop:
        level = (stop - start).bit_length() - 1
        peaks.append(subtrees(level, start >> level))
        start += 1 << level
    return peaks


class Frontier:
    """The right edge of a growing tree: enough to append to it and to compute its root."""

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    @classmethod
    def resume(cls, subtrees: Subtrees, size: int) -> "Frontier":
        frontier = cls()
        frontier.size, frontier._peaks = size, _peaks(subtrees, 0, size)
        return frontier

    def append(self, digest: bytes) -> list[bytes]:
        """Add a leaf's hash. Returns the subtrees that it completes, by level, starting with itself."""
        completed = [digest]
        carries = self.size
        while carries & 1:
            digest = node_hash(self._peaks.pop(), digest)
            completed.append(digest)
            carries >>= 1
        self._peaks.append(digest)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _fold(self._peaks)


class Tree:
    """Proofs in the tree of one size."""

    def __init__(self, subtrees: Subtrees, size: int) -> None:
        self.size = size
        self._subtrees = subtrees
        self._ragged: dict[int, bytes] = {}
        self._paths: dict[tuple[int, int], list[bytes]] = {}

    @classmethod
    def of(cls, leaf_hashes: Iterable[bytes]) -> "Tree":
        """A whole tree in memory."""
        levels = [list(leaf_hashes)]
        while len(row := levels[-1]) > 1:
            levels.append(list(map(node_hash, row[::2], row[1::2])))
        return cls(lambda level, index: levels[level][index], len(levels[0]))

    def _node(self, level: int, index: int) -> bytes:
        """The hash over the leaves under a node, which the tree's right edge may cut short."""
        start = index << level
        if start + (1 << level) <= self.size:
            return self._subtrees(level, index)
        if start not in self._ragged:
            self._ragged[start] = _fold(_peaks(self._subtrees, start, self.size))
        return self._ragged[start]

    def root(self) -> bytes:
        return self._node(self.size.bit_length(), 0)

    def _siblings(self, level: int, index: int) -> list[bytes]:
        """Remembered, since the paths of neighbouring leaves differ only at the bottom."""
        last = (self.size - 1) >> level
        if not last:
            return []
        if (above := self._paths.get((level + 1, index >> 1))) is None:
            above = self._paths[level + 1, index >> 1] = self._siblings(level + 1, index >> 1)
        return [self._node(level, index ^ 1), *above] if index ^ 1 <= last else above.copy()

    def inclusion(self, index: int) -> list[bytes]:
        return self._siblings(0, index)

    def consistency(self, old_size: int) -> list[bytes]:
        """The proof that the tree of `old_size` leaves, at least one, is a prefix of this one."""
        if old_size == self.size:
            return []
        level = _last_peak_level(old_size)
        index = (old_size - 1) >> level
        return ([self._subtrees(level, index)] if index else []) + self._siblings(level, index)


def _last_peak_level(size: int) -> int:
    return (size & -size).bit_length() - 1


def _sibling_is_left(index: int, last: int) -> list[bool]:
    sides = []
    while last:
        if index ^ 1 <= last:
            sides.append(bool(index & 1))
        index, last = index >> 1, last >> 1
    return sides


def check_inclusion(digest: bytes, index: int, size: int, path: Sequence[bytes], root: bytes) -> None:
    if not 0 <= index < size or len(digest) != HASH_BYTES:
        raise Unproved("bad-proof", f"a tree of {size} leaves has no such leaf at index {index}")
    sides = _sibling_is_left(index, size - 1)
    if len(sides) != len(path):
        raise Unproved("bad-proof", f"the inclusion proof has {len(path)} hashes where {len(sides)} are needed")
    for is_left, sibling in zip(sides, path, strict=True):
        digest = node_hash(sibling, digest) if is_left else node_hash(digest, sibling)
    if digest != root:
        raise Unproved("bad-proof", "the inclusion proof does not lead to the signed root")


def check_consistency(old_size: int, size: int, path: Sequence[bytes], old_root: bytes, root: bytes) -> None:
    if not 0 < old_size <= size:
        raise Unproved("bad-proof", f"no proof leads from a tree of {old_size} leaves to one of {size}")
    if old_size == size:
        if path or old_root != root:
            raise Unproved("bad-proof", "two trees of one size differ")
        return
    level = _last_peak_level(old_size)
    index = (old_size - 1) >> level
    # An old tree that is perfect is its own last peak, and the proof leaves it out.
    hashes = list(path) if index else [old_root, *path]
    sides = _sibling_is_left(index, (size - 1) >> level)
    if len(hashes) != len(sides) + 1:
        raise Unproved("bad-proof", "the consistency proof has the wrong number of hashes")
    old = new = hashes[0]
    for is_left, sibling in zip(sides, hashes[1:], strict=True):
        if is_left:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if old != old_root or new != root:
        raise Unproved("bad-proof", "the newer tree does not extend the older one")
