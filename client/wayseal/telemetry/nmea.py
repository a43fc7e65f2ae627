"""NMEA 0183 logs. The sentences that share a time of day make one sample, and NMEA's times are UTC."""

import math
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from io import StringIO
from typing import Any

import pynmea2

from wayseal.kinds import Sample
from wayseal.telemetry.columns import KNOT_MPS
from wayseal.telemetry.faults import check_position, note_damage
from wayseal_protocol.errors import Refused

_WANTED = re.compile(r"\$[A-OQ-Z][A-Z](?:RMC|GGA|GLL|VTG|ZDA)[^$]*")
_OTHER = re.compile(r"[$!][A-Z]{4}")
_MAX_SENTENCE_CHARACTERS = 200
_NEAR = timedelta(hours=1)


@dataclass
class _Fix:
    clock: time
    day: date | None = None
    position: tuple[float, float] | None = None
    speed_mps: float | None = None
    is_void: bool = False
    other: dict[str, str | int | float | None] = field(default_factory=dict)


def _field(sentence: Any, name: str) -> str:
    """As written: pynmea2's own attributes hide a malformed value, and round a time's fraction down."""
    index = sentence.name_to_idx.get(name, len(sentence.data))
    return str(sentence.data[index]).strip() if index < len(sentence.data) else ""


def _number(sentence: Any, name: str) -> float | None:
    text = _field(sentence, name)
    if text and not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text) if text else None


def _read(sentence: Any, clock: time) -> _Fix:
    fix, kind = _Fix(clock), sentence.sentence_type
    modes = {_field(sentence, name) for name in ("mode_indicator", "faa_mode")}
    if _field(sentence, "status") == "V" or _field(sentence, "gps_qual") == "0" or "N" in modes:
        # A receiver with no fix repeats its last position, or zeros, and may count days from its own epoch.
        fix.is_void = kind != "VTG"
    elif _field(sentence, "lat") and _field(sentence, "lon"):
        if sentence.lat_dir not in ("N", "S") or sentence.lon_dir not in ("E", "W"):
            raise ValueError("no hemisphere")
        check_position(sentence.latitude, sentence.longitude)
        fix.position = (sentence.latitude, sentence.longitude) if sentence.latitude or sentence.longitude else None
    if not fix.is_void and "N" not in modes:
        knots = _number(sentence, "spd_over_grnd" if kind == "RMC" else "spd_over_grnd_kts")
        fix.speed_mps = None if knots is None else round(knots * KNOT_MPS, 9)
        kept = {"course": "true_course", "elevation": "altitude", "satellites": "num_sats"}
        fix.other = {name: value for name, source in kept.items() if (value := _number(sentence, source)) is not None}
    if _field(sentence, "datestamp"):
        fix.day = pynmea2.datestamp(_field(sentence, "datestamp"))
    elif _field(sentence, "year"):
        fix.day = date(*(int(_field(sentence, name)) for name in ("year", "month", "day")))
    return fix


def _add(fixes: list[_Fix], sentence: Any) -> None:
    if sentence.sentence_type == "VTG":
        if not fixes:
            return
        clock = fixes[-1].clock
    elif stamp := _field(sentence, "timestamp"):
        clock = time.fromisoformat(stamp)
    else:
        return
    new = _read(sentence, clock)
    fix = fixes[-1] if fixes else None
    if fix is None or fix.clock != clock or (new.day and fix.day and new.day != fix.day):
        fixes.append(new)
        return
    fix.day, fix.position, fix.is_void = fix.day or new.day, fix.position or new.position, fix.is_void or new.is_void
    fix.speed_mps = new.speed_mps if fix.speed_mps is None else fix.speed_mps
    fix.other = new.other | fix.other


def _near(clock: time, known: datetime | None) -> datetime | None:
    """A sentence with no date takes that of a neighbour within the hour, across midnight too."""
    if known is None:
        return None
    moments = (datetime.combine(known.date(), clock, UTC) + timedelta(days) for days in (-1, 0, 1))
    return next((moment for moment in moments if abs(moment - known) <= _NEAR), None)


def _times(fixes: list[_Fix]) -> list[datetime | None]:
    times = [datetime.combine(f.day, f.clock, UTC) if f.day and 1970 <= f.day.year < 9999 else None for f in fixes]
    for indices in (range(len(fixes)), reversed(range(len(fixes)))):
        known = None
        for index in indices:
            known = times[index] = times[index] or _near(fixes[index].clock, known)
    return times


def read_nmea(text: str) -> list[Sample]:
    fixes: list[_Fix] = []
    damaged: dict[int, list[int]] = {}
    has_checksums = bool(re.search(r"\*[0-9A-Fa-f]{2}", text))
    for number, line in enumerate(StringIO(text, newline=None), 1):
        if line.lstrip().startswith("#") or not line.strip():
            continue
        sentences = _WANTED.findall(line)
        is_sound = bool(sentences or _OTHER.search(line))
        for written in sentences:
            try:
                whole = re.match(r"[^*]*(\*..)?", written[:_MAX_SENTENCE_CHARACTERS].strip())
                _add(fixes, pynmea2.parse(whole and whole[0], check=has_checksums))
            except (ValueError, OverflowError, Refused):
                is_sound = False
        if not is_sound:
            damaged.setdefault(len(fixes), []).append(number)
    samples = []
    for fix, moment in zip(fixes, _times(fixes), strict=True):
        other = fix.other if moment else fix.other | {"time of day": f"{fix.clock}Z"}
        lat, lon = fix.position if fix.position and not fix.is_void else (None, None)
        samples.append(Sample(moment, lat, lon, None if fix.is_void else fix.speed_mps, other=other))
    for index, lines in damaged.items():
        more = f", as are {len(lines) - 1:,} more up to line {lines[-1]}" if len(lines) > 1 else ""
        note_damage(samples, max(index - 1, 0), f"line {lines[0]} is malformed or fails its checksum{more}")
    return samples
