"""A cap on the bytes that the sync sends each second."""

import asyncio
import time

from wayseal.transfers import PACED_BYTES
from wayseal_protocol.errors import Refused

MIN_RATE = 2000
"""Any slower, and a node would take the pauses in an upload for a dead link."""


class Pace:
    def __init__(self, rate: int) -> None:
        if rate < MIN_RATE:
            raise Refused("bad-rate", f"the rate is {rate:,} bytes a second; the least is {MIN_RATE:,}")
        self._rate = rate
        self._turn = asyncio.Lock()

    async def __call__(self, size: int) -> None:
        """Wait before sending `size` bytes. Idle time earns no credit, and callers take turns piece by piece."""
        for done in range(0, size, PACED_BYTES):
            async with self._turn:
                due = time.monotonic() + min(PACED_BYTES, size - done) / self._rate
                while (left_s := due - time.monotonic()) > 0:
                    await asyncio.sleep(left_s)
