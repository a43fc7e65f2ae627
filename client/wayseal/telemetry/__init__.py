"""Reads GPX, NMEA and CSV logs into samples. What a file leaves ambiguous is refused, with the way to settle it."""

import re
from datetime import tzinfo
from pathlib import Path

from wayseal.files import StrPath, read_small
from wayseal.kinds import Sample
from wayseal.telemetry.clock import DateOrder, find_zone
from wayseal.telemetry.gpx import read_gpx
from wayseal.telemetry.nmea import read_nmea
from wayseal.telemetry.numbers import DecimalMark
from wayseal.telemetry.table import Hints, read_table
from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import MIB

__all__ = ["MAX_LOG_BYTES", "read_samples"]

MAX_LOG_BYTES = 128 * MIB
_OPENING_CHARACTERS = 256 * 1024
_SENTENCE = re.compile(r"^[ \t]*\$(?:G[A-Z]|BD)[A-Z]{3},", re.MULTILINE)


def _as_text(contents: bytes, encoding: str) -> str:
    try:
        return contents.decode(encoding, "replace")
    except (LookupError, UnicodeError):
        raise Refused("bad-encoding", f"{encoding!r} is not an encoding, such as cp1252 or utf-16") from None


def read_samples(
    path: StrPath,
    tz: str | tzinfo | None = None,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    speed_unit: str | None = None,
    encoding: str = "utf-8",
) -> list[Sample]:
    """A log's samples, in the file's order. Its contents tell its format, whatever it is called.

    The other arguments stand in only for what the file does not say: `tz` never moves a time that has a zone.
    Raises `Refused`, with the code `not-telemetry` for a file that is none of the three formats.
    """
    zone = find_zone(tz) if isinstance(tz, str) else tz
    text = _as_text(read_small(path, "a telemetry log", MAX_LOG_BYTES), encoding)
    # A file that was open when the power went often ends in zeros.
    text = text.rstrip("\0").lstrip("\ufeff")
    opening = text[:_OPENING_CHARACTERS]
    try:
        if opening.lstrip().startswith("<") and "<gpx" in opening:
            return read_gpx(text, zone)
        if _SENTENCE.search(opening.replace("\r", "\n")):
            return read_nmea(text)
        return read_table(text, Hints(zone, date_order, decimal, speed_unit))
    except Refused as refusal:
        raise Refused(refusal.code, f"{Path(path).name}: {refusal}") from None
