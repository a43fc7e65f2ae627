"""Where the vehicle was when a command was given."""

import logging
from datetime import datetime, timedelta

from wayseal.files import StrPath
from wayseal.telemetry import read_samples
from wayseal_protocol.errors import Refused

log = logging.getLogger("wayseal.speaker")

_STALE = timedelta(seconds=10)


def place_at(track: StrPath, moment: datetime) -> tuple[float | None, float | None]:
    """The nearest fix in a log that may still be growing. A log that cannot be read must not cost the record."""
    try:
        samples = read_samples(track)
    except (Refused, OSError) as error:
        log.warning("the command is recorded with no place: %s", error)
        return None, None
    fixes = [(abs(s.time - moment), s.lat, s.lon) for s in samples if s.time and None not in (s.lat, s.lon)]
    away, lat, lon = min(fixes, default=(timedelta.max, None, None))
    return (lat, lon) if away <= _STALE else (None, None)
