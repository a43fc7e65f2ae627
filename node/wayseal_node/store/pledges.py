"""The small file of what a node has promised: its term and vote, and the last checkpoint that it signed.

These stay out of LevelDB, where one flipped bit can silently bring back an older value. The file holds two equal
copies, each within one sector, written together. After a power cut each is whole, old or new; after a flipped bit
the other is intact. Either way the newest valid copy is no older than anything that the node has said.
"""

from typing import Literal
from zlib import crc32

from msgspec.structs import replace

from wayseal_consensus.state import Ballot
from wayseal_node.errors import CannotRun
from wayseal_node.store.folder import Folder
from wayseal_protocol.wire import Wire, decode, encode

NAME = "pledges"
_SECTOR_BYTES = 512
_COPY_OFFSETS = (0, 4096)


class Signed(Wire, frozen=True):
    height: int = 0
    size: int = 0
    root: bytes = b""
    epoch: int = 0
    log_line: bytes = b""
    """The leader's signature of that checkpoint: half the proof, should it ever sign a conflicting one."""


class _Record(Wire, frozen=True):
    format: Literal[1]
    serial: int
    ballot: Ballot
    signed: Signed


def _image(record: _Record) -> bytes:
    body = encode(record)
    copy = crc32(body).to_bytes(4) + len(body).to_bytes(2) + body
    assert len(copy) <= _SECTOR_BYTES
    return copy.ljust(_COPY_OFFSETS[1], b"\x00") + copy


def _parse(copy: bytes) -> _Record | None:
    body = copy[6 : 6 + int.from_bytes(copy[4:6])]
    return decode(body, _Record, "`pledges` file") if body and crc32(body).to_bytes(4) == copy[:4] else None


class Pledges:
    def __init__(self, folder: Folder) -> None:
        advice = "it must not vote again under this name. Replace it with a new node that has new keys"
        try:
            self._file = folder.open(NAME)
        except FileNotFoundError:
            raise CannotRun("pledges-lost", f"the node's `{NAME}` file is missing, so {advice}") from None
        copies = [_parse(self._file.read(offset, _SECTOR_BYTES)) for offset in _COPY_OFFSETS]
        first, size = copies[0], _COPY_OFFSETS[1]
        self.intact = first is not None and None not in copies and self._file.read(0, size) == _image(first)[:size]
        if not any(copies):
            self._file.close()
            raise CannotRun("pledges-lost", f"the node's `{NAME}` file is damaged, so {advice}")
        self._record = max(filter(None, copies), key=lambda record: record.serial)

    @staticmethod
    def create(folder: Folder) -> None:
        """Only for a node whose keys are new."""
        file = folder.create(NAME)
        file.write(0, [_image(_Record(1, 0, Ballot(), Signed()))])
        file.sync()
        file.close()

    @property
    def ballot(self) -> Ballot:
        return self._record.ballot

    @property
    def signed(self) -> Signed:
        return self._record.signed

    def save(self, ballot: Ballot | None = None, signed: Signed | None = None) -> None:
        old = self._record
        record = replace(old, serial=old.serial + 1, ballot=ballot or old.ballot, signed=signed or old.signed)
        self._file.write(0, [_image(record)])
        self._file.sync()
        self._record = record

    def close(self) -> None:
        self._file.close()
