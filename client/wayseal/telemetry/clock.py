"""Times as loggers and spreadsheets write them, turned into instants without a guess."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import groupby, pairwise
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from wayseal.telemetry.faults import quoted
from wayseal_protocol.errors import Refused

DateOrder = Literal["dmy", "mdy", "ymd"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_CHARACTERS = 80
_OFFSET = r"(?:(?:GMT|UTC) ?)?[+-]\d\d?(?::?\d\d)?"
_ISO = re.compile(r"\d{4}(-?)\d\d\1\d\d[T ]\d\d:?\d\d(?::?\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII)
_CLOCK = re.compile(
    rf"T?(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([AP])\.?M\.?)? ?({_OFFSET}|[A-Z]{{1,5}}\b)?", re.ASCII
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})", re.ASCII)
_BARE_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?", re.ASCII)
_MICROSECONDS = {"s": Decimal(10**6), "ms": Decimal(1000), "us": Decimal(1), "ns": Decimal("0.001")}
_LIKELY_US = (Decimal(631_152_000 * 10**6), Decimal(4_102_444_800 * 10**6))
"""1990 to 2100. A number falls in here under one of the units at most."""


class Stamp(NamedTuple):
    place: str
    moment: datetime
    """Naive if the log gives no offset."""
    abbreviation: str = ""


def _fixed_zone(text: str) -> tzinfo | None:
    """`GMT+01:00` is an hour ahead of UTC, as loggers mean it. POSIX, and so dateutil, would put it an hour behind."""
    if text in ("Z", "UT", "UTC", "GMT"):
        return UTC
    if not re.fullmatch(_OFFSET, text, re.ASCII):
        return None
    digits = re.sub(r"\D", "", text)
    hours, minutes = (int(digits), 0) if len(digits) <= 2 else (int(digits[:-2]), int(digits[-2:]))
    if hours > 14 or minutes > 59:
        return None
    return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if "-" in text else 1))


def zone_named(name: str) -> tzinfo | None:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return _fixed_zone(name.strip().upper()) or ZoneInfo(name.strip())
    return None


def find_zone(name: str) -> tzinfo:
    if zone := zone_named(name):
        return zone
    raise Refused("bad-zone", f"{quoted(name)} is not a time zone, such as Europe/Berlin, UTC or +01:00")


def _numeric_date(parts: re.Match[str], order: DateOrder, is_given: bool) -> date | None:
    first, mark, second, third = parts.groups()
    if len(first) == 4:
        order = "ymd"
    elif mark == "." and len(third) == 4 and not is_given:
        order = "dmy"
    fields = dict(zip(order, (first, second, third), strict=True))
    with suppress(ValueError):
        shape = "%Y %m %d" if len(fields["y"]) == 4 else "%y %m %d"
        return datetime.strptime(f"{fields['y']} {fields['m']} {fields['d']}", shape).date()
    return None


def _spelt_date(text: str) -> date | None:
    """With its month in letters. dateutil fills in what is missing, so two defaults must agree."""
    numbers = re.findall(r"\d+", text)
    if len(numbers) != 2 or not (any(len(each) == 4 for each in numbers) or re.fullmatch(r"\d\d?-\w{3}-\d\d", text)):
        return None
    with suppress(ValueError, OverflowError):
        one, other = (
            parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=True, ignoretz=True).date() for n in (1, 3)
        )
        return one if one == other else None
    return None


def _read_dates(places: dict[str, str], order: DateOrder | None) -> dict[str, date]:
    """One order must fit all of a log's dates, and no other order that fits may read them differently."""
    readings: dict[DateOrder, dict[str, date]] = {each: {} for each in ((order,) if order else get_args(DateOrder))}
    for text, place in places.items():
        parts = _NUMERIC_DATE.fullmatch(text)
        for each in list(readings):
            if day := _numeric_date(parts, each, bool(order)) if parts else _spelt_date(text):
                readings[each][text] = day
            else:
                del readings[each]
        if not readings:
            raise Refused("bad-time", f"{place}: {quoted(text)} is not a date in the order of the log's others")
    chosen, *others = readings.values()
    for text, place in places.items():
        if rival := next((other[text] for other in others if other[text] != chosen[text]), None):
            raise Refused(
                "ambiguous-date",
                f"{place}: {quoted(text)} could be {chosen[text]} or {rival}; "
                f"give --date-order {' or '.join(readings)}",
            )
    return chosen


def _unix_time(text: str, unit: str) -> datetime | None:
    for name, microseconds in _MICROSECONDS.items():
        count = Decimal(text.replace(",", ".")) * microseconds
        if unit in ("", name) and _LIKELY_US[0] <= count < _LIKELY_US[1]:
            return _EPOCH + timedelta(microseconds=int(count))
    return None


def is_elapsed(text: str, unit: str) -> bool:
    """Whether this counts from the log's own start, and so says nothing of the time of day."""
    short = len(text) <= _MAX_CHARACTERS
    return short and unit in _MICROSECONDS and bool(_BARE_NUMBER.fullmatch(text)) and not _unix_time(text, unit)


