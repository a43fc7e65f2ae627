"""Keeping a reserve on the disk, so that a node that refuses new evidence can still vote, sign, serve and erase."""

import shutil
import time
from pathlib import Path

from wayseal_protocol.errors import Unavailable
from wayseal_protocol.limits import MIB

_CHECK_S = 0.25


class Room:
    def __init__(self, name: str, path: Path, reserve_mib: int) -> None:
        self._name = name
        self._path = path
        self._reserve = reserve_mib * MIB
        self._checked_at = -_CHECK_S
        self._free = 0

    @property
    def free_bytes(self) -> int:
        if time.monotonic() - self._checked_at >= _CHECK_S:
            self._checked_at, self._free = time.monotonic(), shutil.disk_usage(self._path).free
        return self._free

    def has(self, size: int = 0) -> bool:
        return self.free_bytes - size >= self._reserve

    def require(self, size: int = 0) -> None:
        if not self.has(size):
            raise Unavailable("disk-full", f"the disk of {self._name} is full: {self._free // MIB:,} MiB are free")
