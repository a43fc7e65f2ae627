"""All that a run saw, as JSON Lines. The checks and the report read nothing else. Times are seconds into the run."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from wayseal.files import write_public
from wayseal_lab.chaos.faults import AnyFault
from wayseal_lab.chaos.scenario import Scenario
from wayseal_protocol.wire import Chain

Kind = Literal["telemetry", "clip", "call", "request", "grant", "read", "fetch"]
WRITES: tuple[Kind, ...] = ("telemetry", "clip", "call", "request", "grant")


def percentile(values: Sequence[float], share: float) -> float | None:
    """By nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else None


class Line(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Began(Line, frozen=True, tag="run"):
    format: Literal[1]
    time: str
    scenario: Scenario

    @classmethod
    def now(cls, scenario: Scenario) -> "Began":
        return cls(1, datetime.now(UTC).isoformat(timespec="seconds"), scenario)


class Operation(Line, frozen=True, tag="operation"):
    kind: Kind
    key: str
    """What was written or asked for. No two writes share one."""
    start_s: float
    end_s: float
    outcome: Literal["ok", "unknown", "refused"]
    """A write whose outcome is unknown may be on the chain once or not at all."""
    result: str = ""
    error: str = ""

    @property
    def latency_ms(self) -> float:
        return round((self.end_s - self.start_s) * 1000, 3)


class Level(Line, frozen=True, tag="level"):
    """Lone writes with some nodes disabled."""

    disabled: int
    node: str | None
    """The last to fall."""
    was_leader: bool
    has_quorum: bool
    acknowledged: int
    turned_away: int
    first_ms: float | None
    median_ms: float | None
    p99_ms: float | None


class Struck(Line, frozen=True, tag="fault"):
    fault: AnyFault
    start_s: float
    end_s: float
    detail: str = ""


class Elected(Line, frozen=True, tag="leader"):
    at_s: float
    chain: Chain
    term: int
    node: str


class Kept(Line, frozen=True, tag="kept"):
    """A write as the healed cluster gives it back, in the chain's order."""

    kind: Kind
    key: str
    result: str


class Delivered(Line, frozen=True, tag="delivered"):
    subscriber: str
    of: Literal["records", "events"]
    results: list[str]


class Ended(Line, frozen=True, tag="node"):
    node: str
    retired: bool = False
    roots: dict[Chain, str] = {}
    audit: list[str] | None = None
    """What the audit found, if it was made."""
    alarms: dict[str, int] = {}
    traceback: str | None = None


class Violation(Line, frozen=True, tag="violation"):
    rule: str
    detail: str


class Mishap(Line, frozen=True, tag="mishap"):
    """Something that should have happened and did not, or the reverse, as the run went."""

    rule: str
    detail: str


AnyLine = Began | Operation | Level | Struck | Elected | Kept | Delivered | Ended | Mishap | Violation
L = TypeVar("L", bound=Line)


class History(list[AnyLine]):
    def of(self, kind: type[L]) -> list[L]:
        return [line for line in self if isinstance(line, kind)]

    def operations(self, kinds: Iterable[Kind], outcome: str) -> list[Operation]:
        return [each for each in self.of(Operation) if each.kind in kinds and each.outcome == outcome]

    def write(self, path: Path) -> None:
        write_public(path, msgspec.json.Encoder().encode_lines(self))

    @classmethod
    def read(cls, path: Path) -> "History":
        return cls(msgspec.json.Decoder(AnyLine).decode_lines(path.read_bytes()))
