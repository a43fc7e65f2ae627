"""Checks of what callers pass, made once where it enters."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.wire import NAME_PATTERN

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_NAME = re.compile(NAME_PATTERN)
_ID = re.compile(r"[0-9a-f]{32}")


@lru_cache(maxsize=256)
def check_name(name: str, what: str) -> str:
    if not _NAME.match(name):
        raise Refused(
            "bad-name",
            f"the {what} {name!r} must be 1 to 64 small letters, digits, dots, dashes or underscores, "
            "and start with a letter or a digit",
        )
    return name


def check_id(id: str, what: str) -> str:
    if not _ID.fullmatch(clean := id.strip().lower()):
        raise Refused("bad-id", f"{id!r} is not the id of {what}: that is 32 hex digits")
    return clean


def check_text(text: str, what: str, max_characters: int) -> str:
    if len(text) > max_characters:
        raise Refused("too-large", f"the {what} has {len(text):,} characters; the limit is {max_characters:,}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refused("bad-text", f"the {what} is not valid Unicode") from None
    return text


def to_ms(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise Refused("bad-time", f"the time {moment.isoformat()} has no time zone")
    time_ms = (moment - _EPOCH) // _MILLISECOND
    if not 0 <= time_ms <= MAX_TIME_MS:
        raise Refused("bad-time", f"the time {moment.isoformat()} is not between the years 1970 and 9999")
    return time_ms


def now_ms() -> int:
    return min(max(0, time.time_ns() // 1_000_000), MAX_TIME_MS)


def ms_or_now(moment: datetime | None) -> int:
    return to_ms(moment) if moment else now_ms()


def from_ms(time_ms: int) -> datetime:
    return _EPOCH + min(time_ms, MAX_TIME_MS) * _MILLISECOND


def window_ms(since: datetime | None, until: datetime | None) -> tuple[int, int]:
    window = (to_ms(since) if since else 0, to_ms(until) if until else MAX_TIME_MS)
    if window[0] > window[1]:
        raise Refused("bad-time", "the time window ends before it starts")
    return window
