"""The part of the log that is in memory. What lies before it has been applied, and only the host can read it."""

from collections import deque
from itertools import islice
from typing import Generic, TypeVar

from wayseal_consensus.messages import Entry, Mark

T = TypeVar("T")


class Log(Generic[T]):
    """Always: base.index <= applied <= commit <= last index, applied <= synced < unwritten <= last index + 1."""

    def __init__(self, applied: Mark, entries: list[Entry[T]], commit: int) -> None:
        self.base = applied
        self._entries = deque(entries)
        self.weight = sum(entry.weight for entry in entries)
        self.applied = applied.index
        self.commit = max(commit, applied.index)
        self.synced = self.last_index
        self.unwritten = self.last_index + 1
        """The first index that has not been handed to the host to write."""

    @property
    def last_index(self) -> int:
        return self.base.index + len(self._entries)

    def term(self, index: int) -> int | None:
        offset = index - self.base.index
        if offset == 0:
            return self.base.term
        return self._entries[offset - 1].term if 0 < offset <= len(self._entries) else None

    def mark(self, index: int) -> Mark:
        term = self.term(index)
        assert term is not None, f"entry {index} is not in memory"
        return Mark(term, index)

    def has(self, mark: Mark) -> bool:
        return self.term(mark.index) == mark.term

    def slice(self, first: int, last: int, max_weight: float) -> list[Entry[T]]:
        """Entries from `first` to `last`, up to the one that takes them past `max_weight`."""
        assert first > self.base.index
        entries, weight = [], 0
        for entry in islice(self._entries, first - self.base.index - 1, last - self.base.index):
            entries.append(entry)
            weight += entry.weight
            if weight >= max_weight:
                break
        return entries

    def append(self, entry: Entry[T]) -> None:
        self._entries.append(entry)
        self.weight += entry.weight

    def merge(self, previous: int, entries: list[Entry[T]]) -> None:
        """Make the log hold a leader's entries, dropping its own only from the first that differs."""
        for index, entry in enumerate(entries, previous + 1):
            if index <= self.commit or self.term(index) == entry.term:
                continue
            while self.last_index >= index:
                self.weight -= self._entries.pop().weight
            self.synced = min(self.synced, index - 1)
            self.unwritten = min(self.unwritten, index)
            self.append(entry)

    def forget(self, keep_weight: int, keep_entries: int) -> None:
        """Drop the oldest applied entries, keeping some for followers that are only a little behind."""
        while self.base.index < self.applied and (self.weight > keep_weight or len(self._entries) > keep_entries):
            entry = self._entries.popleft()
            self.weight -= entry.weight
            self.base = Mark(entry.term, self.base.index + 1)
