"""A drive that keeps only what it has been made to sync.

A sector is written whole or not at all. After a power cut each unsynced sector is old or new, and an appended one
may be zeros or absent. The database keeps some prefix of its unsynced batches, or rarely loses a run from their
middle, and reports a flipped bit as `Damage` when the row is read.
"""

import errno
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from wayseal_contracts.state import Rows, Store
from wayseal_lab.sim.world import World
from wayseal_node.errors import Damage
from wayseal_node.store import pledges, schema
from wayseal_node.store.chain import Disk
from wayseal_protocol.wire import Bytes

SECTOR_BYTES = 512


class Interrupted(BaseException):
    """The machine stopped in the middle of a disk operation. No handler in the node's own code may run."""


class File:
    def __init__(self, drive: "Drive") -> None:
        self._drive = drive
        self.cached = bytearray()
        self.durable = b""

    def size(self) -> int:
        return len(self.cached)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.cached[offset : offset + size])

    def write(self, offset: int, parts: Sequence[Bytes]) -> None:
        drive, data = self._drive, b"".join(parts)
        drive.operate()
        # A file system may also find that it is full only when it comes to sync.
        overflows = drive.is_full and offset + len(data) > len(self.cached) and drive.world.chance(0.7)
        if overflows:
            data = data[: drive.world.random.randrange(len(data))]
        self.cached += bytes(max(0, offset - len(self.cached)))
        self.cached[offset : offset + len(data)] = data
        if overflows:
            drive.require_room()

    def truncate(self, size: int) -> None:
        self._drive.operate()
        del self.cached[size:]

    def sync(self) -> None:
        grows = len(self.cached) > len(self.durable)
        self._drive.operate(grows_a_file=grows)
        if grows:
            self._drive.require_room()
        self.durable = bytes(self.cached)

    def close(self) -> None:
        pass

    def lose_power(self) -> None:
        old, new, world = self.durable, bytes(self.cached), self._drive.world
        if old == new:
            return
        low, high = sorted((len(old), len(new)))
        edges = range(low + -low % SECTOR_BYTES, high, SECTOR_BYTES)
        size = world.random.choice([len(old), len(new), len(new), world.random.choice(edges or [low])])
        versions = old.ljust(high, b"\x00"), new + old[len(new) :]
        sectors = [world.random.choice(versions)[at : at + SECTOR_BYTES] for at in range(0, size, SECTOR_BYTES)]
        self.restore(b"".join(sectors)[:size])
        if self.durable == old:
            world.reach("writes dropped")
        elif self.durable != new:
            world.reach("writes torn")

    def restore(self, contents: bytes) -> None:
        self.cached, self.durable = bytearray(contents), contents

    def flip(self, offset: int) -> None:
        durable, bit = bytearray(self.durable), 1 << self._drive.world.random.randrange(8)
        for contents in (durable, self.cached):
            if offset < len(contents):
                contents[offset] ^= bit
        self.durable = bytes(durable)


class Folder:
    def __init__(self, drive: "Drive") -> None:
        self._drive = drive
        self.files: dict[str, File] = {}

    def names(self) -> list[str]:
        return sorted(self.files)

    def open(self, name: str) -> File:
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name]

    def create(self, name: str) -> File:
        self._drive.operate()
        self._drive.require_room()
        file = self.files[name] = File(self._drive)
        return file

    def remove(self, name: str) -> None:
        self._drive.operate()
        self.files.pop(name, None)


