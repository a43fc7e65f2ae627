"""Reads GPX, NMEA and CSV logs into samples. What a file leaves ambiguous is refused, with the way to settle it."""

import re
from datetime import tzinfo
from pathlib import Path
from typing import TypedDict, Unpack

from wayseal.files import StrPath, read_small
from wayseal.kinds import Sample
from wayseal.telemetry.clock import DateOrder, find_zone
from wayseal.telemetry.faults import at
from wayseal.telemetry.gpx import read_gpx
from wayseal.telemetry.nmea import read_nmea
from wayseal.telemetry.numbers import DecimalMark
from wayseal.telemetry.table import Hints, read_table
from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import MIB

__all__ = ["MAX_LOG_BYTES", "Options", "parse_samples", "read_samples"]

MAX_LOG_BYTES = 128 * MIB
_OPENING_CHARACTERS = 256 * 1024
_SENTENCE = re.compile(r"^[ \t]*\$(?:G[A-Z]|BD)[A-Z]{3},", re.MULTILINE)


class Options(TypedDict, total=False):
    date_order: DateOrder | None
    decimal: DecimalMark | None
    speed_unit: str | None
    encoding: str


def _as_text(contents: bytes, encoding: str) -> str:
    try:
        return contents.decode(encoding, "replace")
    except (LookupError, UnicodeError):
        raise Refused("bad-encoding", f"{encoding!r} is not an encoding, such as cp1252 or utf-16") from None


def parse_samples(contents: bytes, tz: str | tzinfo | None = None, **options: Unpack[Options]) -> list[Sample]:
    """A log's samples, in its own order. Its contents tell its format.

    `tz` and the options stand in only for what the log does not say: `tz` never moves a time that has a zone.
    Raises `Refused`, with the code `not-telemetry` for anything that is none of the three formats.
    """
    zone = find_zone(tz) if isinstance(tz, str) else tz
    encoding = options.pop("encoding", "utf-8")
    hints = Hints(zone, **options)  # type: ignore[misc]
    # A file that was open when the power went often ends in zeros.
    text = _as_text(contents, encoding).rstrip("\0").lstrip("\ufeff")
    if not text or text.isspace():
        raise Refused("not-telemetry", "the file is empty")
    opening = text[:_OPENING_CHARACTERS]
    if opening.lstrip().startswith("<") and "<gpx" in opening:
        return read_gpx(text, zone)
    if _SENTENCE.search(opening.replace("\r", "\n")):
        return read_nmea(text)
    return read_table(text, hints)


def read_samples(path: StrPath, tz: str | tzinfo | None = None, **options: Unpack[Options]) -> list[Sample]:
    """`parse_samples` of a file, whatever it is called."""
    contents = read_small(path, f"a telemetry log, which has {MAX_LOG_BYTES // MIB} MiB at most", MAX_LOG_BYTES)
    with at(Path(path).name):
        return parse_samples(contents, tz, **options)
