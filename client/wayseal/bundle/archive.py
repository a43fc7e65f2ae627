"""A bundle's ZIP file: writing one with its index, and reading one that an adversary may have made."""

import re
import stat
import struct
import time
import zlib
from collections.abc import Iterator
from hashlib import sha256
from itertools import pairwise
from typing import IO, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from wayseal.bundle.layout import BATCHES, CONTENTS, INDEX, LOG, SEALS
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.limits import CHUNK_BYTES, MIB

MAX_INFLATION = 20
"""How many times the ZIP's size the members that are not records may unpack to, beyond `_FREE_BYTES`."""
_FREE_BYTES = 64 * MIB
_ENCRYPTED = 0x41
_DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError, struct.error)
_LITTER = re.compile(r"(.*/)?(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)")
"""What file managers leave in a folder that they have shown."""
_LANDMARK = re.compile(rf"(.*/)?({re.escape(CONTENTS)}|{INDEX}|({BATCHES}|{LOG}|{SEALS})[0-9a-f]{{64}}\.tlog-proof)")


class Packer:
    """Members are stored as they are: most of a bundle is video and hashes, which do not compress."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._date = max(time.gmtime()[:6], (1980, 1, 1, 0, 0, 0))
        self.digests: dict[str, bytes] = {}

    def add(self, member: str, data: bytes) -> None:
        """A leaf about two topics is offered twice, and kept once."""
        if member not in self.digests:
            with self.open(member, len(data), sha256(data).digest()) as sink:
                sink.write(data)

    def open(self, member: str, size: int, digest: bytes) -> IO[bytes]:
        info = ZipInfo(member, self._date)
        info.file_size, info.external_attr = size, (stat.S_IFREG | 0o600) << 16
        self.digests[member] = digest
        return self._archive.open(info, "w")


class Archive:
    """The members by the names that they were exported with, however the ZIP has been packed since."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        size = file.seek(0, 2)
        try:
            self._zip = ZipFile(file)
        except (*_DAMAGE, OSError) as error:
            raise Refused("bad-zip", f"{path} is not a ZIP file, or is cut short or damaged: {error}") from None
        self._allowance = _FREE_BYTES + MAX_INFLATION * size
        infos = _named_files(self._zip.infolist())
        self.litter = [name for name in infos if _LITTER.fullmatch(name)]
        for name in self.litter:
            del infos[name]
        folder = min((match[1] or "" for match in map(_LANDMARK.fullmatch, infos) if match), key=len, default=None)
        if folder is None:
            raise Refused("not-a-bundle", f"{path} is a ZIP file, but not a Wayseal bundle")
        # A stray file beside the bundle's folder keeps a name that no member can have.
        self._infos = {name[len(folder) :] if name.startswith(folder) else "/" + name: i for name, i in infos.items()}

    def __contains__(self, member: str) -> bool:
        return member in self._infos

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def size(self, member: str) -> int:
        return self._infos[member].file_size

    def pieces(self, member: str) -> Iterator[bytes]:
        """At most `size` bytes. The caller has bounded that, by what a vehicle signed for."""
        try:
            with self._zip.open(self._infos[member]) as source:
                while piece := source.read(CHUNK_BYTES):
                    yield piece
        except (*_DAMAGE, OSError) as error:
            raise Unproved("altered", f"it does not unpack: {error}") from None

    def read(self, member: str, limit: int) -> bytes:
        """For a member whose size nobody has signed for."""
        if (size := self.size(member)) > limit:
            raise Unproved("altered", f"it has {size:,} bytes, more than the {limit:,} that it can have")
        self._allowance -= size
        if self._allowance < 0:
            raise Refused("zip-bomb", f"the ZIP's proofs unpack to more than {MAX_INFLATION} times its size")
        return b"".join(self.pieces(member))


def _named_files(infos: list[ZipInfo]) -> dict[str, ZipInfo]:
    """Refuses a ZIP that two programs could unpack differently, or that unpacks without bound."""
    for first, second in pairwise(sorted(infos, key=lambda info: info.header_offset)):
        if first.header_offset + first.compress_size >= second.header_offset:
            raise Refused("zip-bomb", f"the ZIP's members {first.filename} and {second.filename} overlap")
    files, seen = {}, set()
    for info in infos:
        name = info.filename.replace("\\", "/").removeprefix("./")
        if name.endswith("/") or not name:
            continue
        if name.casefold() in seen:
            raise Refused("bad-zip", f"the ZIP has two members called {name}")
        if stat.S_ISLNK(info.external_attr >> 16):
            raise Refused("bad-zip", f"the ZIP's member {name} is a link, not a file")
        if info.flag_bits & _ENCRYPTED:
            raise Refused("bad-zip", f"the ZIP's member {name} is encrypted; unpack it and zip it with no password")
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Refused("bad-zip", f"the ZIP's member {name} is neither stored nor deflated; zip it again plainly")
        seen.add(name.casefold())
        files[name] = info
    return files
