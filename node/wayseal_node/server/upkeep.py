"""The background work on a chain's files: erasing, scrubbing, and moving what is finished to the S3 store."""

import asyncio
import re
from contextlib import suppress

from wayseal_node.errors import BucketError
from wayseal_node.server import eraser
from wayseal_node.server.running import WANTED, RunningChain
from wayseal_node.server.scrub import pacer, scrub
from wayseal_node.server.signals import wait_for
from wayseal_node.server.standing import Standing
from wayseal_node.server.transfers import Transfers
from wayseal_node.store.bucket import TieredFolder
from wayseal_node.store.journal import segment_name
from wayseal_protocol.errors import Unavailable

_FIRST_SCRUB_S = 2.0
_SCRUB_SHARE = 0.05
_RETRY_S = 2.0
_IDLE_S = 30.0
_FINISHED_PAYLOAD = re.compile(r"[0-9a-f]{64}")


class Upkeep:
    def __init__(self, standing: Standing, transfers: Transfers) -> None:
        self._standing = standing
        self._transfers = transfers

    async def tidy(self, running: RunningChain) -> None:
        is_tiered = isinstance(running.store.journal.folder, TieredFolder)
        with running.signals.watch(WANTED) as changed:
            while True:
                wait_s = _RETRY_S if is_tiered else _IDLE_S
                try:
                    async with running.maintenance:
                        await eraser.erase(running)
                        await self._offload(running)
                except BucketError as error:
                    running.alarm("bucket_failed", peer="s3", reason=str(error))
                except Unavailable:
                    wait_s = _RETRY_S
                await wait_for(changed, wait_s)

    async def _offload(self, running: RunningChain) -> None:
        journal, files = running.store.journal.folder, running.store.payloads.files
        if not (isinstance(journal, TieredFolder) and isinstance(files, TieredFolder)):
            return
        applied = running.store.ledger.resume
        if await eraser.swept_segments(running) < applied.segment:
            await eraser.sweep(running, applied)
        finished = segment_name(applied.segment)
        segments = [
            name
            for name in await asyncio.to_thread(journal.local_names)
            if name.endswith(".journal") and name < finished
        ]
        payloads = [name for name in await asyncio.to_thread(files.local_names) if _FINISHED_PAYLOAD.fullmatch(name)]
        for folder, names in ((journal, segments), (files, payloads)):
            for name in names:
                with suppress(FileNotFoundError):
                    await asyncio.to_thread(folder.offload, name)

    async def scrub_now(self, running: RunningChain, share: float = 1.0) -> None:
        await scrub(running, self._transfers, pacer(share))
        async with running.maintenance:
            await eraser.sweep(running, running.store.ledger.resume, everything=True)
        running.log.info("scrubbed", height=running.replica.execution.tip.height)

    async def scrub_regularly(self, running: RunningChain) -> None:
        await asyncio.sleep(_FIRST_SCRUB_S)
        while True:
            wait_s = self._standing.config.scrub_hours * 3600
            try:
                await self.scrub_now(running, _SCRUB_SHARE)
            except BucketError as error:
                running.alarm("bucket_failed", peer="s3", reason=str(error))
                wait_s = min(wait_s, 600)
            await asyncio.sleep(wait_s)
