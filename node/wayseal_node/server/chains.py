"""The chains that this node hosts. Each is opened again, as after a crash, when its disk fails or proves damaged."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import structlog

from wayseal_node.errors import Damage
from wayseal_node.server.alarms import Alarms
from wayseal_node.server.peers import Peers
from wayseal_node.server.room import Room
from wayseal_node.server.running import RunningChain
from wayseal_node.server.standing import CHANGED, Standing
from wayseal_node.store.chain import ChainStore
from wayseal_protocol.errors import Unavailable, first_cause
from wayseal_protocol.wire import CHAINS, Chain

Duty = Callable[[RunningChain], Coroutine[Any, Any, None]]
"""Work that lasts as long as a chain is open."""

_REOPEN_S = 1.0

log = structlog.get_logger()


async def _until_closed(duty: Duty, running: RunningChain) -> None:
    try:
        await duty(running)
    except* Unavailable:
        if running.is_open:
            raise


class Chains:
    def __init__(self, standing: Standing, peers: Peers) -> None:
        self.home = home = standing.home
        self.alarms = Alarms()
        self._standing = standing
        self._peers = peers
        self.running: dict[Chain, RunningChain] = {}
        self.room = Room(standing.name, home.path, standing.config.reserve_mib)

    def get(self, chain: Chain) -> RunningChain:
        running = self.running.get(chain)
        if running is None:
            raise Unavailable("not-hosted", f"{self._standing.name} is not running the {chain} chain")
        return running

    async def run(self, duties: Sequence[Duty]) -> None:
        started: set[Chain] = set()
        async with asyncio.TaskGroup() as group:
            with self._standing.signals.watch(CHANGED) as changed:
                while True:
                    entry = self._standing.entry
                    # A node that joined later finds its own seats only in its ledgers.
                    hosted = {*(entry.seats if entry else ()), *filter(self.home.has_run, CHAINS)}
                    for chain in sorted(hosted - started):
                        started.add(chain)
                        group.create_task(self._keep_open(chain, duties))
                    await changed.wait()
                    changed.clear()

    def _open(self, chain: Chain, rebuild: bool) -> ChainStore:
        return ChainStore(self.home.disk(chain), self._standing.trust.genesis, chain, rebuild=rebuild)

    async def _keep_open(self, chain: Chain, duties: Sequence[Duty]) -> None:
        rebuild = False
        while True:
            try:
                store = await asyncio.to_thread(self._open, chain, rebuild)
                rebuild = False
                await self._serve(store, duties)
            except* Damage as errors:
                rebuild = True
                self.alarms.sound("damage_found", chain=chain, reason=str(first_cause(errors)))
            except* OSError as errors:
                self.alarms.sound("disk_failed", chain=chain, reason=str(first_cause(errors)))
            await asyncio.sleep(_REOPEN_S)

    async def _serve(self, store: ChainStore, duties: Sequence[Duty]) -> None:
        chain = store.ledger.chain
        for reason in store.repairs:
            self.alarms.sound("damage_found", chain=chain, reason=reason)
        try:
            running = self.running[chain] = RunningChain(self._standing, self._peers, self.room, self.alarms, store)
        except BaseException:
            store.close()
            raise
        log.info("chain_opened", chain=chain, height=store.ledger.tip.height, repairing=store.pledges.ballot.amnesic)
        try:
            async with asyncio.TaskGroup() as group:
                for duty in duties:
                    group.create_task(_until_closed(duty, running))
                await running.until_failure()
        finally:
            del self.running[chain]
            await running.close()
