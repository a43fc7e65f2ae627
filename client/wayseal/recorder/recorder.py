"""One trip of one process: everything that it records is one stream, from a first heartbeat to a signed end."""

import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Event, Thread
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Self, Unpack

import msgspec

from wayseal import kinds
from wayseal.files import StrPath
from wayseal.inputs import check_name, check_text, from_ms, to_ms
from wayseal.known_orders import STANDING, KnownOrders, check_label
from wayseal.profile import Profile
from wayseal.recorder.background import Background
from wayseal.recorder.live import read_live
from wayseal.recorder.logs import read_log
from wayseal.recorder.pace import Pace
from wayseal.recorder.sealer import BATCH_BYTES, Draft, Sealer
from wayseal.recorder.spool import Spool, SpoolFull, SpoolStatus, default_spool
from wayseal.stream import Item
from wayseal_protocol.batch import MAX_NAME_CHARACTERS, Opening
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.keys import derive
from wayseal_protocol.limits import CHUNK_BYTES, MAX_TIME_MS
from wayseal_protocol.transaction import new_nonce
from wayseal_protocol.wire import Bytes, encode

if TYPE_CHECKING:
    from wayseal.telemetry import Options

_SAMPLES_AT_ONCE = 8192
_VIDEO = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".h264", ".h265", ".hevc", ".ivf")

log = logging.getLogger("wayseal.recorder")


@dataclass(frozen=True, slots=True)
class RecordedFile:
    file: Path
    record: str | None = None
    """None while it is held for its order's key."""
    sha256: str | None = None
    size: int | None = None
    repeated: bool = False
    """The same unchanged file had been recorded for this order, and was not recorded again."""
    samples: int = 0
    unread: str | None = None
    """Why a log gave no samples. The file itself is recorded all the same."""
    error: WaysealError | None = None
    """Only from `record_files`: why the file, or the rest of its samples, could not be recorded."""

    @property
    def source(self) -> kinds.Source:
        """For a typed record that refers to this file."""
        assert self.sha256
        return kinds.Source(self.sha256, self.record)


class _Original(NamedTuple):
    result: RecordedFile
    opening: Opening
    tag: bytes


