"""Carries out the erasures that the chain has decided, and clears the journal of payloads that no block refers to."""

import asyncio
from functools import partial
from itertools import islice

from wayseal_node.server.running import RunningChain
from wayseal_node.server.transfers import want
from wayseal_node.store import erasure, schema
from wayseal_node.store.bucket import TieredFolder
from wayseal_node.store.database import all_rows
from wayseal_node.store.frames import Place
from wayseal_node.store.journal import Journal, segment_name
from wayseal_node.store.payloads import Named
from wayseal_node.store.reader import Reader
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.wire import decode

_ROWS_AT_ONCE = 1024


def _table(table: bytes, reader: Reader) -> list[tuple[bytes, bytes]]:
    return list(all_rows(reader.store, table, schema.table_end(table)))


def _named_at(positions: list[int], reader: Reader) -> list[Named]:
    return [named for at in positions if (named := Named.by(reader, at, reader.transaction(at)))]


async def erase(running: RunningChain) -> None:
    """Each step can be done again, and an erasure's row goes last, so a crash leaves nothing behind."""
    pending = await running.read(partial(_table, schema.ERASING))
    if not pending:
        return
    for _, row in pending:
        order, batch = decode(row, tuple[str, bytes], "erasure")
        positions = iter(await running.read(partial(_erased_positions, order, batch)))
        while some := list(islice(positions, _ROWS_AT_ONCE)):
            await _drop(running, [each for each in await running.read(partial(_named_at, some)) if each.is_erased])
    await sweep(running, await _journal_settled(running))
    await running.change(dict.fromkeys(key for key, _ in pending))
    running.log.info("erased", erasures=len(pending))


def _erased_positions(order: str, batch: bytes, reader: Reader) -> list[int]:
    return list(erasure.erased_positions(reader, order, batch))


async def _drop(running: RunningChain, erased: list[Named]) -> None:
    rows: dict[bytes, bytes | None] = {}
    for named in erased:
        rows |= dict.fromkeys((schema.key(schema.PLACE, named.position), schema.key(schema.WANTED, named.position)))
        if named.place:
            rows[schema.key(schema.DIRTY, named.place.segment)] = b""
    await running.change(rows, sync=True)
    await asyncio.to_thread(running.store.payloads.remove_files, erased)


async def _journal_settled(running: RunningChain) -> Place:
    """Wait until all that is in the journal now has been executed or replaced: until then, it may yet be needed."""
    store = running.store
    end, log = store.journal.end, running.replica.raft.log
    for _ in range(50):
        if store.ledger.resume >= end or log.applied == log.last_index:
            return end
        await asyncio.sleep(0.1)
    raise Unavailable("behind", "the journal's last entries are not executed yet")


async def sweep(running: RunningChain, applied: Place, *, everything: bool = False) -> None:
    """Sweep the segments before `applied` that may need it. Repairs any frame that turns out to be damaged."""
    journal = running.store.journal
    dirty = {schema.number_of(key) for key, _ in await running.read(partial(_table, schema.DIRTY))}
    swept = await swept_segments(running)
    for segment in await asyncio.to_thread(journal.segments):
        if segment <= applied.segment and (everything or segment >= swept or segment in dirty):
            for span in await running.read(partial(_sweep_segment, journal, segment, applied)):
                await _repair(running, segment, span)
            if isinstance(journal.folder, TieredFolder):
                await asyncio.to_thread(journal.folder.refresh, segment_name(segment))
            await running.change({schema.key(schema.DIRTY, segment): None})
    await running.change({schema.SWEPT: applied.segment.to_bytes(8)})


def _sweep_segment(journal: Journal, segment: int, applied: Place, reader: Reader) -> list[range]:
    try:
        return erasure.sweep(journal, reader, segment, applied)
    except FileNotFoundError:
        # The bucket has lost it. The scrub fetches its payloads again, and the ledger has its entries.
        journal.folder.remove(segment_name(segment))
        return []


async def swept_segments(running: RunningChain) -> int:
    """Segments below this number are finished, and held only live payloads when last swept."""
    return await running.read(lambda reader: int.from_bytes(reader.store.get(schema.SWEPT) or b""))


async def _repair(running: RunningChain, segment: int, span: range) -> None:
    running.alarm("damage_found", reason=f"journal segment {segment} is damaged at byte {span.start:,}")
    payloads = running.store.payloads
    positions = await running.read(lambda reader: erasure.positions_within(reader, segment, span))
    for named in await running.read(partial(_named_at, positions)):
        await asyncio.to_thread(payloads.copy_to_file, named)
        await want(running, named, forget_place=True)
    await running.change({}, sync=True)
    await asyncio.to_thread(erasure.blank_out, running.store.journal, segment, span)
