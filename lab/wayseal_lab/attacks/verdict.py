"""What an attack is, and how it can end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import getdoc
from typing import TYPE_CHECKING, Literal, NamedTuple

from wayseal_protocol.errors import WaysealError

if TYPE_CHECKING:
    from wayseal_lab.attacks.arena import Arena
    from wayseal_lab.attacks.patches import Patch

Outcome = Literal["rejected", "detected", "succeeded"]


class Verdict(NamedTuple):
    outcome: Outcome
    evidence: str
    """What the honest nodes, or an honest member, were seen to do."""


class NotLaunched(WaysealError):
    """The attack was not made, or its effect could not be seen. That says nothing about the defence."""

    def __init__(self, message: str) -> None:
        super().__init__("not-launched", message)


def require(condition: object, lack: str) -> None:
    if not condition:
        raise NotLaunched(lack)


Play = Callable[["Arena"], Awaitable[Verdict]]


@dataclass(frozen=True)
class Attack:
    play: Play
    defence: "Patch | None"
    """Turns off what stops it. None for an attack that the design does not promise to stop."""
    alone: bool
    """It needs an untouched cluster, and leaves it unfit for others."""

    @property
    def name(self) -> str:
        return self.play.__name__.replace("_", "-")

    @property
    def tried(self) -> str:
        return getdoc(self.play) or ""


ATTACKS: list[Attack] = []


def attack(defence: "Patch | None", *, alone: bool = False) -> Callable[[Play], Play]:
    def register(play: Play) -> Play:
        ATTACKS.append(Attack(play, defence, alone))
        return play

    return register
