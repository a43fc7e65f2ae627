"""What a run does: written by a user in TOML or Python, or drawn from a seed."""

import random
import runpy
import tomllib
import traceback
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from wayseal.files import read_small
from wayseal_lab.chaos import faults as kinds
from wayseal_lab.chaos.faults import CLIENTS, MAX_SECONDS, AnyFault, Join, Leave, LinkFault, explain, read_fault
from wayseal_lab.chaos.injector import ROLES, Chaos
from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import MAX_NODES

Script = Callable[[Chaos], Awaitable[object]]
"""Injects faults of its own while the load runs."""

_FEWEST, _MOST = 3, 7
_DECK = (
    *("kill", "kill", "pause", "partition", "one-way", "bridge", "delay", "throttle", "cut", "skew", "full-disk"),
    *("damage", "members", "kill-many"),
)


class Scenario(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 4
    seconds: Annotated[float, Meta(ge=1, le=MAX_SECONDS)] = 60
    seed: Annotated[int, Meta(ge=0, le=10**18)] = 0
    """Of the load."""
    pace: Annotated[float, Meta(ge=0.1, le=100)] = 1
    """Multiplies the load's rates."""
    faults: Annotated[tuple[AnyFault, ...], Meta(max_length=10_000)] = ()


def check_scenario(settings: object, source: object = "the scenario") -> Scenario:
    """Refuses now what would otherwise fail in mid-run."""
    try:
        scenario = msgspec.convert(msgspec.to_builtins(settings), Scenario)
    except (msgspec.ValidationError, TypeError) as error:
        raise Refused("bad-scenario", f"{source}: {explain(error)}") from None
    count, gone = scenario.nodes, set[str]()
    for fault in map(read_fault, sorted(scenario.faults, key=lambda fault: fault.at)):
        if fault.at >= scenario.seconds:
            raise Refused("bad-scenario", f"{source}: {fault} is at {fault.at:g} s, when the run is over")
        known = {*ROLES, *(f"node-{number}" for number in range(1, count + 1))} - gone
        others = set(fault.others) - {CLIENTS} if isinstance(fault, LinkFault) else ()
        if unknown := sorted({*fault.nodes, *others} - known):
            raise Refused("bad-scenario", f"{source}: there is no node {unknown[0]} at {fault.at:g} s")
        count += isinstance(fault, Join)
        gone |= set(fault.nodes) - set(ROLES) if isinstance(fault, Leave) else set()
    return scenario


def read_scenario(path: Path) -> tuple[Scenario, Script | None]:
    """A `.py` file is run, as any script of the user's own would be. It sets `scenario`, and may define `script`."""
    if path.suffix.lower() == ".py":
        try:
            names = runpy.run_path(str(path))
        except Exception as error:
            lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(path)]
            where = f"{path}, line {lines[-1]}" if lines else path
            raise Refused("bad-scenario", f"{where}: {type(error).__name__}: {error}") from None
        if not isinstance(names.get("scenario"), Scenario):
            raise Refused("bad-scenario", f"{path} must set `scenario` to a Scenario")
        return check_scenario(names["scenario"], path), names.get("script")
    try:
        return check_scenario(tomllib.loads(read_small(path, "a scenario").decode("utf-8-sig")), path), None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refused("bad-scenario", f"{path} is not TOML in UTF-8: {error}") from None


class _Dealer:
    """Deals faults from a shuffled deck, so that a minute sees nearly every kind."""

    def __init__(self, seed: int, nodes: int) -> None:
        self._draw = random.Random(seed)
        self._names = [f"node-{number}" for number in range(1, nodes + 1)]
        self._has_changed = False
        # Only one node is ever damaged: a schedule cannot know when a repair is over.
        self._fragile = self._draw.choice(self._names)

    def _targets(self, most: int = 1) -> tuple[str, ...]:
        chosen = self._draw.sample(self._names, self._draw.randint(1, min(max(1, most), len(self._names))))
        return (self._draw.choice(("leader", "leader", "key-leader", chosen[0])), *chosen[1:])

    def _link(self) -> dict[str, Any]:
        with_clients = (*self._names, CLIENTS) if self._draw.random() < 0.5 else ()
        return {"nodes": self._targets(2), "others": with_clients}

    def _members(self) -> AnyFault:
        draw, names = self._draw, self._names
        choices = ["rotate"]
        if not self._has_changed:
            choices += ["join"] * (len(names) < _MOST) + ["leave"] * (len(names) > _FEWEST)
        choice, name = draw.choice(choices), draw.choice([name for name in names if name != self._fragile] or names)
        self._has_changed |= choice != "rotate"
        if choice == "leave":
            names.remove(name)
        return Join() if choice == "join" else (Leave if choice == "leave" else kinds.Rotate)(nodes=(name,))

    def _fault(self, card: str) -> AnyFault:
        draw, names, minority = self._draw, self._names, (len(self._names) - 1) // 2
        match card:
            case "kill":
                return kinds.Kill(nodes=self._targets(minority))
            case "kill-many":
                return kinds.Kill(nodes=tuple(draw.sample(names, draw.randint(len(names) - minority, len(names)))))
            case "pause":
                return kinds.Pause(nodes=self._targets(minority + 1))
            case "partition":
                return kinds.Partition(nodes=self._targets(len(names) // 2))
            case "one-way":
                return kinds.Partition(nodes=self._targets(minority), direction=draw.choice(("in", "out")))
            case "bridge":
                return kinds.Partition(
                    nodes=("leader",), others=("follower",) * draw.randint(min(1, len(names) - 1), len(names) // 2)
                )
            case "delay":
                return kinds.Delay(ms=draw.choice((20, 100, 400)), **self._link())
            case "throttle":
                return kinds.Throttle(kib_per_s=draw.choice((16, 128, 1024)), **self._link())
            case "cut":
                return kinds.Cut(every_ms=draw.choice((100, 400, 1500)), **self._link())
            case "skew":
                return kinds.Skew(nodes=self._targets(), offset_s=draw.choice((-3600, -20, 10, 120, 3600)))
            case "full-disk":
                return kinds.FullDisk(nodes=self._targets(minority), writes_fail=draw.random() < 0.5)
            case "damage" if minority:
                return kinds.Damage(
                    nodes=(self._fragile,),
                    part=draw.choice(("journal", "journal", "ledger", "payloads")),
                    how=draw.choice(("flip", "flip", "truncate", "delete")),
                    chain=draw.choice(("notary", "notary", "key")),
                    seed=draw.randrange(1 << 32),
                )
        return self._members()

    def deal(self, seconds: float) -> Iterator[AnyFault]:
        at, deck = min(2.0, seconds / 4), list[str]()
        while at < seconds:
            deck = deck or self._draw.sample(_DECK, len(_DECK))
            card = deck.pop()
            length = self._draw.uniform(0.5, 2) if card == "kill-many" else self._draw.uniform(1.5, 6)
            yield replace(self._fault(card), at=round(at, 2), seconds=round(length, 2))
            at = round(at + self._draw.uniform(1, 7), 2)


def seeded(seed: int = 1, seconds: float = 60, nodes: int | None = None, pace: float = 1) -> Scenario:
    """Consecutive seeds take 3 to 7 nodes in turn."""
    nodes = _FEWEST + seed % (_MOST - _FEWEST + 1) if nodes is None else nodes
    calm = check_scenario(Scenario(nodes=nodes, seconds=seconds, seed=seed, pace=pace))
    return replace(calm, faults=tuple(_Dealer(seed, nodes).deal(seconds)))
