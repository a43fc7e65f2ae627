"""A payload on its way into a file. It keeps what has arrived, so that a broken transfer resumes."""

import os
from pathlib import Path
from typing import Literal

from wayseal_node.store.folder import DiskFile, make_directory, sync_directory
from wayseal_protocol.errors import Unavailable, Unproved
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.payload import PayloadHasher, PayloadRef
from wayseal_protocol.wire import Bytes

Source = Literal["upload", "fetch"]
SOURCES: tuple[Source, ...] = ("upload", "fetch")

_SYNC_BYTES = CHUNK_BYTES
"""One sync of a whole large file would hold up the journal's syncs on the same disk."""


def received_bytes(path: Path, ref: PayloadRef) -> int:
    """Whole chunks only, and never the last: a transfer always ends with some bytes and a check."""
    try:
        return min(path.stat().st_size, ref.size - 1) // CHUNK_BYTES * CHUNK_BYTES
    except FileNotFoundError:
        return 0


class PartialFile:
    def __init__(self, path: Path, ref: PayloadRef, offset: int) -> None:
        make_directory(path.parent)
        self._path = path
        self._ref = ref
        self._file = DiskFile(path, os.O_RDWR | os.O_CREAT)
        self._hasher = PayloadHasher()
        self._synced = offset
        self._file.truncate(offset)
        for start in range(0, offset, CHUNK_BYTES):
            self._hasher.update(self._file.read(start, CHUNK_BYTES))

    @property
    def missing(self) -> int:
        return self._ref.size - self._hasher.size

    def write(self, data: Bytes) -> None:
        self._file.write(self._hasher.size, [data])
        self._hasher.update(data)
        if self._hasher.size - self._synced >= _SYNC_BYTES:
            self._file.sync()
            self._synced = self._hasher.size

    def finish(self, target: Path) -> None:
        if not self._path.exists():
            raise Unavailable("superseded", "the payload has meanwhile come another way, or has been erased")
        if self._hasher.finish() != self._ref.digest:
            self._path.unlink()
            raise Unproved("bad-payload", "the payload does not match the digest in its header")
        self._file.write(self._ref.size, [b"".join(self._hasher.chunk_hashes)])
        self._file.sync()
        self._path.replace(target)
        sync_directory(target.parent)
        # An upload that broke off here is of no more use once the payload has come from a peer, and the reverse.
        for source in SOURCES:
            target.with_suffix(f".{source}").unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()
