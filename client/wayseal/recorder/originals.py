"""Files, each recorded once and as it is, and then the samples of those that are logs."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from wayseal import kinds
from wayseal.inputs import now_ms, to_ms
from wayseal.recorder.logs import read_log
from wayseal.recorder.sealer import BATCH_BYTES
from wayseal.recorder.trip import Trip, check_kind
from wayseal_protocol.batch import Opening
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.keys import derive
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.wire import encode

if TYPE_CHECKING:
    from wayseal.telemetry import Options

_SAMPLES_AT_ONCE = 8192
_VIDEO = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".h264", ".h265", ".hevc", ".ivf")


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


class Original(NamedTuple):
    result: RecordedFile
    opening: Opening
    tag: bytes


def seal_original(trip: Trip, path: Path, kind: str | None, at: datetime | None) -> Original:
    kind = check_kind(kind or (kinds.VIDEO if path.suffix.lower() in _VIDEO else kinds.FILE))
    name, time_ms = os.fsencode(path.name).decode(errors="replace"), to_ms(at) if at else now_ms()
    sealer, spool = trip.sealer(), trip.spool
    with trip.counting_refusals(1) as stack, path.open("rb") as file:
        found, start = os.fstat(file.fileno()), file.read(BATCH_BYTES + 1)
        if len(start) <= BATCH_BYTES:
            (draft,) = sealer.seal(stack, kind, [(start, time_ms, name)])
        else:
            pieces = chain([start], iter(partial(file.read, CHUNK_BYTES), b""))
            draft = sealer.seal_large(stack, kind, pieces, time_ms, name)
        (opening,) = draft.sealed.openings
        identity = (trip.label, kind, name, opening.sha256, str(found.st_mtime_ns), at and time_ms)
        tag = derive(trip.profile.opener.seed, b"spooled-file" + encode(identity))
        with spool.writing():
            if earlier := spool.file(tag):
                record = earlier.record
            else:
                ((number, (record,)),) = trip.put(sealer, [draft])
                spool.note_file(tag, number, record)
    return Original(RecordedFile(path, record, opening.sha256.hex(), opening.size, bool(earlier)), opening, tag)


def add_samples(trip: Trip, original: Original, tz: str | tzinfo | None, options: "Options") -> RecordedFile:
    result, opening, tag = original
    try:
        samples = read_log(result.file, opening, tz, options)
    except (Refused, OSError) as error:
        return replace(result, unread=str(error))
    spool, source = trip.spool, result.source
    while (row := spool.file(tag)) and (part := samples[row.samples : row.samples + _SAMPLES_AT_ONCE]):
        sealer = trip.sealer()
        items = [
            (msgspec.structs.replace(each, source=source).encode(), _sample_ms(each, opening), "") for each in part
        ]
        with trip.counting_refusals(len(samples) - row.samples) as stack:
            drafts = sealer.seal(stack, kinds.SAMPLE, items)
            with spool.writing():
                # Another process may be recording the same file.
                if spool.file(tag) == row:
                    trip.put(sealer, drafts)
                    spool.note_samples(tag, row.samples + len(part))
    return replace(result, samples=len(samples))


def record_originals(
    trip: Trip,
    paths: Iterable[Path],
    kind: str | None,
    at: datetime | None,
    tz: str | tzinfo | None,
    options: "Options",
) -> list[RecordedFile]:
    sealed: list[Original | RecordedFile] = []
    for path in paths:
        try:
            sealed.append(seal_original(trip, path, kind, at))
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
            results.append(add_samples(trip, each, tz, options))
        except WaysealError as error:
            results.append(replace(each.result, error=error))
    return results


def _sample_ms(sample: kinds.Sample, original: Opening) -> int:
    """A sample with no time that a header can carry is filed under its file's."""
    with suppress(Refused):
        if sample.time:
            return to_ms(sample.time)
    return original.time_ms
