"""What a table's columns hold, and in which units, as their names say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo

from wayseal.telemetry.clock import zone_named
from wayseal.telemetry.faults import quoted
from wayseal.telemetry.numbers import plain
from wayseal_protocol.errors import Refused


@dataclass(frozen=True)
class Quantity:
    suffix: str
    """Of the unit that samples are in."""
    units: dict[str, tuple[float, float]]
    """By spelling, as `spelling` gives it: what to add to a value, then what to multiply it by."""
    may_group: bool = False
    """Whether real values run into thousands."""


def _units(*rows: tuple[str, float, float]) -> dict[str, tuple[float, float]]:
    return {name: (shift, scale) for names, shift, scale in rows for name in names.split()}


KNOT_MPS = 1852 / 3600
_DEGREES = Quantity("deg", _units(("° deg degree degrees decimaldegrees dd wgs84", 0, 1)))
_SPEED = _units(
    ("ms mps ms1 msec meterssecond metressecond meterspersecond metrespersecond", 0, 1),
    ("kmh kph kmph kmhr kmh1 kilometersperhour kilometresperhour", 0, 1 / 3.6),
    ("mph mih milesperhour mileshour", 0, 0.44704),
    ("kn kt kts knot knots", 0, KNOT_MPS),
)
_TEMPERATURE = _units(("c °c oc degc celsius", 0, 1), ("f °f of degf fahrenheit", -32, 5 / 9), ("k kelvin", -273.15, 1))
QUANTITIES = {
    "lat": _DEGREES,
    "lon": _DEGREES,
    "speed": Quantity("mps", _SPEED),
    "temperature": Quantity("c", _TEMPERATURE),
    "humidity": Quantity("pct", _units(("% %rh rh pct percent", 0, 1))),
    "weight": Quantity("kg", _units(("kg", 0, 1), ("t tonnes", 0, 1000), ("lb lbs", 0, 0.45359237)), may_group=True),
    "shock": Quantity("g", _units(("g", 0, 1), ("ms2", 0, 1 / 9.80665))),
}
CARGO = ("temperature", "humidity", "weight", "shock")
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "μs", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nanoseconds"), "ns"),
}

_NAMES = {
    "time": "datetime timestamp time utc utctime utctimestamp utcdatetime dateandtime gpstime gnsstime fixtime "
    "unixtime unixtimestamp epochtime epoch unix localtime devicetime recordedat ts",
    "date": "date utcdate gpsdate localdate",
    "lat": "latitude lat gpslatitude gpslat gnsslat positionlat positionlatitude locationlatitude",
    "lon": "longitude lon lng long gpslongitude gpslon gpslng gpslong gnsslon positionlong positionlon "
    "positionlongitude locationlongitude",
    "speed": "speed vehiclespeed speedobd gpsspeed speedgps gnssspeed groundspeed speedoverground sog velocity spd "
    "locationspeed vel",
    "lat-side": "ns latdir latitudedirection lathemisphere",
    "lon-side": "ew londir longitudedirection lonhemisphere",
}
"""Where a table has several columns for one role, the name that comes first here is read and the others are kept."""
_ROLES = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
_CARGO_NAME = re.compile(r"(cargo|reefer|trailer)?(temperature|temp|relativehumidity|humidity|weight|mass|shock)(\d*)")
_SYNONYMS = {"temp": "temperature", "relativehumidity": "humidity", "mass": "weight"}
_KNOWN_UNITS = {*TIME_UNITS, "m", "utc", *(unit for quantity in QUANTITIES.values() for unit in quantity.units)}
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_AFTER_COMMA = re.compile(r"([^,(\[]+),([^,(\[]+)(?:\(.*\))?")
_BARE_SPEED = re.compile(r"v?(kmh|kph|mph|mps|knots|(?<=v)ms)")
"""A unit that can only be a speed's may stand alone, or after a `v`."""
_MAX_NAME_CHARACTERS = 100


def spelling(text: str) -> str:
    """Small letters with no spaces or punctuation, so that `km/h`, `KMH` and `km_h` are one."""
    return re.sub(r"[^\w%°]|_", "", plain(text).lower())


def is_unit(text: str) -> bool:
    return spelling(text) in _KNOWN_UNITS


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    role: str = ""
    """One of `_NAMES` or `CARGO`, or empty for a column that is only kept."""
    rank: int = 0
    unit: str = ""
    key: str = ""
    """Its name among a sample's cargo readings."""

    @property
    def zone(self) -> tzinfo | None:
        """The zone that a column of times names, as in `Time (UTC)`."""
        if "/" in self.unit:
            return zone_named(plain(self.unit))
        if offset := re.search(r"(UTC|GMT) ?[+-] ?\d[\d:.]*", plain(self.title).upper()):
            return zone_named(offset[0])
        return UTC if re.search("utc|gmt", spelling(self.title)) else None


def _named(index: int, title: str, name: str, unit: str) -> Column | None:
    if known := _ROLES.get(name):
        return Column(index, title, *known, unit)
    if cargo := _CARGO_NAME.fullmatch(name):
        place, word, number = cargo.groups("")
        role = _SYNONYMS.get(word, word)
        key = "_".join(filter(None, ("" if place == "cargo" else place, role, number, QUANTITIES[role].suffix)))
        return Column(index, title, role, 0, unit, key)
    return None


def _units_of(role: str) -> set[str]:
    return {*QUANTITIES[role].units} if role in QUANTITIES else {*TIME_UNITS, "utc", "gmt", "local", "iso", "iso8601"}


def read_column(index: int, title: str) -> Column:
    """The unit stands in brackets, or ends the name: `Speed (km/h)`, `Speed [km/h]`, `speed_kmh`, `Speed, km/h`."""
    if len(title) > _MAX_NAME_CHARACTERS:
        return Column(index, title)
    text = plain(title)
    if parts := _AFTER_COMMA.fullmatch(text):
        text = f"{parts[1]} ({parts[2]})"
    if unit := _BARE_SPEED.fullmatch(spelling(text)):
        return Column(index, title, "speed", len(_ROLES), unit[1])
    if brackets := list(_BRACKETS.finditer(text)):
        last = brackets[-1]
        whole = _named(index, title, spelling(text), "")
        found = whole or _named(index, title, spelling(text[: last.start()] + text[last.end() :]), last[1].strip())
        return found or Column(index, title)
    name = spelling(text)
    for cut in range(len(name), 1, -1):
        end = name[cut:].removeprefix("in")
        if (column := _named(index, title, name[:cut], end)) and (cut == len(name) or end in _units_of(column.role)):
            return column
    return Column(index, title)


def is_header(cells: Sequence[str]) -> bool:
    """A log has a time and a reading, or two readings. A table of anything else is not telemetry."""
    roles = {read_column(0, cell).role for cell in cells}
    return len(roles & QUANTITIES.keys()) + bool(roles & {"time", "date"}) >= 2


def choose(columns: Sequence[Column]) -> dict[str, Column]:
    """The columns that are read, by role or by cargo key."""
    chosen: dict[str, Column] = {}
    for column in sorted(columns, key=lambda each: each.rank):
        if not column.role or (column.role in CARGO and spelling(column.unit) not in QUANTITIES[column.role].units):
            continue
        first = chosen.setdefault(column.key or column.role, column)
        # One reading given in two units is not a contradiction.
        if first is not column and (first.rank, spelling(first.unit)) == (column.rank, spelling(column.unit)):
            raise Refused(
                "ambiguous-column",
                f"columns {first.index + 1} and {column.index + 1}, {quoted(column.title)}, are both {column.role}",
            )
    return chosen
