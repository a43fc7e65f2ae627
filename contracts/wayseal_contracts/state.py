"""A chain's state while a block runs: pending writes over a store, with rollback."""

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

    def get(self, key: bytes) -> bytes | None:
        writes = self.writes
        return writes[key] if key in writes else self._store.get(key)

    def set(self, key: bytes, value: bytes | None) -> None:
        writes = self.writes
        self._undo.append((key, key in writes, writes.get(key)))
        writes[key] = value

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        pending = {key: value for key, value in self.writes.items() if start <= key < stop}
        deleted = sum(value is None for value in pending.values())
        rows = dict(self._store.scan(start, stop, limit + deleted)) | pending
        return sorted((key, value) for key, value in rows.items() if value is not None)[:limit]

    def savepoint(self) -> int:
        return len(self._undo)

    def roll_back(self, savepoint: int) -> None:
        while len(self._undo) > savepoint:
            key, was_written, value = self._undo.pop()
            if was_written:
                self.writes[key] = value
            else:
                del self.writes[key]
