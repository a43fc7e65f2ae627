"""The list of vehicles to enrol, as a spreadsheet saves it."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from wayseal.files import StrPath, read_small
from wayseal.inputs import check_name, check_text
from wayseal_protocol.errors import Refused
from wayseal_protocol.fleet import check_vehicle
from wayseal_protocol.limits import MIB

MAX_VEHICLES = 100_000
_TITLE_ROWS = 50
_SHOWN_FAULTS = 10
_HEADINGS = {
    "name": ("name", "vehicle", "vehiclename"),
    "vin": ("vin", "vinnumber"),
    "plate": ("plate", "numberplate", "licenceplate", "licenseplate", "registration"),
    "card": ("card", "cardfile"),
}
_FIELDS = {heading: field for field, headings in _HEADINGS.items() for heading in headings}


@dataclass(frozen=True, slots=True)
class Listed:
    line: int
    name: str
    vin: str
    plate: str
    card: Path | None


def read_roster(path: StrPath, encoding: str = "utf-8") -> list[Listed]:
    """Refuses the whole file, naming the lines, if any row is wrong. Cards are relative to the file's folder."""
    path = Path(path)
    try:
        text = read_small(path, "a list of vehicles", 32 * MIB).decode(encoding).removeprefix("\ufeff")
        return _read(text, path.parent)
    except (UnicodeError, LookupError) as error:
        advice = "save it as CSV UTF-8, or name its encoding, such as cp1252 or utf-16"
        raise Refused("bad-encoding", f"{path.name} cannot be read as {encoding} ({error}); {advice}") from None
    except (csv.Error, Refused) as error:
        raise Refused("bad-roster", f"{path.name}: {error}") from None


def _fields(cells: list[str]) -> list[str | None]:
    return [_FIELDS.get(re.sub(r"[\W_]", "", cell.lower())) for cell in cells]


def _read(text: str, folder: Path) -> list[Listed]:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        heading = next(
            (row for row in map(_fields, islice(rows, _TITLE_ROWS)) if {"name", "vin", "plate"} <= {*row}), None
        )
        if heading:
            break
    else:
        raise Refused("bad-roster", f"none of the first {_TITLE_ROWS} rows has the headings name, vin and plate")
    if twice := [field for field in _HEADINGS if heading.count(field) > 1]:
        raise Refused("bad-roster", f"line {rows.line_num} has two columns for the {twice[0]}")
    listed: list[Listed] = []
    faults: list[str] = []
    lines: dict[tuple[str, str], int] = {}
    for cells in rows:
        if not "".join(cells).strip() or cells[0].startswith("#") or _fields(cells) == heading:
            continue
        try:
            if "".join(cells[len(heading) :]).strip():
                raise Refused("bad-roster", "it has more cells than there are headings")
            row = {field: cell.strip() for field, cell in zip(heading, cells, strict=False) if field}
            if any(len(cell.splitlines()) > 1 and delimiter in cell.splitlines()[1] for cell in cells):
                raise Refused("bad-roster", "a quotation mark that is not closed joins several rows")
            listed.append(vehicle := _vehicle(rows.line_num, row, folder))
            for key in (("name", vehicle.name), ("VIN", vehicle.vin)):
                if lines.setdefault(key, vehicle.line) != vehicle.line:
                    raise Refused("bad-roster", f"the {key[0]} {key[1]} is also on line {lines[key]}")
        except Refused as refusal:
            faults.append(f"line {rows.line_num}: {refusal}")
        if len(faults) == _SHOWN_FAULTS:
            break
        if len(listed) > MAX_VEHICLES:
            raise Refused("too-large", f"a list can have {MAX_VEHICLES:,} vehicles")
    if faults or not listed:
        raise Refused("bad-roster", "; ".join(faults) or "it lists no vehicle")
    return listed


def _vehicle(line: int, row: dict[str, str], folder: Path) -> Listed:
    name, vin = check_name(row.get("name", "").lower(), "name"), row.get("vin", "").upper()
    plate = check_text(" ".join(normalize("NFC", row.get("plate", "")).split()), "plate", 32)
    try:
        check_vehicle(vin, plate)
    except Refused as refusal:
        raise Refused(refusal.code, f"{refusal}; {name} has the VIN {vin[:40]!r} and the plate {plate!r}") from None
    card = row.get("card", "").replace("\\", "/")
    if "\0" in card:
        raise Refused("bad-path", "the card's path holds a null character")
    return Listed(line, name, vin, plate, folder / card if card else None)
