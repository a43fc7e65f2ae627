"""A chain's state while a block runs: pending writes over a store, with rollback."""

from bisect import bisect_left, insort
from typing import Protocol

Rows = list[tuple[bytes, bytes]]


class Store(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        """The first `limit` rows with `start <= key < stop`, in order."""


class EmptyStore:
    def get(self, key: bytes) -> bytes | None:
        return None

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        return []


class State:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.writes: dict[bytes, bytes | None] = {}
        """None deletes."""
        self._undo: list[tuple[bytes, bool, bytes | None]] = []
        self._ordered: list[bytes] = []
        """The keys that the first `_ordered_steps` of `_undo` wrote. Only scans bring it up to date."""
        self._ordered_steps = 0

    def get(self, key: bytes) -> bytes | None:
        writes = self.writes
        return writes[key] if key in writes else self._store.get(key)

    def set(self, key: bytes, value: bytes | None) -> None:
        writes = self.writes
        self._undo.append((key, key in writes, writes.get(key)))
        writes[key] = value

    def _pending(self, start: bytes, stop: bytes, limit: int) -> dict[bytes, bytes | None]:
        """The writes in the range, up to the `limit`th that is no deletion."""
        ordered, pending = self._ordered, {}
        for key, was_written, _ in self._undo[self._ordered_steps :]:
            if not was_written:
                insort(ordered, key)
        self._ordered_steps = len(self._undo)
        at = bisect_left(ordered, start)
        while limit > 0 and at < len(ordered) and (key := ordered[at]) < stop:
            value = pending[key] = self.writes[key]
            at, limit = at + 1, limit - (value is not None)
        return pending

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        pending = self._pending(start, stop, limit)
        stored = self._store.scan(start, stop, limit + [*pending.values()].count(None))
        if not pending:
            return stored
        return sorted((key, value) for key, value in (dict(stored) | pending).items() if value is not None)[:limit]

    def savepoint(self) -> int:
        return len(self._undo)

    def roll_back(self, savepoint: int) -> None:
        while len(self._undo) > savepoint:
            key, was_written, value = self._undo.pop()
            if was_written:
                self.writes[key] = value
            else:
                del self.writes[key]
                if len(self._undo) < self._ordered_steps:
                    del self._ordered[bisect_left(self._ordered, key)]
        self._ordered_steps = min(self._ordered_steps, savepoint)
