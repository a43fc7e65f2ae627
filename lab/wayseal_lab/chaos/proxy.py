"""A loopback TCP proxy whose two directions can each be blocked, delayed, throttled or cut."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from wayseal_lab.chaos.faults import Cut, Delay, Fault, LinkFault, Partition, Throttle

HOST = "127.0.0.1"
_PIECE_BYTES = 1 << 16
_THROTTLED_PIECE_BYTES = 1 << 12
_PIECES_IN_FLIGHT = 64


class Link:
    """One direction between two ends. Its connections share its bandwidth."""

    def __init__(self, source: str, target: str) -> None:
        self._ends = (source, target)
        self._open = asyncio.Event()
        self._busy_until = self._cut_at = 0.0
        self.transports: set[asyncio.WriteTransport] = set()
        self.suffer(())

    def suffer(self, faults: Iterable[Fault]) -> None:
        """To be called often, since it is also the clock for cuts."""
        own = [fault for fault in faults if isinstance(fault, LinkFault) and fault.covers(*self._ends)]
        self._delay_s = sum(fault.ms for fault in own if isinstance(fault, Delay)) / 1000
        self._rate = min((fault.kib_per_s * 1024 for fault in own if isinstance(fault, Throttle)), default=None)
        if any(isinstance(fault, Partition) for fault in own):
            self._open.clear()
        else:
            self._open.set()
        every_ms = min((fault.every_ms for fault in own if isinstance(fault, Cut)), default=None)
        if every_ms is None:
            self._cut_at = 0.0
        elif time.monotonic() >= self._cut_at:
            self._cut_at = time.monotonic() + every_ms / 1000
            for transport in list(self.transports):
                transport.abort()

    async def _admit(self, sent_at: float, size: int) -> None:
        if (wait_s := sent_at + self._delay_s - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        if self._rate:
            self._busy_until = max(self._busy_until, time.monotonic()) + size / self._rate
            await asyncio.sleep(self._busy_until - time.monotonic())
        await self._open.wait()

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Until the sender closes. The news of that suffers the link's faults too."""
        in_flight = asyncio.Queue[tuple[float, bytes]](_PIECES_IN_FLIGHT)

        async def take() -> None:
            with suppress(OSError):
                while piece := await reader.read(_THROTTLED_PIECE_BYTES if self._rate else _PIECE_BYTES):
                    await in_flight.put((time.monotonic(), piece))
            await in_flight.put((time.monotonic(), b""))

        self.transports.add(writer.transport)
        taking = asyncio.create_task(take())
        try:
            with suppress(OSError):
                while True:
                    sent_at, piece = await in_flight.get()
                    await self._admit(sent_at, len(piece))
                    if not piece or writer.is_closing():
                        return
                    writer.write(piece)
                    await writer.drain()
        finally:
            taking.cancel()
            self.transports.discard(writer.transport)
            writer.close()


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, port: int, there: Link, back: Link) -> None:
    """Join an accepted connection to a port of this machine."""
    try:
        far_reader, far_writer = await asyncio.open_connection(HOST, port)
    except OSError:
        writer.transport.abort()
        return
    await asyncio.gather(there.carry(reader, far_writer), back.carry(far_reader, writer))
