"""LevelDB, with every checksum checked and its errors turned into ours."""

import errno
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from wayseal_contracts.state import Rows, Store
from wayseal_node.errors import Damage

if sys.version_info >= (3, 13):
    # plyvel itself has no wheels past 3.12.
    import plyvel_next as plyvel
else:
    import plyvel


class Database(Store, Protocol):
    def write(self, rows: Mapping[bytes, bytes | None], *, sync: bool = False) -> None:
        """All or nothing. None deletes."""

    def snapshot(self) -> AbstractContextManager[Store]: ...

    def close(self) -> None: ...


def _translate(error: Exception) -> Exception:
    reason = error.args[0]
    text = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
    if isinstance(error, plyvel.CorruptionError) or "No such file" in text or "Invalid argument" in text:
        return Damage(f"LevelDB reports: {text}")
    return OSError(errno.EIO, f"LevelDB reports: {text}")


class _Reader:
    def __init__(self, source: Any) -> None:
        self._source = source

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._source.get(key, verify_checksums=True)
        except plyvel.Error as error:
            raise _translate(error) from None
        return value

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        try:
            with self._source.iterator(start=start, stop=stop, verify_checksums=True) as rows:
                return list(islice(rows, limit))
        except plyvel.Error as error:
            raise _translate(error) from None


class LevelDb(_Reader):
    def __init__(self, path: Path, *, paranoid: bool = True) -> None:
        """Without `paranoid`, LevelDB skips damaged records in silence. Only an audit wants that, to name them."""
        if not (path / "CURRENT").exists() and any(path.glob("*.ldb")):
            # LevelDB would take the folder for a new one, and start from whatever its log holds.
            raise Damage("LevelDB's file CURRENT is missing")
        try:
            self._db = plyvel.DB(
                os.fsencode(path),
                create_if_missing=True,
                paranoid_checks=paranoid,
                # Most rows are hashes and signatures, and trying to compress them took a tenth of a busy node's time.
                compression=None,
                bloom_filter_bits=10,
                write_buffer_size=8 << 20,
                lru_cache_size=8 << 20,
                max_open_files=74,
            )
        except plyvel.Error as error:
            raise _translate(error) from None
        super().__init__(self._db)

    def write(self, rows: Mapping[bytes, bytes | None], *, sync: bool = False) -> None:
        try:
            batch = self._db.write_batch(sync=sync)
            put = batch.put
            for key, value in rows.items():
                if value is None:
                    batch.delete(key)
                else:
                    put(key, value)
            batch.write()
        except plyvel.Error as error:
            raise _translate(error) from None

    @contextmanager
    def snapshot(self) -> Iterator[Store]:
        with self._db.snapshot() as snapshot:
            yield _Reader(snapshot)

    def close(self) -> None:
        self._db.close()


def all_rows(store: Store, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
    while rows := store.scan(start, stop, 1024):
        yield from rows
        start = rows[-1][0] + b"\x00"
