"""Sealed and signed batches that wait for the network.

They are rows of one SQLite database, whose synced commits make each change whole or absent after a power cut. A large
payload's body is a file of its own, synced before the row that names it. A row is deleted only on a verified receipt,
and sending a transaction twice records it once, so a cut at any moment neither loses nor repeats a batch.
"""

import errno
import fcntl
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, BinaryIO, Literal, NamedTuple

from wayseal.files import StrPath
from wayseal.known_orders import STANDING, check_label
from wayseal.profile import Profile
from wayseal.recorder.schema import FORMAT, SCHEMA
from wayseal.stream import Position
from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import MIB
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.transaction import Transaction

State = Literal["held", "waiting", "uploading", "refused", "damaged"]

EVERY_BATCH = (1 << 63) - 1

_DATABASE, _BODIES, _WRITE_LOCK = "spool.db", "bodies", "write.lock"
_COLUMNS = "number, trip, label, records, bytes, body, upload, header, signature, payload"
_REMEMBERED_FILES = 100_000
_DISK_MARGIN, _BULK_DISK_MARGIN = 8 * MIB, 64 * MIB
"""The sync needs some disk to delete rows, and video must leave room for the events of a crash."""


class SpoolFull(Refused):
    """Nothing of the call that raised this was recorded."""


class Entry(NamedTuple):
    number: int | None
    """None until it is in the spool."""
    trip: bytes
    label: str
    records: int
    size: int
    body: str | None
    upload: bytes | None
    header: bytes
    signature: bytes
    payload: bytes

    @property
    def transaction(self) -> Transaction:
        return Transaction(self.header, self.signature, None if self.body else self.payload)


class FileRow(NamedTuple):
    batch: int
    record: str | None
    samples: int


@dataclass(frozen=True, slots=True)
class Backlog:
    """The batches of one order that are in one state, for one reason."""

    order: str
    state: State
    batches: int
    records: int
    size: int
    problem: str | None


@dataclass(frozen=True, slots=True)
class SpoolStatus:
    vehicle: str
    size: int
    backlog: list[Backlog]
    sync_problem: str | None
    """Why the sync last stopped, until it next reaches the nodes."""


def default_spool(profile: Profile) -> Path:
    return profile.path / "spool"


def spool_status(spool: StrPath | Profile) -> SpoolStatus:
    """Of a folder, which takes no key, or of a profile's own spool, which is empty until it is first used."""
    if isinstance(spool, Profile):
        if not default_spool(spool).exists():
            return SpoolStatus(spool.name, 0, [], None)
        spool = default_spool(spool)
    with closing(Spool(spool)) as opened:
        return opened.status()


def redirect_held(path: StrPath, order: str, to: str) -> int:
    """Give what is held for a mistaken order to another, or to "standing". Returns the number of records."""
    with closing(Spool(path)) as spool:
        return spool.redirect(check_label(order), check_label(to))


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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


