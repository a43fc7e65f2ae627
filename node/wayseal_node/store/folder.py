"""The few file operations that durability rests on, behind an interface that a simulated disk can also offer."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from wayseal_protocol.wire import Bytes

_IOV_MAX = 1024
_BULK_BYTES = 512 << 10
_RECENT_BYTES = 2 << 20


class File(Protocol):
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes than asked for only at the end of the file."""

    def write(self, offset: int, parts: Sequence[Bytes]) -> None: ...

    def truncate(self, size: int) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...


class Folder(Protocol):
    def names(self) -> list[str]: ...

    def open(self, name: str) -> File:
        """Raises `FileNotFoundError`."""

    def create(self, name: str) -> File:
        """An empty file whose name will survive a power cut."""

    def remove(self, name: str) -> None: ...


def sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_directory(path.parent)


class DiskFile:
    def __init__(self, path: Path, flags: int) -> None:
        self._descriptor = os.open(path, flags, 0o600)
        self._has_bulk = False
        self._end = self._released = 0

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def write(self, offset: int, parts: Sequence[Bytes]) -> None:
        self._has_bulk |= max(map(len, parts), default=0) >= _BULK_BYTES
        for start in range(0, len(parts), _IOV_MAX):
            some = parts[start : start + _IOV_MAX]
            end = offset + sum(map(len, some))
            offset += os.pwritev(self._descriptor, some, offset)
            while offset < end:
                offset += os.pwrite(self._descriptor, b"".join(some)[offset - end :], offset)
        self._end = offset

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)

    def sync(self) -> None:
        sync_descriptor(self._descriptor)
        # Old evidence is seldom read, and video seldom soon. Both would push the ledger out of the page cache.
        cold = self._end if self._has_bulk else self._end - self._end % _RECENT_BYTES - _RECENT_BYTES
        if cold > self._released and sys.platform == "linux":
            os.posix_fadvise(self._descriptor, 0, cold, os.POSIX_FADV_DONTNEED)
            self._released = cold
        self._has_bulk = False

    def close(self) -> None:
        os.close(self._descriptor)


class DiskFolder:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._flags = os.O_RDONLY if read_only else os.O_RDWR

    def names(self) -> list[str]:
        return sorted(entry.name for entry in self.path.iterdir()) if self.path.is_dir() else []

    def open(self, name: str) -> File:
        return DiskFile(self.path / name, self._flags)

    def create(self, name: str) -> File:
        make_directory(self.path)
        file = DiskFile(self.path / name, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        sync_directory(self.path)
        return file

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            (self.path / name).unlink()
            sync_directory(self.path)