def _now_ms() -> int:
    return min(max(0, time.time_ns() // 1_000_000), MAX_TIME_MS)


def _check_kind(kind: str) -> str:
    if kind in (kinds.HEARTBEAT, kinds.END_OF_TRIP):
        raise Refused("bad-name", f"only the recorder itself writes the kind {kind}")
    return check_name(kind, "kind")


class Recorder:
    """Each call returns once its records are sealed, signed and synced to the local disk. None uses the network.

    A record's id is returned at once, except while the order's key is unknown: then it is None. Threads can share one
    recorder, and processes can share one spool.
    """

    def __init__(
        self,
        profile: StrPath | Profile,
        order: str | None = None,
        *,
        spool: StrPath | None = None,
        limit: int | None = None,
        sync: bool = True,
        rate: int | None = None,
        heartbeat_s: float = 10.0,
    ) -> None:
        """Without `order` it records to the vehicle's standing order. `limit` is in bytes, `rate` in bytes a second."""
        self.profile = profile if isinstance(profile, Profile) else Profile(profile)
        self._label = STANDING if order is None else check_label(order)
        if not 0.01 <= heartbeat_s <= 3600:
            raise Refused("bad-interval", f"heartbeats come every 0.01 to 3,600 seconds, not {heartbeat_s:g}")
        pace = None if rate is None else Pace(rate)
        self._heartbeat_s, self._started, self._refused = heartbeat_s, time.monotonic(), 0
        self._known, self._trip, self._ending, self._ended = KnownOrders(self.profile), new_nonce(), Event(), False
        self._spool = Spool(default_spool(self.profile) if spool is None else spool, self.profile, limit)
        self.spool = self._spool.path
        with ExitStack() as stack:
            stack.callback(self._spool.close)
            self._spool.sweep()
            self._direct = self._find_direct()
            self._holder = None if self._direct else Sealer(self.profile, self._spool, self._trip, self._label, None)
            self._beat()
            stack.pop_all()
        self._heart = Thread(target=self._keep_beating, name="wayseal-heartbeat", daemon=True)
        self._heart.start()
        self._background = Background(self.profile, self.spool, pace) if sync else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _find_direct(self) -> Sealer | None:
        order = self._known.find(self._label)
        return Sealer(self.profile, self._spool, self._trip, self._label, order) if order else None

    def _has_held(self) -> bool:
        return bool(self._holder and self._spool.held(self._trip, self._label, 1))

    def _current(self) -> Sealer:
        """A trip stops holding only once all that it held is released, so that its records keep their order."""
        self._require_open()
        if self._holder and self._has_held():
            return self._holder
        self._direct = self._direct or self._find_direct()
        sealer = self._direct or self._holder
        assert sealer
        return sealer

    def _require_open(self) -> None:
        if self._ended:
            raise Refused("closed", "the recorder has signed the end of its trip")

    @contextmanager
    def _counting_refusals(self, records: int) -> Iterator[ExitStack]:
        try:
            with ExitStack() as stack:
                yield stack
        except SpoolFull:
            self._refused += records
            raise

    def _put(self, sealer: Sealer, drafts: Sequence[Draft]) -> list[tuple[int, list[str | None]]]:
        """Inside `Spool.writing`."""
        self._require_open()
        bulk = sum(draft.size for draft in drafts if draft.body)
        self._spool.require_room(sum(draft.size for draft in drafts), bulk=bulk > 0, written=bulk)
        return [sealer.put(draft) for draft in drafts]

    def _record(self, kind: str, items: list[Item]) -> list[str | None]:
        sealer = self._current()
        with self._counting_refusals(len(items)) as stack:
            drafts = sealer.seal(stack, kind, items)
            with self._spool.writing():
                return [id for _, ids in self._put(sealer, drafts) for id in ids]

    def record(
        self, data: Bytes, kind: str = kinds.TELEMETRY, *, at: datetime | None = None, name: str = ""
    ) -> str | None:
        """One record, captured `at` or now."""
        item = (bytes(memoryview(data)), to_ms(at) if at else _now_ms(), check_text(name, "name", MAX_NAME_CHARACTERS))
        return self._record(_check_kind(kind), [item])[0]

    def record_many(
        self, records: Iterable[Bytes], kind: str = kinds.TELEMETRY, *, at: Iterable[datetime] | None = None
    ) -> list[str | None]:
        """All of them or none, with one sync of the disk."""
        datas = [bytes(memoryview(data)) for data in records]
        times_ms = [_now_ms()] * len(datas) if at is None else [to_ms(moment) for moment in at]
        if len(times_ms) != len(datas):
            raise Refused("bad-time", f"there are {len(datas):,} records but {len(times_ms):,} times")
        return self._record(_check_kind(kind), [(data, ms, "") for data, ms in zip(datas, times_ms, strict=True)])

    def add(self, contents: kinds.Sample | kinds.Event | kinds.CabinEvent | kinds.VoiceCommand) -> str | None:
        """A typed record, under its own kind and time."""
        return self.record(contents.encode(), contents.kind, at=contents.time)

    def event(
        self,
        name: kinds.EventName,
        *,
        at: datetime | None = None,
        lat: float | None = None,
        lon: float | None = None,
        speed_mps: float | None = None,
        detail: str = "",
    ) -> str | None:
        if not all(value is None or math.isfinite(value) for value in (lat, lon, speed_mps)):
            raise Refused("malformed", "an event's position and speed are finite numbers, or None where unknown")
        return self.add(kinds.Event(name, at or from_ms(_now_ms()), lat, lon, speed_mps, detail))

    def record_stream(
        self,
        source: IO[Any],
        kind: str = kinds.TELEMETRY,
        *,
        lines: bool = True,
        linger_s: float = 0.1,
        stop: Event | None = None,
    ) -> int:
        """Record a pipe, socket or device until it ends or `stop` is set. Returns the number of records.

        Each line is a record or, without `lines`, each piece as it arrives. A busy stream is synced every `linger_s`.
        """
        _check_kind(kind)
        groups = read_live(source.fileno(), _now_ms, lines=lines, linger_s=linger_s, stop=stop or Event())
        return sum(len(self._record(kind, group)) for group in groups)

    def record_file(
        self,
        file: StrPath,
        kind: str | None = None,
        *,
        at: datetime | None = None,
        tz: str | tzinfo | None = None,
        **options: "Unpack[Options]",
    ) -> RecordedFile:
        """Seal a file as it is. Only then is a GPX, NMEA or CSV log read, and its samples recorded too.

        `tz` and `options` are those of `wayseal.telemetry.read_samples`.
        After an interruption, calling this again records just what is missing.
        """
        return self._add_samples(self._seal_file(Path(file), kind, at), tz, options)

    def record_files(
        self,
        files: Iterable[StrPath],
        kind: str | None = None,
        *,
        at: datetime | None = None,
        tz: str | tzinfo | None = None,
        **options: "Unpack[Options]",
    ) -> list[RecordedFile]:
        """Like `record_file`, but all are sealed before any is read, and one that fails does not stop the rest."""
        sealed: list[_Original | RecordedFile] = []
        for path in map(Path, files):
            try:
                sealed.append(self._seal_file(path, kind, at))
            except WaysealError as error:
                sealed.append(RecordedFile(path, error=error))
            except OSError as error:
                sealed.append(RecordedFile(path, error=Refused("file-error", error.strerror or str(error))))
        results = []
        for each in sealed:
            if isinstance(each, RecordedFile):
                results.append(each)
                continue
            try:
                results.append(self._add_samples(each, tz, options))
            except WaysealError as error:
                results.append(replace(each.result, error=error))
        return results

    def _seal_file(self, path: Path, kind: str | None, at: datetime | None) -> _Original:
        kind = _check_kind(kind or (kinds.VIDEO if path.suffix.lower() in _VIDEO else kinds.FILE))
        name, time_ms = os.fsencode(path.name).decode(errors="replace"), to_ms(at) if at else _now_ms()
        sealer, spool = self._current(), self._spool
        with self._counting_refusals(1) as stack, path.open("rb") as file:
            found, start = os.fstat(file.fileno()), file.read(BATCH_BYTES + 1)
            if len(start) <= BATCH_BYTES:
                (draft,) = sealer.seal(stack, kind, [(start, time_ms, name)])
            else:
                pieces = chain([start], iter(partial(file.read, CHUNK_BYTES), b""))
                draft = sealer.seal_large(stack, kind, pieces, time_ms, name)
            (opening,) = draft.sealed.openings
            identity = (self._label, kind, name, opening.sha256, str(found.st_mtime_ns), at and time_ms)
            tag = derive(self.profile.opener.seed, b"spooled-file" + encode(identity))
            with spool.writing():
                if earlier := spool.file(tag):
                    record = earlier.record
                else:
                    ((number, (record,)),) = self._put(sealer, [draft])
                    spool.note_file(tag, number, record)
        return _Original(RecordedFile(path, record, opening.sha256.hex(), opening.size, bool(earlier)), opening, tag)

    def _add_samples(self, original: _Original, tz: str | tzinfo | None, options: "Options") -> RecordedFile:
        result, opening, tag = original
        try:
            samples = read_log(result.file, opening, tz, options)
        except (Refused, OSError) as error:
            return replace(result, unread=str(error))
        spool, source = self._spool, result.source
        while (row := spool.file(tag)) and (part := samples[row.samples : row.samples + _SAMPLES_AT_ONCE]):
            sealer = self._current()
            items = [
                (msgspec.structs.replace(each, source=source).encode(), _sample_ms(each, opening), "") for each in part
            ]
            with self._counting_refusals(len(samples) - row.samples) as stack:
                drafts = sealer.seal(stack, kinds.SAMPLE, items)
                with spool.writing():
                    # Another process may be recording the same file.
                    if spool.file(tag) == row:
                        self._put(sealer, drafts)
                        spool.note_samples(tag, row.samples + len(part))
        return replace(result, samples=len(samples))

    def _mark(self, contents: kinds.Heartbeat | kinds.EndOfTrip) -> None:
        """These ignore the spool's limit, since they are how a full spool comes to show on the chain."""
        item = (contents.encode(), to_ms(contents.time), "")
        # Sealed under the lock, so that no other thread's held batch can come to follow the end of the trip.
        with self._spool.writing():
            sealer = self._current()
            sealer.put(sealer.seal_small(contents.kind, [item]))
            self._ended = isinstance(contents, kinds.EndOfTrip)

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._started, 3)

    def _beat(self) -> None:
        now = from_ms(_now_ms())
        self._mark(kinds.Heartbeat(now, self._elapsed_s(), self._heartbeat_s, self._spool.size, self._refused))

    def _keep_beating(self) -> None:
        while not self._ending.wait(self._heartbeat_s):
            try:
                self._beat()
            except (WaysealError, OSError) as error:
                log.error("a heartbeat was not recorded: %s", error)

    def status(self) -> SpoolStatus:
        """Of the whole spool, other processes' records included."""
        return self._spool.status()

    def flush(self, timeout_s: float) -> bool:
        """Wait for a sync to send all that the spool holds now. Returns whether it has."""
        up_to, deadline = self._spool.last_number(), time.monotonic() + timeout_s
        while not (sent := self._spool.is_sent(up_to)) and time.monotonic() < deadline:
            time.sleep(0.02)
        return sent

    def close(self, wait_s: float = 0.0) -> None:
        """Sign the end of the trip, and give the sync up to `wait_s`. What it has not sent stays for the next one."""
        if self._ending.is_set():
            return
        self._ending.set()
        self._heart.join()
        try:
            self._mark(kinds.EndOfTrip(from_ms(_now_ms()), self._elapsed_s(), self._refused))
            self.flush(wait_s)
        finally:
            self._ended = True
            if self._background:
                self._background.stop()
            self._spool.close()


def _sample_ms(sample: kinds.Sample, original: Opening) -> int:
    """A sample with no time that a header can carry is filed under its file's."""
    with suppress(Refused):
        if sample.time:
            return to_ms(sample.time)
    return original.time_ms