class Spool:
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
            raise Refused("unknown-format", f"the spool {self.path} has format {format}; only {FORMAT} is known")
        claim = (owner.genesis.digest, owner.name) if owner else None
        if rows := self.query("SELECT network, vehicle FROM spool"):
            if claim not in (None, rows[0]):
                raise Refused("wrong-spool", f"{self.path} is the spool of {rows[0][1]} in network {rows[0][0].hex()}")
            return rows[0][0], rows[0][1]
        if claim is None:
            raise Refused("not-a-spool", f"nothing was ever recorded to {self.path}")
        self._db.execute("INSERT INTO spool (network, vehicle) VALUES (?, ?)", claim)
        _sync_folder(self.path)
        _sync_folder(self.path.resolve().parent)
        return claim

    @classmethod
    @contextmanager
    def scratch_copy(cls, path: StrPath) -> Iterator["Spool"]:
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
        _sync_folder(self._bodies)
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

    def drop_body(self, entry: Entry) -> None:
        with suppress(Refused):
            if entry.body:
                self._drop_if_unnamed(self._body_path(entry.body))

    def sweep(self) -> None:
        """Delete the bodies that a killed process left before naming them, or after it had sent them."""
        with self._alone():
            named = {name for (name,) in self.query("SELECT body FROM batches WHERE body IS NOT NULL")}
            for path in self._bodies.iterdir():
                if path.name not in named and path.is_file():
                    with suppress(FileNotFoundError), path.open("rb") as file:
                        if try_lock(file):
                            path.unlink()

    # These are parts of a change, and belong inside `writing`.

    def put(self, entry: Entry, state: State) -> int:
        """Add a batch, or replace the one with its number."""
        self.query("DELETE FROM batches WHERE number = ?", entry.number)
        self.query(f"INSERT INTO batches (state, {_COLUMNS}) VALUES (?{', ?' * len(entry)})", state, *entry)
        return int(self.query("SELECT last_insert_rowid()")[0][0])

    def position(self, stream: bytes) -> Position:
        rows = self.query("SELECT * FROM streams WHERE id = ?", stream)
        return Position(*rows[0]) if rows else Position(stream)

    def advance(self, position: Position, *, ended: bool = False) -> None:
        if ended:
            self.query("DELETE FROM streams WHERE id = ?", position.stream)
        else:
            self.query("REPLACE INTO streams VALUES (?, ?, ?)", *position)

    def note_file(self, tag: bytes, batch: int, record: str | None) -> None:
        self.query("INSERT INTO files (batch, tag, record) VALUES (?, ?, ?)", batch, tag, record)
        if batch % 1024 == 0:
            oldest = "SELECT batch FROM files ORDER BY batch DESC LIMIT 1 OFFSET ?"
            self.query(f"DELETE FROM files WHERE batch <= ({oldest})", _REMEMBERED_FILES)

    def name_file(self, batch: int, record: str) -> None:
        self.query("UPDATE files SET record = ? WHERE batch = ?", record, batch)

    def note_samples(self, tag: bytes, count: int) -> None:
        self.query("UPDATE files SET samples = ? WHERE tag = ?", count, tag)

    def mark(self, entry: Entry, state: State, problem: str | None = None, upload: bytes | None = None) -> None:
        change = "UPDATE batches SET state = ?, problem = ?, upload = ? WHERE number = ?"
        self.query(change, state, problem, upload, entry.number)

    def note_anchor(self, anchor: Checkpoint) -> None:
        change = "UPDATE spool SET anchor_size = ?, anchor_root = ? WHERE anchor_size < ?"
        self.query(change, anchor.size, anchor.root, anchor.size)

    def remove(self, entry: Entry) -> None:
        self.query("DELETE FROM batches WHERE number = ?", entry.number)

    # These stand alone.

    def file(self, tag: bytes) -> FileRow | None:
        rows = self.query("SELECT batch, record, samples FROM files WHERE tag = ?", tag)
        return FileRow(*rows[0]) if rows else None

    def anchor(self) -> Checkpoint:
        return Checkpoint("", *self.query("SELECT anchor_size, anchor_root FROM spool")[0])

    def sync_problem(self) -> str | None:
        problem: str | None = self.query("SELECT sync_problem FROM spool")[0][0]
        return problem

    def set_sync_problem(self, problem: str | None) -> None:
        self._write("UPDATE spool SET sync_problem = ? WHERE sync_problem IS NOT ?", problem, problem)

    def last_number(self) -> int:
        return int(self.query("SELECT coalesce(max(number), 0) FROM batches")[0][0])

    def oldest(self, state: State, count: int, up_to: int) -> list[Entry]:
        select = f"SELECT {_COLUMNS} FROM batches WHERE state = ? AND number <= ? ORDER BY number LIMIT ?"
        return [Entry(*row) for row in self.query(select, state, up_to, count)]

    def is_sent(self, up_to: int) -> bool:
        return not self.query("SELECT 1 FROM batches WHERE number <= ? LIMIT 1", up_to)

    def is_settled(self, up_to: int) -> bool:
        """Whether every batch up to that number has been sent, or has a problem that waiting may not solve."""
        unsent = "state IN ('waiting', 'uploading') OR (state = 'held' AND problem IS NULL)"
        return not self.query(f"SELECT 1 FROM batches WHERE ({unsent}) AND number <= ? LIMIT 1", up_to)

    def held(self, trip: bytes, label: str, count: int) -> list[Entry]:
        select = (
            f"SELECT {_COLUMNS} FROM batches WHERE state = 'held' AND trip = ? AND label = ? ORDER BY number LIMIT ?"
        )
        return [Entry(*row) for row in self.query(select, trip, label, count)]

    def held_trips(self, up_to: int) -> Sequence[tuple[bytes, str]]:
        """Each with its label."""
        select = "SELECT trip, label FROM batches INDEXED BY held_by_trip WHERE state = 'held' GROUP BY 1, 2"
        return self.query(f"{select} HAVING min(number) <= ? ORDER BY min(number)", up_to)

    def explain_held(self, trip: bytes, label: str, problem: str) -> None:
        rows = "state = 'held' AND trip = ? AND label = ? AND problem IS NOT ?"
        self._write(f"UPDATE batches SET problem = ? WHERE {rows}", problem, trip, label, problem)

    def redirect(self, label: str, to: str) -> int:
        """Give the batches held for one order to another. Returns how many records they have."""
        with self.writing():
            rows = "state = 'held' AND label = ?"
            ((records,),) = self.query(f"SELECT sum(records) FROM batches WHERE {rows}", label)
            if not records:
                what = "the standing order" if label == STANDING else f"order {label}"
                raise Refused("nothing-held", f"nothing is held for {what}; a signed batch cannot change its order")
            self.query(f"UPDATE batches SET label = ?, problem = NULL WHERE {rows}", to, label)
        return int(records)

    def retry_refused(self) -> None:
        self._write("UPDATE batches SET state = 'waiting' WHERE state = 'refused'")

    def start_over(self, *, opened: bool) -> None:
        """For another sender, who cannot go on with the uploads that the vehicle began.

        `opened` says whether held batches have been tried with the vehicle's key, and so have their own problems.
        """
        self._write("UPDATE batches SET state = 'waiting', upload = NULL WHERE state = 'uploading'")
        problem = "the vehicle never learnt the order's key, so handing this in takes the vehicle's profile"
        self._write(
            "UPDATE batches SET problem = ? WHERE state = 'held' AND (problem IS NULL OR ?)", problem, not opened
        )

    def status(self, up_to: int = EVERY_BATCH) -> SpoolStatus:
        select = "SELECT label, state, count(*), sum(records), sum(bytes), problem FROM batches"
        backlog = [Backlog(*row) for row in self.query(f"{select} WHERE number <= ? GROUP BY 1, 2, 6", up_to)]
        return SpoolStatus(self.vehicle, sum(each.size for each in backlog), backlog, self.sync_problem())
