"""CSV logs, as loggers write them and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from io import StringIO
from itertools import islice
from typing import NamedTuple

from wayseal.kinds import Sample
from wayseal.telemetry import clock, numbers
from wayseal.telemetry.columns import (
    CARGO,
    QUANTITIES,
    TIME_UNITS,
    Column,
    choose,
    is_header,
    is_unit,
    read_column,
    spelling,
)
from wayseal.telemetry.faults import at, check_position, note_damage, quoted
from wayseal_protocol.errors import Refused

MAX_LINES_ABOVE = 200
MAX_COLUMNS = 1000
_MAX_HEADER_CHARACTERS = 64 * MAX_COLUMNS
_SEPARATORS = ",;\t|"
_SIDES = {"lat": {"N": 1, "S": -1}, "lon": {"E": 1, "W": -1}}
_WITH_UNIT = re.compile(r"([+-]?[\d.,' ]*\d(?:[eE][+-]?\d+)?) ?(\D.*)")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[^/]*|\d{6}(\.\d+)?")
_IDENTIFIER = re.compile(r"[+-]?0\d.*|\+\d+|\d{16,}|\d+[eE]\d+|.*[ '].*")
"""Digits that would not survive as a number, such as a code with leading zeros."""


@dataclass(frozen=True)
class Hints:
    zone: tzinfo | None
    date_order: clock.DateOrder | None = None
    decimal: numbers.DecimalMark | None = None
    speed_unit: str | None = None


class _Row(NamedTuple):
    place: str
    cells: list[str]


def _find_header(lines: StringIO) -> tuple[int, str, list[str]]:
    """Its line's number, the separator and the titles. `lines` is left just after it."""
    for number, line in enumerate(islice(lines, MAX_LINES_ABOVE + 1), 1):
        if "\0" in line or len(line) > _MAX_HEADER_CHARACTERS:
            break
        # A comment may hold the names, and a bare `#` may head a column of row numbers.
        line = re.sub(r"\A#+ *(?=\w)", "", line)
        for separator in sorted(filter(line.__contains__, _SEPARATORS), key=line.count, reverse=True):
            titles = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if len(titles) <= MAX_COLUMNS and is_header(titles):
                return number, separator, titles
    raise Refused(
        "not-telemetry",
        "this is not a GPX or NMEA log, nor a CSV log whose header names a time and a position, speed or cargo "
        "reading (if it was saved as Unicode text, give --encoding utf-16)",
    )


def _rows(lines: StringIO, separator: str, above: int) -> Iterator[_Row]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield _Row(f"line {line}", cells)
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise Refused("bad-table", f"line {line}: a quote is out of place, or a cell is too long ({error})") from None


def _is_units_row(cells: list[str]) -> bool:
    has_number = any(re.match(r"[+-]?\d", cell) for cell in cells)
    return not has_number and (any(map(is_unit, cells)) or all(map(numbers.is_missing, cells)))


def _with_unit(title: str, cell: str) -> str:
    unit, column = cell.strip("()[] "), read_column(0, title)
    if numbers.is_missing(unit) or title.endswith((f"({unit})", f"[{unit}]")):
        return title
    if column.unit and column.role in QUANTITIES:
        units = QUANTITIES[column.role].units
        if units.get(spelling(unit)) != units.get(spelling(column.unit)):
            raise Refused("ambiguous-unit", f"the header says {quoted(title)} but the row of units says {quoted(unit)}")
        return title
    return f"{title} ({unit})"


def _check_text(row: _Row) -> None:
    for cell in row.cells:
        if "\ufffd" in cell:
            raise Refused(
                "bad-encoding",
                f"{row.place}: {quoted(cell)} is in another encoding; give it, such as --encoding cp1252",
            )


def _fit(row: _Row, titles: list[str], named: int) -> _Row:
    """Cells that do not line up with the header could belong to any column."""
    if len(row.cells) < named or any(row.cells[len(titles) :]):
        hint = "; a decimal comma in a comma-separated file needs quotes" if len(row.cells) > named else ""
        raise Refused("bad-table", f"{row.place} has {len(row.cells)} cells, but the header has {named}{hint}")
    _check_text(row)
    row.cells.extend([""] * (len(titles) - len(row.cells)))
    return row


def _first(rows: list[_Row], column: Column) -> str:
    return next((row.cells[column.index] for row in rows if not numbers.is_missing(row.cells[column.index])), "")


