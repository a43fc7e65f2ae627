"""Sealed and signed batches that wait for the network.

A row is deleted only on a verified receipt, and sending a transaction twice records it once, so a power cut at any
moment neither loses nor repeats a batch.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from wayseal.files import StrPath
from wayseal.known_orders import STANDING, check_label
from wayseal.profile import Profile
from wayseal.recorder.folder import Folder
from wayseal.stream import Position
from wayseal_protocol.errors import Refused
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.transaction import Transaction

State = Literal["held", "waiting", "uploading", "refused", "damaged"]

EVERY_BATCH = (1 << 63) - 1

_COLUMNS = "number, trip, label, records, bytes, body, upload, header, signature, payload"
_REMEMBERED_FILES = 100_000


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


class Spool(Folder):
    """The rows of the folder's database."""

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
