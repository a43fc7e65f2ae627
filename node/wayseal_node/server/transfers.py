"""Streaming payloads in and out, a chunk at a time."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from aiohttp import StreamReader

from wayseal_node.errors import Damage
from wayseal_node.server.chains import Chains
from wayseal_node.server.running import RunningChain
from wayseal_node.store import schema
from wayseal_node.store.partial import PartialFile, Source, received_bytes
from wayseal_node.store.payloads import Named
from wayseal_node.store.reader import Reader
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.limits import CHUNK_BYTES

T = TypeVar("T")

MAX_TRANSFERS = 64
_SILENCE_S = 30
_LATELY_S = 0.1


class _Thread:
    """A transfer's file work, in order, so that closing the file waits for a write that a cancelled task began."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "transfer")

    def run(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        return asyncio.wrap_future(self._executor.submit(job))

    def finish(self) -> None:
        self._executor.shutdown(wait=False)


class Transfers:
    def __init__(self, chains: Chains) -> None:
        self._chains = chains
        self._count = 0
        self._receiving: dict[Path, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[_Thread]:
        if self._count >= MAX_TRANSFERS:
            raise Unavailable("busy", "the node has too many transfers under way")
        self._count += 1
        thread = _Thread()
        try:
            yield thread
        finally:
            self._count -= 1
            thread.finish()

    def _path(self, running: RunningChain, named: Named, source: Source | None = None) -> Path:
        name = f"{named.file_name}.{source}" if source else named.file_name
        return self._chains.home.path / running.chain / "payloads" / name

    async def received(self, running: RunningChain, named: Named, source: Source) -> int:
        """Where a transfer should resume. The payload's size means that this node holds it."""
        if await asyncio.to_thread(running.store.payloads.holds, named):
            return named.ref.size
        return await asyncio.to_thread(received_bytes, self._path(running, named, source), named.ref)

    async def receive(
        self, running: RunningChain, named: Named, source: Source, offset: int, body: StreamReader
    ) -> None:
        """Take the payload's bytes from `offset` on, check the whole and sync it."""
        path = self._path(running, named, source)
        # A sender whose link broke comes back before its old connection has timed out.
        while earlier := self._receiving.get(path):
            earlier.cancel()
            await asyncio.wait([earlier])
        if offset > await asyncio.to_thread(received_bytes, path, named.ref) or offset % CHUNK_BYTES:
            raise Unavailable("bad-offset", f"the transfer cannot resume at byte {offset:,}; ask again where it stands")
        self._chains.room.require(named.ref.size - offset)
        task = self._receiving[path] = asyncio.create_task(self._fill(running, named, source, offset, body))
        task.add_done_callback(lambda _: self._receiving.pop(path))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise Unavailable("superseded", "a newer transfer of this payload has begun")
        task.result()

    async def _fill(self, running: RunningChain, named: Named, source: Source, offset: int, body: StreamReader) -> None:
        async with self._slot() as thread:
            file = await thread.run(partial(PartialFile, self._path(running, named, source), named.ref, offset))
            began = time.monotonic()
            try:
                while file.missing:
                    async with asyncio.timeout(_SILENCE_S):
                        data = await body.read(min(file.missing, CHUNK_BYTES))
                    if not data:
                        raise Unavailable("cut-short", f"the payload ended {file.missing:,} bytes early")
                    start = time.monotonic()
                    await thread.run(partial(file.write, data))
                    # While blocks are being made, their syncs get the disk for twice as long as this has had it.
                    if running.applied_at > max(began, start - _LATELY_S):
                        await asyncio.sleep(min(_LATELY_S, 2 * (time.monotonic() - start)))
                await thread.run(partial(file.finish, self._path(running, named)))
            finally:
                await thread.run(file.close)
                # An erasure may have come, and gone through the folder, while the transfer ran.
                if running.is_open and await running.read(partial(is_erased, named.position)):
                    await thread.run(partial(running.store.payloads.remove_files, [named]))

    async def chunks(self, running: RunningChain, named: Named, first: int) -> AsyncGenerator[bytes, None]:
        """Checked chunks. On damage, the node sets about replacing its copy."""
        async with self._slot() as thread:
            chunks = running.store.payloads.chunks(named, first)
            try:
                while chunk := await thread.run(partial(next, chunks, b"")):
                    yield chunk
            except (Damage, FileNotFoundError) as error:
                if isinstance(error, Damage) or await thread.run(partial(running.store.payloads.holds, named)):
                    await self.discard(running, named)
                raise Unavailable("not-held", "this node has no sound copy of the payload yet") from None
            finally:
                await thread.run(chunks.close)

    async def discard(self, running: RunningChain, named: Named) -> None:
        if await running.read(partial(is_erased, named.position)):
            return
        running.alarm("damage_found", reason=f"payload {named.file_name} is damaged or gone")
        await asyncio.to_thread(running.store.payloads.files.remove, named.file_name)
        await want(running, named, forget_place=True)


def is_erased(position: int, reader: Reader) -> bool:
    named = Named.by(reader, position, reader.transaction(position))
    return named is not None and named.is_erased


async def want(running: RunningChain, named: Named, *, forget_place: bool = False) -> None:
    """Put a payload on the list of those to fetch or to vouch for."""
    rows: dict[bytes, bytes | None] = {
        schema.key(schema.WANTED, named.position): schema.INLINE if named.ref.inline else schema.UPLOADED
    }
    if forget_place and named.place:
        rows |= {schema.key(schema.PLACE, named.position): None, schema.key(schema.DIRTY, named.place.segment): b""}
    await running.change(rows)