def _time_unit(column: Column) -> str:
    return TIME_UNITS.get(spelling(column.unit), "")


def _holds_times(rows: list[_Row], column: Column) -> bool:
    """For a column whose name is not a usual one: it must hint at a time, and the first value must be one."""
    hinted = not column.role and re.search(r"\At\Z|time|stamp", spelling(column.title))
    return bool(hinted) and clock.is_instant(_first(rows, column))


def _times(rows: list[_Row], chosen: dict[str, Column], hints: Hints) -> tuple[list[datetime | None], list[Column]]:
    """Each row's time, and the columns that they were read from."""
    used = [chosen[role] for role in ("date", "time") if role in chosen]
    if len(used) == 2 and ":" in _first(rows, used[0]):
        used = used[:1]
    elif len(used) == 2 and not _TIME_OF_DAY.fullmatch(_first(rows, used[1])):
        used = used[1:]
    unit = _time_unit(used[-1]) if used else ""
    cells = {
        number: (row.place, " ".join(row.cells[column.index] for column in used))
        for number, row in enumerate(rows)
        if used and not numbers.is_missing(row.cells[used[-1].index])
    }
    zone = next((column.zone for column in used if column.zone), hints.zone)
    moments = dict(
        zip(cells, clock.in_utc(clock.read_stamps([*cells.values()], unit, hints.date_order), zone), strict=True)
    )
    return [moments.get(number) for number in range(len(rows))], used


def _split_unit(cell: str) -> tuple[str, str]:
    text = numbers.plain(cell)
    parts = None if text[-1:].isdigit() else _WITH_UNIT.fullmatch(text[:100])
    return (parts[1], parts[2]) if parts and spelling(parts[2]) else (text, "")


def _conversion(column: Column, in_cell: str) -> tuple[float, float]:
    units, named = QUANTITIES[column.role].units, [unit for unit in (column.unit, in_cell) if unit]
    found = {units.get(spelling(unit)) for unit in named or (["deg"] if column.role in _SIDES else [])}
    if not found:
        raise Refused("needs-unit", "the header gives no unit; give --speed-unit km/h, m/s, mph or knots")
    if len(found) > 1 or not (conversion := found.pop()):
        raise Refused("bad-unit", f"{' and '.join(map(quoted, named))} is not one known unit of {column.role}")
    return conversion


class _Measure:
    """Reads one column's cells, in the unit that samples have."""

    def __init__(self, column: Column, side: Column | None, mark: numbers.DecimalMark | None) -> None:
        self._column, self._side, self._mark = column, side, mark
        self._conversions: dict[str, tuple[float, float]] = {}

    def read(self, row: _Row) -> float | None:
        cell = row.cells[self._column.index]
        if numbers.is_missing(cell):
            return None
        try:
            return self._read(cell, row.cells[self._side.index] if self._side else "")
        except Refused as refusal:
            place = f"{row.place}, column {quoted(self._column.title)}, {quoted(cell)}"
            raise Refused(refusal.code, f"{place}: {refusal}") from None

    def _read(self, cell: str, side: str) -> float:
        role, (text, unit) = self._column.role, _split_unit(cell)
        if role in _SIDES and unit[-1:].upper() in _SIDES[role] and spelling(unit) not in QUANTITIES[role].units:
            unit, side = unit[:-1].strip(), unit[-1]
        values = numbers.readings(text, self._mark, QUANTITIES[role].may_group)
        if not values and not numbers.readings(text, self._mark, True):
            # A cell typed with the other mark, where that cannot be grouping thousands.
            values = numbers.readings(text, None, False)
        if not values:
            raise Refused(
                "bad-number", "this is not a number" + (f" with a decimal {self._mark}" if self._mark else "")
            )
        if len(values) > 1:
            raise Refused("ambiguous-number", f"this could be {values[0]:g} or {values[1]:g}; give --decimal")
        if unit not in self._conversions:
            self._conversions[unit] = _conversion(self._column, unit)
        shift, scale = self._conversions[unit]
        value = values[0] if (shift, scale) == (0, 1) else round((values[0] + shift) * scale, 9)
        if not side:
            return value
        sign = _SIDES[role].get(side[:1].upper())
        if sign is None or (value < 0 and sign > 0):
            raise Refused("bad-position", f"the hemisphere {quoted(side)} does not fit it")
        return sign * abs(value)


