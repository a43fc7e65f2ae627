"""How a header names the payload that lies outside the hash chain."""

from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from wayseal_protocol.limits import CHUNK_BYTES, MAX_PAYLOAD_BYTES
from wayseal_protocol.merkle import Tree, leaf_hash
from wayseal_protocol.wire import Bytes, Hash, Wire


class PayloadRef(Wire, frozen=True):
    digest: Hash
    size: Annotated[int, Meta(ge=1, le=MAX_PAYLOAD_BYTES)]
    inline: bool
    """Whether the payload travels beside its transaction. Otherwise it is uploaded once the header is ordered."""

    def names(self, payload: Bytes) -> bool:
        return len(payload) == self.size and payload_digest(payload) == self.digest


class PayloadHasher:
    """Computes a payload's digest from pieces of any size."""

    def __init__(self) -> None:
        self.size = 0
        self.chunk_hashes: list[bytes] = []
        self._chunk = sha256(b"\x00")

    def update(self, piece: Bytes) -> None:
        rest = memoryview(piece)
        while rest:
            room = CHUNK_BYTES - self.size % CHUNK_BYTES
            part, rest = rest[:room], rest[room:]
            self._chunk.update(part)
            self.size += len(part)
            if len(part) == room:
                self.chunk_hashes.append(self._chunk.digest())
                self._chunk = sha256(b"\x00")

    def finish(self) -> bytes:
        if self.size % CHUNK_BYTES:
            self.chunk_hashes.append(self._chunk.digest())
        return Tree.of(self.chunk_hashes).root()


def payload_digest(payload: Bytes) -> bytes:
    if 0 < len(payload) <= CHUNK_BYTES:
        return leaf_hash(payload)
    hasher = PayloadHasher()
    hasher.update(payload)
    return hasher.finish()
