"""Fetches the payloads that this node should hold and does not, and states on chain that it holds uploaded ones."""

import asyncio
import random
from functools import partial

from wayseal_contracts.builtin import payloads
from wayseal_contracts.builtin.payloads import Upload
from wayseal_node.errors import BucketError
from wayseal_node.server.dialer import UNREACHABLE, Dialer
from wayseal_node.server.running import WANTED, RunningChain
from wayseal_node.server.signals import wait_for
from wayseal_node.server.standing import Standing
from wayseal_node.server.transfers import Transfers, want
from wayseal_node.store import schema
from wayseal_node.store.payloads import Named
from wayseal_node.store.reader import Reader
from wayseal_protocol.errors import Unavailable, WaysealError

_AT_ONCE = 8
_RETRY_S = 1.0
_IDLE_S = 30.0


def _look_up(position: int, reader: Reader) -> tuple[Named | None, Upload | None]:
    named = Named.by(reader, position, reader.transaction(position))
    if named is None or named.is_erased:
        return None, None
    return named, payloads.uploads.get(reader.state(), named.transaction)


class Keeper:
    def __init__(self, standing: Standing, dialer: Dialer, transfers: Transfers) -> None:
        self._standing = standing
        self._dialer = dialer
        self._transfers = transfers

    async def run(self, running: RunningChain) -> None:
        busy: set[int] = set()
        oldest: int | None = None  # The first that was still wanted at the last look.
        slots = asyncio.Semaphore(_AT_ONCE)

        async def attend(position: int) -> None:
            try:
                await self._settle(running, position)
            except (WaysealError, BucketError) as error:
                running.log.debug("payload_wanted", position=position, reason=str(error))
            finally:
                busy.discard(position)
                slots.release()

        async with asyncio.TaskGroup() as group:
            with running.signals.watch(WANTED) as changed:
                while True:
                    starts = [each for each in (oldest, running.wanted_from) if each is not None]
                    start = min(starts, default=None)
                    oldest = running.wanted_from = None
                    while start is not None and (
                        wanted := await running.read(partial(Reader.wanted, start=start, limit=256))
                    ):
                        oldest, start = wanted[0][0] if oldest is None else oldest, wanted[-1][0] + 1
                        for position, _ in wanted:
                            if position not in busy:
                                await slots.acquire()
                                busy.add(position)
                                group.create_task(attend(position))
                    await wait_for(changed, _IDLE_S if oldest is None else _RETRY_S)

    async def _settle(self, running: RunningChain, position: int) -> None:
        named, upload = await running.read(partial(_look_up, position))
        if named and await self._transfers.received(running, named, "fetch") < named.ref.size:
            await self._fetch(running, named, upload.holders if upload else ())
            _, upload = await running.read(partial(_look_up, position))
        if named and upload and upload.stored_at is None and self._standing.name not in upload.holders:
            await running.speak("payloads", "attest", named.transaction)
        await running.change({schema.key(schema.WANTED, position): None})
        # A scrub may have discarded the copy meanwhile, and the row that it wrote has then just been deleted.
        if named and await self._transfers.received(running, named, "fetch") < named.ref.size:
            await want(running, named)

    async def _fetch(self, running: RunningChain, named: Named, holders: tuple[str, ...]) -> None:
        peers = [name for name, node in self._standing.peers().items() if running.chain in node.seats]
        for peer in sorted(peers, key=lambda name: (name not in holders, random.random())):
            offset = await self._transfers.received(running, named, "fetch")
            if offset == named.ref.size:
                return None
            try:
                path = f"{running.chain}/payloads/{named.file_name}?offset={offset}"
                async with self._dialer.request(peer, "GET", path) as response:
                    return await self._transfers.receive(running, named, "fetch", offset, response.content)
            except UNREACHABLE as error:
                running.log.debug("fetch_failed", peer=peer, reason=str(error))
        raise Unavailable("not-held", "no peer has given the payload")
