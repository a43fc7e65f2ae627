"""Trying one node after another until one gives an answer that holds."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Container
from typing import TypeVar

import aiohttp

from wayseal.nodes import Nodes
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.wire import Chain

T = TypeVar("T")

DEFAULT_TIMEOUT_S = 20.0
_FIRST_PAUSE_S, _LAST_PAUSE_S = 0.025, 0.5
_AVOID_S = 5.0

NODE_FAILURES = (Unavailable, Unproved, aiohttp.ClientError, TimeoutError, ConnectionError)
"""What a node, or the way to it, can cause, apart from a refusal."""


class Failover:
    def __init__(self, nodes: Nodes, timeout_s: float) -> None:
        self._nodes = nodes
        self.timeout_s = timeout_s
        self._preferred: dict[Chain, str] = {}
        self._avoid_until: dict[str, float] = {}
        self._dial_after: dict[str, float] = {}

    def hosts(self, chain: Chain) -> list[str]:
        charter = self._nodes.trust.charter
        # A node that only the profile names may be the way to a network whose first nodes are all gone.
        return [node.name for node in charter.hosts(chain)] + [n for n in self._nodes.named if charter.node(n) is None]

    def another(self, chain: Chain, node: str | None) -> str:
        hosts = self.hosts(chain)
        return hosts[(hosts.index(node) + 1) % len(hosts)] if node in hosts else random.choice(hosts)

    def second_opinions(self, chain: Chain, asked: Container[str]) -> list[str]:
        """The other hosts that have not just failed, with the connected ones first."""
        now = time.monotonic()
        others = [node for node in self.hosts(chain) if node not in asked and now >= self._avoid_until.get(node, 0)]
        return sorted(others, key=lambda node: (self._nodes.connected(node) is None, random.random()))

    def avoid(self, node: str) -> None:
        self._avoid_until[node] = time.monotonic() + _AVOID_S

    def prefer(self, chain: Chain, node: str) -> None:
        self._preferred[chain] = node

    def _first(self, chain: Chain) -> str:
        if chain not in self._preferred:
            connected = [node for node in self.hosts(chain) if self._nodes.connected(node)]
            self._preferred[chain] = connected[0] if connected else self.another(chain, None)
        return self._preferred[chain]

    def hint(self, chain: Chain, leader: str) -> None:
        """Move to the leader, which saves a hop, but only once it has proved reachable from here."""
        now = time.monotonic()
        if self._nodes.connected(leader):
            if now >= self._avoid_until.get(leader, 0):
                self._preferred[chain] = leader
        elif now >= self._dial_after.get(leader, 0) and leader in self.hosts(chain):
            self._dial_after[leader] = now + _AVOID_S
            self._nodes.start_connecting(leader)

    async def attempt(
        self,
        chain: Chain,
        action: Callable[[str], Awaitable[T]],
        *,
        node: str | None = None,
        progress: Callable[[], object] = lambda: None,
    ) -> T:
        """Run `action` on nodes in turn, from `node` if given.

        Nothing proves a refusal, so it is final only once two nodes give it, or no other node can be reached.
        The timeout starts again whenever `progress` has changed.
        """
        node = node or self._first(chain)
        deadline, reached, pause_s = time.monotonic() + self.timeout_s, progress(), _FIRST_PAUSE_S
        failures: dict[str, Exception] = {}
        tries = 0
        while True:
            try:
                return await action(node)
            except Refused as refusal:
                failures.pop(node, None)
                if any(isinstance(other, Refused) and other.code == refusal.code for other in failures.values()):
                    raise
                failures[node] = refusal
                if others := self.second_opinions(chain, failures):
                    node = others[0]
                    continue
            except NODE_FAILURES as error:
                failures[node] = error
                self.avoid(node)
            now, hosts, tries = time.monotonic(), self.hosts(chain), tries + 1
            if reached != (reached := progress()):
                deadline = now + self.timeout_s
            errors = [failures.get(host) for host in hosts]
            if all(isinstance(error, Unproved) for error in errors):
                raise _summary(Unproved, "no node gave an answer that can be trusted", failures)
            refusals = [error for error in failures.values() if isinstance(error, Refused)]
            if refusals and (all(errors) or now > deadline) and not any(map(_may_yet_serve, errors)):
                raise refusals[0]
            # One node must not be able to use up the whole timeout by sitting on a request.
            if now > deadline and not (tries == 1 < len(hosts) and _is_silence(failures[node])):
                raise _summary(Unavailable, f"no node of the {chain} chain answered in {self.timeout_s:g} s", failures)
            following = self.another(chain, node)
            # A second opinion is picked out of turn, so the next in turn may have been asked already.
            while following in failures and not all(errors):
                following = self.another(chain, following)
            if self._preferred.get(chain) == node:
                self._preferred[chain] = following
            node = following
            if tries % len(hosts) == 0:
                if any(_is_silence(error) for error in errors):
                    self._nodes.be_more_patient()
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LAST_PAUSE_S)


def _is_silence(error: Exception | None) -> bool:
    return isinstance(error, TimeoutError) or (isinstance(error, Unavailable) and error.code == "silent")


def _may_yet_serve(error: Exception | None) -> bool:
    return isinstance(error, Unavailable) and not _is_silence(error)


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        return "cannot connect"
    return "no answer in time" if isinstance(error, TimeoutError) else str(error)


def _summary(
    kind: type[Unavailable | Unproved], headline: str, failures: dict[str, Exception]
) -> Unavailable | Unproved:
    by_reason: dict[str, list[str]] = {}
    for node, error in sorted(failures.items()):
        by_reason.setdefault(_describe(error), []).append(node)
    codes = [error.code for error in failures.values() if isinstance(error, kind)]
    reasons = "; ".join(f"{', '.join(nodes)}: {reason}" for reason, nodes in by_reason.items())
    return kind(max(codes, key=codes.count, default="unreachable"), f"{headline} ({reasons})")
