"""How each chain is doing, by its nodes' own word."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from wayseal.failover import NODE_FAILURES
from wayseal.ledger import Ledger
from wayseal_protocol.api import ChainStatus
from wayseal_protocol.charter import Node
from wayseal_protocol.era import Era
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import CHAINS, Chain

_ANSWER_S = 1.5
_SHORTEST_STEP_S, _LONGEST_STEP_S = 0.5, 15.0
_STEPS, _STEPS_AVERAGED = 60, 6


@dataclass(frozen=True)
class NodeHealth:
    node: Node
    status: ChainStatus | None
    """None if it did not answer."""
    lag: int
    """How many blocks it is behind the furthest node."""


@dataclass(frozen=True)
class ChainHealth:
    era: Era
    nodes: list[NodeHealth]
    leader: str | None
    """The node that says it leads, and that a majority of the voters follow in its term."""
    tip: ChainStatus | None
    """Of the furthest node."""
    rates: list[float]
    """Transactions a second, over the few looks up to each one, oldest first."""

    @property
    def stragglers(self) -> list[str]:
        """The nodes that do not answer, or do not follow the leader."""
        return [each.node.name for each in self.nodes if not each.status or each.status.leader != self.leader]


def transactions_of(status: ChainStatus) -> int:
    """Every other leaf closes a block, and the first block's height is 0."""
    return status.size - status.height - 1


def _leader(era: Era, statuses: dict[str, ChainStatus]) -> str | None:
    following = [(each.leader, each.term) for name, each in statuses.items() if name in era.nodes.voters]
    for name, status in statuses.items():
        if status.role == "leader" and 2 * following.count((name, status.term)) > len(era.nodes.voters):
            return name
    return None


class Health:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._seen = {chain: deque[tuple[float, int]](maxlen=_STEPS + 1) for chain in CHAINS}

    async def _ask(self, chain: Chain, node: str) -> ChainStatus | Refused | None:
        try:
            async with asyncio.timeout(_ANSWER_S):
                return await self._ledger.status(chain, node)
        except Refused as refusal:
            return refusal
        except NODE_FAILURES:
            return None

    def _rates(self, chain: Chain, tip: ChainStatus | None) -> list[float]:
        seen, now = self._seen[chain], time.monotonic()
        if tip is None or (seen and now - seen[-1][0] > _LONGEST_STEP_S):
            seen.clear()
        if tip and not (seen and now - seen[-1][0] < _SHORTEST_STEP_S):
            # While only a lagging node answers, the chain has not shrunk.
            seen.append((now, max(transactions_of(tip), seen[-1][1] if seen else 0)))
        spans = ((seen[max(0, end - _STEPS_AVERAGED)], seen[end]) for end in range(1, len(seen)))
        return [(count - before) / (at - since) for (since, before), (at, count) in spans]

    async def of(self, chain: Chain) -> ChainHealth:
        """It needs no quorum, and waits for no node longer than a moment."""
        hosts = self._ledger.trust.charter.hosts(chain)
        answers = await asyncio.gather(*(self._ask(chain, node.name) for node in hosts))
        statuses = {node.name: each for node, each in zip(hosts, answers, strict=True) if isinstance(each, ChainStatus)}
        if not statuses and (refusals := [each for each in answers if isinstance(each, Refused)]):
            raise refusals[0]
        era, tip = self._ledger.trust.eras[chain][-1], max(statuses.values(), key=lambda each: each.size, default=None)
        nodes = [
            NodeHealth(node, status := statuses.get(node.name), tip.height - status.height if tip and status else 0)
            for node in hosts
        ]
        return ChainHealth(era, nodes, _leader(era, statuses), tip, self._rates(chain, tip))

    async def both(self) -> list[ChainHealth]:
        return [*await asyncio.gather(self.of("notary"), self.of("key"))]
