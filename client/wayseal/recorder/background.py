"""The sync of a running recorder, on a thread of its own so that recording never waits for it."""

import asyncio
import logging
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

import uvloop

from wayseal.failover import DEFAULT_TIMEOUT_S
from wayseal.parts import Parts
from wayseal.profile import Profile
from wayseal.recorder.pace import Pace
from wayseal.recorder.spool import Spool
from wayseal.recorder.sync import Sync

_STOP_S = 2.0
"""A sync that takes longer to stop, as in a name look-up, is left behind. That is as safe as a power cut."""


class Background:
    def __init__(self, profile: Profile, spool: Path, pace: Pace | None) -> None:
        self._loop = uvloop.new_event_loop()
        self._task = self._loop.create_task(_follow(profile, spool, pace))
        self._thread = Thread(target=self._run, name="wayseal-sync", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with closing(self._loop), suppress(asyncio.CancelledError):
            try:
                self._loop.run_until_complete(self._task)
            except Exception:
                logging.getLogger("wayseal.recorder").exception("the sync has stopped; recording goes on")

    def stop(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(_STOP_S)


async def _follow(profile: Profile, path: Path, pace: Pace | None) -> None:
    with closing(Spool(path, profile)) as spool:
        parts = Parts(profile, DEFAULT_TIMEOUT_S)
        try:
            await Sync(parts, spool, profile, pace).follow()
        finally:
            await parts.ledger.nodes.close()
