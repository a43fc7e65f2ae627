"""Reading everything that a chain has stored, so that damage is found while peers still have sound copies."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from wayseal_contracts.builtin import payloads
from wayseal_node.errors import Damage
from wayseal_node.server.running import RunningChain
from wayseal_node.server.transfers import Transfers
from wayseal_node.store import schema
from wayseal_node.store.payloads import Named, Payloads
from wayseal_node.store.reader import Reader
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.leaf import is_transaction, read_leaf
from wayseal_protocol.merkle import leaf_hash

_LEAVES_AT_ONCE = 64
_ROWS_AT_ONCE = 4096

Pause = Callable[[], Awaitable[None]]


def pacer(share: float) -> Pause:
    """Sleeps so that the work between its calls takes about `share` of the time."""
    resumed_at = time.monotonic()

    async def pause() -> None:
        nonlocal resumed_at
        await asyncio.sleep(min(1.0, (time.monotonic() - resumed_at) * (1 / share - 1)))
        resumed_at = time.monotonic()

    return pause


def _check_leaves(held: Payloads, positions: range, reader: Reader) -> tuple[list[Named], list[Named]]:
    """Returns the payloads that are damaged or gone, and the large ones, which are still to be read."""
    bad, large = [], []
    for position in positions:
        leaf = reader.leaf(position)
        if leaf_hash(leaf) != reader.subtree(0, position):
            raise Damage(f"leaf {position} does not match its hash")
        named = Named.by(reader, position, read_leaf(leaf)) if is_transaction(leaf) else None
        if named is None or named.is_erased:
            continue
        # A rebuilt ledger wants every uploaded payload again, so one that is wanted may well be here to be read.
        if reader.store.get(schema.key(schema.WANTED, position)) and not held.holds(named):
            continue
        if named.ref.inline:
            try:
                for _ in held.chunks(named):
                    pass
            except (Damage, FileNotFoundError):
                bad.append(named)
        elif held.holds(named):
            large.append(named)
        elif (upload := payloads.uploads.get(reader.state(), named.transaction)) and upload.holders:
            bad.append(named)
    return bad, large


def _read_rows(start: bytes, reader: Reader) -> bytes | None:
    rows = reader.store.scan(start, b"\xff", _ROWS_AT_ONCE)
    return rows[-1][0] + b"\x00" if rows else None


async def scrub(running: RunningChain, transfers: Transfers, pause: Pause) -> None:
    """Damage in LevelDB makes the chain rebuild it. A damaged payload is fetched again."""
    size = running.replica.execution.tip.size
    for first in range(0, size, _LEAVES_AT_ONCE):
        positions = range(first, min(size, first + _LEAVES_AT_ONCE))
        bad, large = await running.read(partial(_check_leaves, running.store.payloads, positions))
        for named in bad:
            await transfers.discard(running, named)
        for named in large:
            with suppress(Unavailable):
                async with aclosing(transfers.chunks(running, named, 0)) as chunks:
                    async for _ in chunks:
                        await pause()
        await pause()
    start: bytes | None = b""
    while start is not None:
        start = await running.read(partial(_read_rows, start))
        await pause()