class Database:
    def __init__(self, drive: "Drive") -> None:
        self._drive = drive
        self._rows: dict[bytes, bytes] = {}
        self.keys: list[bytes] = []
        self.batches: list[Mapping[bytes, bytes | None]] = []
        self._synced = 0
        self.flipped: set[bytes] = set()
        """The rows whose checksums fail."""

    def get(self, key: bytes) -> bytes | None:
        if key in self.flipped:
            raise Damage("the database reports a bad checksum")
        return self._rows.get(key)

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        first = bisect_left(self.keys, start)
        keys = self.keys[first : min(first + limit, bisect_left(self.keys, stop))]
        return [(key, self.get(key) or b"") for key in keys]

    def write(self, rows: Mapping[bytes, bytes | None], *, sync: bool = False) -> None:
        self._drive.operate()
        self._drive.require_room()
        self.batches.append(rows)
        self._take(rows)
        if sync:
            self._synced = len(self.batches)

    def _take(self, batch: Mapping[bytes, bytes | None]) -> None:
        rows, keys = self._rows, self.keys
        for key, value in batch.items():
            if value is not None:
                if key not in rows:
                    insort(keys, key)
                rows[key] = value
            elif rows.pop(key, None) is not None:
                keys.remove(key)

    @property
    def wants_payloads(self) -> bool:
        return bisect_left(self.keys, schema.WANTED) < bisect_left(self.keys, schema.table_end(schema.WANTED))

    def replicated(self) -> dict[bytes, bytes]:
        low, high = schema.REPLICATED
        return {key: value for key, value in self._rows.items() if low <= key < high}

    def snapshot(self) -> AbstractContextManager[Store]:
        """Nothing writes while a simulated read runs."""
        return nullcontext(self)

    def close(self) -> None:
        pass

    def lose_power(self) -> None:
        world, count = self._drive.world, len(self.batches)
        stop = max(self._synced, count - int(world.random.expovariate(0.3)))
        kept = self.batches[:stop]
        if stop - self._synced >= 2 and world.chance(0.1):
            start, end = sorted(world.random.sample(range(self._synced, stop), 2))
            del kept[start:end]
            world.reach("ledger holes")
        if len(kept) < count:
            world.reach("ledger rollbacks")
            self.keep(kept)
        self._synced = len(kept)

    def keep(self, batches: list[Mapping[bytes, bytes | None]]) -> None:
        self._rows, self.keys, self.batches, self._synced = {}, [], batches, len(batches)
        for batch in batches:
            self._take(batch)


class Drive:
    def __init__(self, world: World) -> None:
        self.world = world
        self.home, self.journal, self.payloads = Folder(self), Folder(self), Folder(self)
        self.database = Database(self)
        self.is_full = False
        self.light_fuse(0)
        self.is_rotten = False
        """Whether the journal has lost or changed synced bytes. Such a node has not kept its disk."""

    def disk(self, segment_bytes: int) -> Disk:
        return Disk(self.home, self.journal, self.payloads, lambda: self.database, self._destroy, segment_bytes)

    def light_fuse(self, operations: int, *, appends_only: bool = False) -> None:
        """Interrupt the operation that many from now; 0 for none. The syncs of appends are where writes tear."""
        self._fuse, self._fuse_counts_appends = operations, appends_only

    def _destroy(self) -> None:
        self.operate()
        self.database = Database(self)
        self.world.reach("ledger rebuilds")

    def operate(self, *, grows_a_file: bool = False) -> None:
        if self._fuse and (grows_a_file or not self._fuse_counts_appends):
            self._fuse -= 1
            if not self._fuse:
                raise Interrupted

    def require_room(self) -> None:
        if self.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")

    def lose_power(self) -> None:
        for folder in (self.home, self.journal, self.payloads):
            for file in folder.files.values():
                file.lose_power()
        self.database.lose_power()

    def keeps(self, data: bytes) -> bool:
        """Whether these bytes would be in the journal or a payload's file after any power cut."""
        return any(data in file.durable for each in (self.journal, self.payloads) for file in each.files.values())

    def flip_journal(self, bytes_from_end: int) -> None:
        for file in reversed(self.journal.files.values()):
            if bytes_from_end < len(file.durable):
                self.is_rotten = True
                file.flip(len(file.durable) - 1 - bytes_from_end)
                return
            bytes_from_end -= len(file.durable)

    def flip_pledges(self) -> None:
        """Always in the first copy: a node that has lost both is replaced, not repaired."""
        self.home.open(pledges.NAME).flip(self.world.random.randrange(40))

    def flip_database(self) -> None:
        if keys := self.database.keys:
            self.database.flipped.update(self.world.random.choices(keys, k=4))
