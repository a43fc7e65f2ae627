"""Who gave a vehicle its last voice commands before each crash."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wayseal import kinds
from wayseal.report.observations import Noted, Observations
from wayseal_protocol.accident import Accident

_SHOWN = 5


class Crash(NamedTuple):
    time_ms: float
    vehicle: str
    source: str
    commands: list[Noted]
    """The latest first. They reach back to the last admitted one, however many were refused after it."""


def crashes(accidents: Iterable[Accident], observations: Observations) -> list[Crash]:
    """A party's own report gives the time, since its clock also dated its commands."""
    moments: list[tuple[float, str, str]] = [
        (party.time_ms if party.report else accident.time_ms, party.vehicle, f"accident {accident.id}")
        for accident in accidents
        for party in accident.parties
    ]
    for event in observations.noted[kinds.EVENT]:
        if isinstance(event.contents, kinds.Event) and event.contents.name == "collision":
            moments.append((event.time_ms, event.vehicle, "its collision event"))
    heard, admitted = defaultdict[str, list[Noted]](list), defaultdict[str, list[Noted]](list)
    for noted in observations.in_order(kinds.VOICE_COMMAND):
        heard[noted.vehicle].append(noted)
        if isinstance(noted.contents, kinds.VoiceCommand) and noted.contents.speaker is not None:
            admitted[noted.vehicle].append(noted)
    found = []
    for time_ms, vehicle, source in sorted(moments):
        last = _latest(heard[vehicle], time_ms, _SHOWN)
        last += [each for each in _latest(admitted[vehicle], time_ms, 1) if each not in last]
        found.append(Crash(time_ms, vehicle, source, last))
    return found


def _latest(commands: list[Noted], time_ms: float, count: int) -> list[Noted]:
    # A crash's time is cut to the millisecond, and a command's may not be.
    end = bisect_right(commands, time_ms, key=lambda each: each.time_ms // 1)
    return commands[max(0, end - count) : end][::-1]
