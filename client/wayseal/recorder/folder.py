"""The spool's folder, and what makes a change to it durable.

It has one SQLite database, whose synced commits make each change whole or absent after a power cut. A large payload's
body is a file of its own, synced before the row that names it.
"""

import errno
import fcntl
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, BinaryIO, Self

from wayseal.files import StrPath, sync_folder
from wayseal.profile import Profile
from wayseal.recorder.schema import FORMAT, SCHEMA
from wayseal_protocol.errors import Refused
from wayseal_protocol.formats import unknown_format
from wayseal_protocol.limits import MIB

_DATABASE, _BODIES, _WRITE_LOCK = "spool.db", "bodies", "write.lock"
_DISK_MARGIN, _BULK_DISK_MARGIN = 8 * MIB, 64 * MIB
"""The sync needs some disk to delete rows, and video must leave room for the events of a crash."""


class SpoolFull(Refused):
    """Nothing of the call that raised this was recorded."""


def _require_spool(path: Path) -> None:
    if not (path / _DATABASE).is_file():
        raise Refused("not-a-spool", f"{path} is not a spool: it has no {_DATABASE}")


def try_lock(file: BinaryIO) -> bool:
    """The lock lasts until the file is closed or its process dies."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Folder:
    """Safe between threads, and between processes that each open their own."""

    def __init__(self, path: StrPath, owner: Profile | None = None, limit: int | None = None) -> None:
        """With `owner`, the spool is made if it is missing, and must be that vehicle's if it is not."""
        self.path, self._limit = Path(path), limit
        self._bodies = self.path / _BODIES
        self._threads = RLock()
        if owner is None:
            _require_spool(self.path)
        with ExitStack() as stack, self._explained():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._bodies.mkdir(exist_ok=True)
            self._lock_file = stack.enter_context((self.path / _WRITE_LOCK).open("ab"))
            with self._alone():
                self._db = sqlite3.connect(self.path / _DATABASE, 60, isolation_level=None, check_same_thread=False)
                stack.callback(self._db.close)
                self._db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
                self.network, self.vehicle = self._claim(owner)
            self._resources = stack.pop_all()

    def _claim(self, owner: Profile | None) -> tuple[bytes, str]:
        ((format,),) = self.query("PRAGMA user_version")
        if format == 0:
            self._db.executescript(SCHEMA)
        elif format != FORMAT:
            raise unknown_format(f"the spool {self.path}", format, FORMAT)
        claim = (owner.genesis.digest, owner.name) if owner else None
        if rows := self.query("SELECT network, vehicle FROM spool"):
            if claim not in (None, rows[0]):
                raise Refused("wrong-spool", f"{self.path} is the spool of {rows[0][1]} in network {rows[0][0].hex()}")
            return rows[0][0], rows[0][1]
        if claim is None:
            raise Refused("not-a-spool", f"nothing was ever recorded to {self.path}")
        self._db.execute("INSERT INTO spool (network, vehicle) VALUES (?, ?)", claim)
        sync_folder(self.path)
        sync_folder(self.path.resolve().parent)
        return claim

    @classmethod
    @contextmanager
    def scratch_copy(cls, path: StrPath) -> Iterator[Self]:
        """To work through a recovered spool and leave it as it was found. Bodies are linked, not copied."""
        source = Path(path).resolve()
        _require_spool(source)
        with TemporaryDirectory(prefix="wayseal-") as folder:
            copy = Path(folder)
            (copy / _BODIES).mkdir()
            with ExitStack() as stack:
                with suppress(FileNotFoundError):
                    fcntl.flock(stack.enter_context((source / _WRITE_LOCK).open("rb")), fcntl.LOCK_SH)
                for name in (_DATABASE, f"{_DATABASE}-wal"):
                    with suppress(FileNotFoundError):
                        shutil.copyfile(source / name, copy / name)
                for body in (source / _BODIES).glob("*"):
                    if body.is_file() and not body.is_symlink():
                        (copy / _BODIES / body.name).symlink_to(body)
            try:
                with closing(cls(copy)) as spool:
                    yield spool
            except Refused as refusal:
                raise Refused(refusal.code, refusal.message.replace(folder, str(source))) from None

    def close(self) -> None:
        with self._threads:
            self._resources.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise self._full("its disk is full") from None
            raise Refused("spool-failed", f"the spool {self.path} cannot be used: {error}") from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise self._full("its disk is full") from None
            raise

    def _full(self, why: str) -> SpoolFull:
        return SpoolFull("spool-full", f"NOT RECORDED: the spool {self.path} is full: {why}. Sync it or make room")

    @contextmanager
    def _alone(self) -> Iterator[None]:
        # Writers queue on this lock, where SQLite's own would have them poll.
        with self._threads:
            if self._lock_file.closed:
                raise Refused("closed", "the spool has been closed")
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All that the block writes is on disk when it ends, or else none of it is."""
        with self._explained(), self._alone(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._threads, self._explained():
            return self._db.execute(statement, values).fetchall()

    def _write(self, statement: str, *values: object) -> None:
        with self.writing():
            self.query(statement, *values)

    @property
    def size(self) -> int:
        return int(self.query("SELECT bytes FROM spool")[0][0])

    def require_room(self, size: int, *, bulk: bool, written: int = 0) -> None:
        """For `size` more bytes, of which `written` are on the disk already."""
        if self._limit is not None:
            limit = self._limit - (min(self._limit // 10, _BULK_DISK_MARGIN) if bulk else 0)
            if (used := self.size) + size > limit:
                what = "large records may fill it to" if bulk else "its limit is"
                raise self._full(f"it holds {used:,} bytes, this needs {size:,} more, and {what} {limit:,}")
        free = shutil.disk_usage(self.path).free
        if free - (size - written) < (_BULK_DISK_MARGIN if bulk else _DISK_MARGIN):
            raise self._full(f"its disk has {free:,} bytes free, and this needs {size:,} and a margin")

    @contextmanager
    def new_body(self) -> Iterator[BinaryIO]:
        """A file for a large payload's body. It is deleted after the block unless a batch names it by then."""
        path = self._bodies / secrets.token_hex(16)
        with self._explained(), ExitStack() as stack:
            stack.callback(self._drop_if_unnamed, path)
            with self._alone():
                file = stack.enter_context(path.open("xb+"))
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file

    def sync_body(self, file: BinaryIO) -> str:
        """Returns the name by which a batch can now refer to it."""
        os.fsync(file.fileno())
        sync_folder(self._bodies)
        return Path(file.name).name

    def open_body(self, name: str) -> BinaryIO:
        try:
            return self._body_path(name).open("rb")
        except OSError as error:
            raise Refused("damaged", f"the file {_BODIES}/{name} cannot be read: {error.strerror}") from None

    def _body_path(self, name: str) -> Path:
        # A recovered spool is not trusted, so its rows must not lead out of the folder.
        if not name.isalnum():
            raise Refused("damaged", "a batch names a file outside the spool")
        return self._bodies / name

    def _drop_if_unnamed(self, path: Path) -> None:
        if not self.query("SELECT 1 FROM batches WHERE body = ?", path.name):
            path.unlink(missing_ok=True)

    def drop_body(self, name: str | None) -> None:
        with suppress(Refused):
            if name:
                self._drop_if_unnamed(self._body_path(name))

    def sweep(self) -> None:
        """Delete the bodies that a killed process left before naming them, or after it had sent them."""
        with self._alone():
            named = {name for (name,) in self.query("SELECT body FROM batches WHERE body IS NOT NULL")}
            for path in self._bodies.iterdir():
                if path.name not in named and path.is_file():
                    with suppress(FileNotFoundError), path.open("rb") as file:
                        if try_lock(file):
                            path.unlink()