def _kept(cell: str, unit: str, mark: numbers.DecimalMark | None) -> str | int | float | None:
    """A number where that is beyond doubt, and else the cell's own text."""
    if numbers.is_missing(cell) and cell.lower() != "none":
        return None
    text = numbers.plain(cell).removesuffix(unit).rstrip()
    values = [] if _IDENTIFIER.fullmatch(text) else numbers.readings(text, mark, False)
    if len(values) != 1 or (mark is None and len(numbers.readings(text, None, True)) > 1):
        return cell
    return int(values[0]) if text.lstrip("-").isdigit() else values[0]


def _kept_columns(columns: list[Column], used: set[int], rows: list[_Row]) -> dict[str, tuple[int, str]]:
    """By a name that is not repeated: the column's index, and its unit."""
    kept: dict[str, tuple[int, str]] = {}
    for column in columns:
        if column.index not in used and (column.title or any(row.cells[column.index] for row in rows)):
            name = column.title
            while not name or name in kept:
                name = f"{name} (column {column.index + 1})".lstrip()
            unit = re.search(r"\(([^()\d]+)\)\Z", column.title)
            kept[name] = (column.index, unit[1] if unit else "")
    return dict(sorted(kept.items()))


def _samples(columns: list[Column], rows: list[_Row], separator: str, hints: Hints) -> list[Sample]:
    elapsed = [c for c in columns if c.role == "time" and clock.is_elapsed(_first(rows, c), _time_unit(c))]
    # A sensor that logged nothing gives way to another for the same role.
    filled = {column.role for column in columns if column.role and _first(rows, column)} - {*CARGO}
    idle = [column for column in columns if column.role in filled and not _first(rows, column)]
    chosen = choose([column for column in columns if column not in elapsed + idle])
    if not chosen.keys() & {"time", "date"} and len(timed := [c for c in columns if _holds_times(rows, c)]) == 1:
        chosen["time"] = timed[0]
    if hints.speed_unit and "speed" in chosen and not chosen["speed"].unit:
        chosen["speed"] = replace(chosen["speed"], unit=hints.speed_unit)
    times, time_columns = _times(rows, chosen, hints)
    measured = {key: column for key, column in chosen.items() if column.role in QUANTITIES}
    mark = hints.decimal or numbers.find_mark(
        (_split_unit(row.cells[column.index])[0], QUANTITIES[column.role].may_group)
        for row in rows
        for column in measured.values()
    )
    if not mark and separator == "," and not any("," in row.cells[c.index] for row in rows for c in measured.values()):
        mark = "point"
    sides = {key: chosen[f"{key}-side"] for key in measured if f"{key}-side" in chosen}
    measures = {key: _Measure(column, sides.get(key), mark) for key, column in measured.items()}
    used = {column.index for column in (*time_columns, *measured.values(), *sides.values())}
    kept = _kept_columns(columns, used, rows)
    samples = []
    for row, time in zip(rows, times, strict=True):
        cargo = {key: measure.read(row) for key, measure in measures.items()}
        lat, lon, speed = (cargo.pop(key, None) for key in ("lat", "lon", "speed"))
        with at(row.place):
            check_position(lat, lon)
        if lat == lon == 0:
            lat = lon = None
        other = {name: _kept(row.cells[index], unit, mark) for name, (index, unit) in kept.items()}
        samples.append(Sample(time, lat, lon, speed, cargo, other))
    return samples


def read_table(text: str, hints: Hints) -> list[Sample]:
    lines = StringIO(text, newline="")
    above, separator, titles = _find_header(lines)
    _check_text(_Row(f"line {above}", titles))
    named = max(index for index, title in enumerate(titles, 1) if title)
    rows = [
        row
        for row in _rows(lines, separator, above)
        if row.cells != titles and not (len(row.cells) < named and row.cells[0].startswith(("#", "```")))
    ]
    if rows and _is_units_row(rows[0].cells):
        units = _fit(rows.pop(0), titles, 0)
        with at(units.place):
            titles = [*map(_with_unit, titles, units.cells)]
    torn = rows.pop() if rows and len(rows[-1].cells) < named and not text.endswith(("\n", "\r")) else None
    columns = [read_column(index, title) for index, title in enumerate(titles)]
    samples = _samples(columns, [_fit(row, titles, named) for row in rows], separator, hints)
    if torn:
        note_damage(samples, len(samples), f"{torn.place} is cut short")
    return samples
