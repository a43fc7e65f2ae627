"""What a process in the vehicle records with: one trip, or another to the standing order once its order is over."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, tzinfo
from pathlib import Path
from threading import Event, Lock, Thread
from typing import IO, TYPE_CHECKING, Any, Self, Unpack

from wayseal import kinds
from wayseal.files import StrPath
from wayseal.inputs import check_text, from_ms, ms_or_now, now_ms, to_ms
from wayseal.known_orders import STANDING, KnownOrders, check_label
from wayseal.profile import Profile
from wayseal.recorder.background import Background
from wayseal.recorder.live import read_live
from wayseal.recorder.originals import RecordedFile, add_samples, record_originals, seal_original
from wayseal.recorder.pace import Pace
from wayseal.recorder.spool import Spool, SpoolStatus, default_spool
from wayseal.recorder.trip import Trip, check_kind
from wayseal.stream import Item
from wayseal_protocol.batch import MAX_NAME_CHARACTERS
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.wire import Bytes

if TYPE_CHECKING:
    from wayseal.telemetry import Options

log = logging.getLogger("wayseal.recorder")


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
        late: bool = False,
    ) -> None:
        """It records to the vehicle's standing order without `order`, and once the vehicle knows that one to be over.

        With `late` it keeps to `order` even so. `limit` is in bytes, `rate` in bytes a second.
        """
        self.profile = profile if isinstance(profile, Profile) else Profile(profile)
        label = STANDING if order is None else check_label(order)
        if not 0.01 <= heartbeat_s <= 3600:
            raise Refused("bad-interval", f"heartbeats come every 0.01 to 3,600 seconds, not {heartbeat_s:g}")
        pace = None if rate is None else Pace(rate)
        self._heartbeat_s, self._ending, self._turn, self._calls = heartbeat_s, Event(), Lock(), Counter[Trip]()
        self._spool = Spool(default_spool(self.profile) if spool is None else spool, self.profile, limit)
        self.spool = self._spool.path
        with ExitStack() as stack:
            stack.callback(self._spool.close)
            self._spool.sweep()
            if not late and KnownOrders(self.profile, self.spool).is_over(label):
                self._trip = self._standing_trip(label)
            else:
                self._trip = Trip(self.profile, self._spool, label, heartbeat_s, late=late)
            stack.pop_all()
        self._heart = Thread(target=self._keep_beating, name="wayseal-heartbeat", daemon=True)
        self._heart.start()
        self._background = Background(self.profile, self.spool, pace) if sync else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def order(self) -> str:
        """Where records go now: an order's id, or "standing"."""
        return self._trip.label

    def _standing_trip(self, over: str) -> Trip:
        trip = Trip(self.profile, self._spool, STANDING, self._heartbeat_s)
        if over != STANDING:
            name = self.profile.name
            log.warning("order %s is over for %s, so records go to its standing order (unless --late)", over, name)
        return trip

    @contextmanager
    def _on_trip(self) -> Iterator[Trip]:
        """A call keeps the trip that it began on, so a trip that is over ends after the last such call."""
        with self._turn:
            if not self._ending.is_set() and (trip := self._trip).is_over():
                self._trip = self._standing_trip(trip.label)
                self._end_if_left(trip)
            self._calls[trip := self._trip] += 1
        try:
            yield trip
        finally:
            with self._turn:
                self._calls[trip] -= 1
                self._end_if_left(trip)

    def _end_if_left(self, trip: Trip) -> None:
        if trip is not self._trip and not self._calls[trip]:
            del self._calls[trip]
            try:
                trip.end()
            except (WaysealError, OSError) as error:
                log.error("the end of a trip was not recorded: %s", error)

    def _record(self, kind: str, items: list[Item]) -> list[str | None]:
        with self._on_trip() as trip:
            return trip.record(kind, items)

    def record(
        self, data: Bytes, kind: str = kinds.TELEMETRY, *, at: datetime | None = None, name: str = ""
    ) -> str | None:
        """One record, captured `at` or now."""
        item = (bytes(memoryview(data)), ms_or_now(at), check_text(name, "name", MAX_NAME_CHARACTERS))
        return self._record(check_kind(kind), [item])[0]

    def record_many(
        self, records: Iterable[Bytes], kind: str = kinds.TELEMETRY, *, at: Iterable[datetime] | None = None
    ) -> list[str | None]:
        """All of them or none, with one sync of the disk."""
        datas = [bytes(memoryview(data)) for data in records]
        times_ms = [now_ms()] * len(datas) if at is None else [to_ms(moment) for moment in at]
        if len(times_ms) != len(datas):
            raise Refused("bad-time", f"there are {len(datas):,} records but {len(times_ms):,} times")
        return self._record(check_kind(kind), [(data, ms, "") for data, ms in zip(datas, times_ms, strict=True)])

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
        return self.add(kinds.Event(name, at or from_ms(now_ms()), lat, lon, speed_mps, detail))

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
        check_kind(kind)
        groups = read_live(source.fileno(), now_ms, lines=lines, linger_s=linger_s, stop=stop or Event())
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
        with self._on_trip() as trip:
            return add_samples(trip, seal_original(trip, Path(file), kind, at), tz, options)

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
        with self._on_trip() as trip:
            return record_originals(trip, map(Path, files), kind, at, tz, options)

    def _keep_beating(self) -> None:
        while not self._ending.wait(self._heartbeat_s):
            try:
                with self._on_trip() as trip:
                    trip.beat()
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
            with self._turn:
                self._trip.end()
            self.flush(wait_s)
        finally:
            if self._background:
                self._background.stop()
            self._spool.close()