def _split(text: str) -> tuple[str, time, str]:
    """The date as written, the time of day with any offset, and a zone's abbreviation."""
    clock = _CLOCK.search(text)
    if clock is None:
        if re.fullmatch(r"\d[.,]\d+E\+\d+|[34]\d{4}[.,]\d+", text):
            raise ValueError(
                "it is not a Unix time, but what a spreadsheet makes of one or of a date; use the original"
            )
        raise ValueError("it has no time of day, and is not a Unix time")
    hours, minutes, seconds, fraction, half, suffix = clock.groups("")
    day = f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,")
    if re.fullmatch(r"\.?\d{0,3}", day):
        raise ValueError("it has no date (a spreadsheet hides the date and hour unless the column is set to show them)")
    if half and not 1 <= int(hours) <= 12:
        raise ValueError("the hour does not fit AM or PM")
    hour = int(hours) % 12 + 12 * (half == "P") if half else int(hours)
    zone = _fixed_zone(suffix)
    if suffix and not zone and not suffix.isalpha():
        raise ValueError("no zone has that offset")
    of_day = time(hour, int(minutes), int(seconds or 0), int(fraction[:6].ljust(6, "0")), zone)
    return day, of_day, "" if zone else suffix


def read_stamps(cells: Sequence[tuple[str, str]], unit: str, order: DateOrder | None) -> list[Stamp]:
    """`cells` are places and their texts."""
    parsed: list[Stamp | tuple[str, str, time, str]] = []
    days: dict[str, str] = {}
    for place, written in cells:
        text = " ".join(written.upper().replace("\u2212", "-").split())
        try:
            if len(text) > _MAX_CHARACTERS:
                raise ValueError("it is too long")
            if _ISO.fullmatch(text):
                parsed.append(Stamp(place, datetime.fromisoformat(text)))
            elif _BARE_NUMBER.fullmatch(text) and (moment := _unix_time(text, unit)):
                parsed.append(Stamp(place, moment))
            else:
                day, of_day, abbreviation = _split(text)
                days.setdefault(day, place)
                parsed.append((place, day, of_day, abbreviation))
        except ValueError as error:
            raise Refused("bad-time", f"{place}: {quoted(written)} is not a time: {error}") from None
    dates = _read_dates(days, order)
    return [
        each if isinstance(each, Stamp) else Stamp(each[0], datetime.combine(dates[each[1]], each[2]), each[3])
        for each in parsed
    ]


def is_instant(text: str) -> bool:
    try:
        read_stamps([("", text)], "", None)
    except Refused as refusal:
        return refusal.code == "ambiguous-date"
    return True


def _instants(stamp: Stamp, zone: tzinfo | None) -> list[datetime]:
    """Two for a local time in the hour that is repeated when clocks go back."""
    place, moment, abbreviation = stamp
    if moment.tzinfo:
        return [moment.astimezone(UTC)]
    if zone is None:
        lack = f"only the abbreviation {abbreviation}, which is not unique" if abbreviation else "no time zone"
        raise Refused("needs-zone", f"{place}: the time {moment} has {lack}; give --tz, such as --tz Europe/Berlin")
    early, late = moment.replace(tzinfo=zone), moment.replace(tzinfo=zone, fold=1)
    if early.astimezone(UTC) > late.astimezone(UTC):
        raise Refused("bad-time", f"{place}: clocks in {zone} skipped {moment}; give the logger's offset as --tz")
    named = abbreviation and not isinstance(zone, timezone)
    found = {each.astimezone(UTC) for each in (early, late) if not named or each.tzname() == abbreviation}
    if not found:
        raise Refused("bad-zone", f"{place}: the time is in {abbreviation}, but {zone} was on {early.tzname()}")
    return sorted(found)


def _settle_repeated_hour(run: list[tuple[Stamp, list[datetime]]], zone: tzinfo | None) -> list[datetime]:
    """A log that runs through the change steps back exactly once. Anything else does not say which hour it is in."""
    steps = [after[0].moment - before[0].moment for before, after in pairwise(run)]
    back = [index for index, step in enumerate(steps, 1) if step < timedelta(0)]
    stamp, (early, late) = run[0]
    # A small step back is a row out of order, and a lone step says nothing of the direction that the log runs in.
    if len(back) != 1 or len(steps) < 2 or -steps[back[0] - 1] < (late - early) / 2:
        offsets = " or ".join(f"--tz={each.astimezone(zone):%z}" for each in (early, late))
        raise Refused("ambiguous-time", f"{stamp.place}: {stamp.moment} came twice in {zone}; give {offsets}")
    return [instants[index >= back[0]] for index, (_, instants) in enumerate(run)]


def in_utc(stamps: Sequence[Stamp], zone: tzinfo | None) -> list[datetime]:
    """`zone` is for the times that have none of their own."""
    readings = []
    for stamp in stamps:
        if not 1970 <= stamp.moment.year < 9999:
            raise Refused("bad-time", f"{stamp.place}: the time {stamp.moment} is not between the years 1970 and 9998")
        readings.append((stamp, _instants(stamp, zone)))
    moments: list[datetime] = []
    for count, group in groupby(readings, lambda reading: len(reading[1])):
        run = list(group)
        moments += [instants[0] for _, instants in run] if count == 1 else _settle_repeated_hour(run, zone)
    return moments
