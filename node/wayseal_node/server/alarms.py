"""What the operator must hear of. Each is counted, and logged without letting a peer flood the log."""

import time

import structlog

_EVENTS = (
    "damage_found",
    "disk_failed",
    "store_stalled",
    "bucket_failed",
    "fork",
    "bad_block",
    "bad_checkpoint",
    "censorship",
    "unanswered",
    "backdated_block",
)
_QUIET_S = 5.0

log = structlog.get_logger()


class Alarms:
    def __init__(self) -> None:
        self.counts = dict.fromkeys(_EVENTS, 0)
        self._logged_at: dict[tuple[str, object], float] = {}

    def sound(self, event: str, **details: object) -> None:
        self.counts[event] = self.counts.get(event, 0) + 1
        kind, now = (event, details.get("peer")), time.monotonic()
        if "peer" not in details or now - self._logged_at.get(kind, -_QUIET_S) >= _QUIET_S:
            self._logged_at[kind] = now
            log.error(event, **details)
