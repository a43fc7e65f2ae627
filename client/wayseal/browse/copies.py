"""Verified copies of records, for a player that seeks. They have no name on the disk, so none outlives the process."""

import asyncio
import os
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import BinaryIO

from wayseal.parts import Parts
from wayseal.transfers import no_progress

_MAX_COPIES, _MAX_BYTES = 64, 4 << 30
"""The newest is kept whatever its size."""


@dataclass(frozen=True)
class _Copy:
    file: BinaryIO
    size: int
    fetching: asyncio.Task[object]


def reopened(file: BinaryIO) -> BinaryIO:
    """It stays readable, with `os.pread`, when the original is closed."""
    return os.fdopen(os.dup(file.fileno()), "rb")


class Copies:
    def __init__(self, parts: Parts) -> None:
        self._reader = parts.reader
        self._copies: dict[str, _Copy] = {}

    async def _fetch(self, record: str, file: BinaryIO) -> None:
        await self._reader.copy(record, file, no_progress)
        file.flush()

    def _make_room(self, size: int) -> None:
        for record in [record for record, each in self._copies.items() if each.fetching.done()]:
            held = sum(each.size for each in self._copies.values())
            if len(self._copies) >= _MAX_COPIES or held + size > _MAX_BYTES:
                self._copies.pop(record).file.close()

    async def open(self, record: str, size: int) -> BinaryIO:
        """Returns once every byte has been verified. The caller closes the file."""
        while True:
            if record not in self._copies:
                self._make_room(size)
                file = TemporaryFile()  # noqa: SIM115
                self._copies[record] = _Copy(file, size, asyncio.create_task(self._fetch(record, file)))
            copy = self._copies[record]
            try:
                await asyncio.shield(copy.fetching)
            except Exception:
                if self._copies.get(record) is copy:
                    self._copies.pop(record).file.close()
                raise
            # Another record may have taken its room before this caller's turn came.
            if not copy.file.closed:
                return reopened(copy.file)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.fetching.cancel()
            copy.file.close()
