"""Carries the key chain's facts to the notary chain. Anyone may; the notary chain's leader does."""

import asyncio
import random

from wayseal_contracts.builtin import topics
from wayseal_node.server.answers import find, read_current
from wayseal_node.server.caller import Caller
from wayseal_node.server.chains import Chains
from wayseal_node.server.dialer import UNREACHABLE, Dialer
from wayseal_node.server.running import LEADER, RunningChain
from wayseal_node.server.standing import Standing
from wayseal_protocol.api import Find, Found
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.leaf import FACTS_TOPIC
from wayseal_protocol.wire import decode, encode

_RETRY_S = 0.1


class Relay:
    def __init__(self, standing: Standing, dialer: Dialer, chains: Chains) -> None:
        self._standing = standing
        self._dialer = dialer
        self._chains = chains
        self._ask_peer = False

    async def run(self, notary: RunningChain) -> None:
        if notary.chain != "notary":
            return
        with notary.signals.watch(LEADER) as changed:
            while True:
                if not notary.replica.raft.leading:
                    await changed.wait()
                    changed.clear()
                    continue
                try:
                    await self._carry(notary)
                except UNREACHABLE as error:
                    notary.log.debug("relay_failed", reason=str(error))
                    await asyncio.sleep(_RETRY_S)

    async def _carry(self, notary: RunningChain) -> None:
        imported = await read_current(notary, lambda reader: topics.next_link(reader.state(), FACTS_TOPIC).count - 1)
        found = await self._ask(Find("key", "topics", "after", encode((FACTS_TOPIC, imported)), FACTS_TOPIC))
        calls = [notary.speak("imports", "relay", proof) for proof in found.proofs]
        for result in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def _ask(self, request: Find) -> Found:
        """From this node's own key chain, or from a peer's while that is absent or failing."""
        own, entry = self._chains.running.get("key"), self._standing.entry
        peers = [name for name, node in self._standing.peers().items() if "key" in node.seats]
        ask_peer, self._ask_peer = self._ask_peer, False
        if own and entry and not (ask_peer and peers):
            try:
                return await find(own, Caller(entry.key, entry), request)
            except Unavailable:
                self._ask_peer = True
                raise
        if not peers:
            raise Unavailable("not-hosted", "no node is running the key chain")
        async with self._dialer.request(random.choice(peers), "POST", "call", encode(request)) as response:
            return decode(await response.read(), Found, "answer")
