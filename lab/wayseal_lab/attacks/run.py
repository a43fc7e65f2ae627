"""Choosing attacks, and playing them on as few clusters as they allow."""

import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import aiohttp

from wayseal_lab.attacks import answers, crowding, histories, organisations, peers, vehicles
from wayseal_lab.attacks.arena import Arena, new_arena
from wayseal_lab.attacks.verdict import ATTACKS, Attack, NotLaunched, Outcome
from wayseal_protocol.errors import Refused, WaysealError

_BY_CLIENTS = [module.__name__ for module in (vehicles, organisations, crowding)]
_BY_NODES = [module.__name__ for module in (answers, peers, histories)]


@dataclass(frozen=True)
class Played:
    name: str
    outcome: Outcome
    tried: str
    evidence: str
    seconds: float


def attacker(attack: Attack) -> str:
    return "client" if attack.play.__module__ in _BY_CLIENTS else "node"


def choose(names: Sequence[str] = (), *, beyond: bool = False) -> list[Attack]:
    """Those named, or else all that the design promises to stop and, with `beyond`, the rest too."""
    known = sorted(ATTACKS, key=lambda each: (*_BY_CLIENTS, *_BY_NODES).index(each.play.__module__))
    for name in names:
        if (named := next((each for each in known if each.name == name), None)) is None:
            raise Refused("unknown-attack", f"there is no attack {name!r}; `wayseal attack list` names them")
        if not (named.defence or beyond):
            raise Refused("beyond-promises", f"the design does not promise to stop {name}; add --beyond to see it")
    return [each for each in known if (each.defence or beyond) and (each.name in names or not names)]


class _Stage:
    """Keeps a cluster from one attack to the next, for as long as it is fit for use."""

    def __init__(self, stack: AsyncExitStack, undefended: bool) -> None:
        self._stack = stack
        self._undefended = undefended
        self._arena: Arena | None = None

    async def _play_once(self, attack: Attack) -> Played:
        arena, self._arena = self._arena, None
        if arena is None or attack.alone:
            await self._stack.aclose()
            arena = await self._stack.enter_async_context(new_arena(all_puppets=self._undefended))
        began = time.monotonic()
        async with arena.round(attack.defence if self._undefended else None):
            outcome, evidence = await attack.play(arena)
        if not attack.alone and not (outcome == "succeeded" and attack.play.__module__ == peers.__name__):
            await arena.settle()
            self._arena = arena
        return Played(attack.name, outcome, attack.tried, evidence, round(time.monotonic() - began, 1))

    async def play(self, attack: Attack) -> Played:
        # On a busy machine an election can take the lead from the liar just before it lies.
        with suppress(NotLaunched):
            return await self._play_once(attack)
        return await self._play_once(attack)


async def run_attacks(
    attacks: Sequence[Attack], on_played: Callable[[Played], None] = lambda _: None, *, undefended: bool = False
) -> list[Played]:
    """With `undefended`, each is played with the defence that stops it turned off."""
    played: list[Played] = []
    async with AsyncExitStack() as stack:
        stage = _Stage(stack, undefended)
        for attack in sorted(attacks, key=lambda each: each.alone):
            try:
                played.append(await stage.play(attack))
            except (WaysealError, aiohttp.ClientError, OSError) as error:
                raise NotLaunched(f"{attack.name} could not be played: {str(error) or type(error).__name__}") from error
            on_played(played[-1])
    return played
