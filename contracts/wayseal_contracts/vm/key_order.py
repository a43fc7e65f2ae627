"""The order of a map's keys, kept as a B+ tree in the state itself.

The store could scan the rows directly, but it steps over every key that was ever deleted until it next compacts.
That work differs from node to node, so no gas can be charged for it. Pages are read one by one, and each is paid for.

Page 0 is the root. A page splits when it is full and goes when it is empty, so every leaf read gives a key.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator

import msgspec

from wayseal_contracts.keycode import encode_key
from wayseal_contracts.vm import prices
from wayseal_contracts.vm.machine import Machine
from wayseal_protocol.wire import encode

_PAGE_KEYS = 32
_ROOT, _LAST_NUMBER = 0, -1


class _Page(msgspec.Struct, array_like=True):
    number: int
    keys: list[bytes]
    children: list[int]
    """None in a leaf. Otherwise one more than the keys, each of which is the least that the next child may hold."""


_decode = msgspec.msgpack.Decoder(_Page).decode


class KeyOrder:
    def __init__(self, machine: Machine, map_prefix: bytes) -> None:
        self._machine = machine
        self._state = machine.call.state
        # The contract's own rows begin with a name, never a number.
        self._prefix = machine.prefix + encode_key((0,)) + map_prefix

    def _load(self, number: int) -> _Page:
        data = self._state.get(self._prefix + encode_key((number,)))
        self._machine.charge(prices.READ + len(data or b"") // 8)
        return _decode(data) if data else _Page(number, [], [])

    def _save(self, page: _Page) -> None:
        data = encode(page) if page.keys or page.children else None
        self._machine.charge(prices.WRITE + len(data or b""))
        self._state.set(self._prefix + encode_key((page.number,)), data)

    def _new(self, keys: list[bytes], children: list[int]) -> int:
        number = max(self._load(_LAST_NUMBER).children, default=_ROOT) + 1
        self._save(_Page(_LAST_NUMBER, [], [number]))
        self._save(_Page(number, keys, children))
        return number

    def _descend(self, key: bytes) -> tuple[_Page, list[tuple[_Page, int]]]:
        """The key's leaf, and the pages above it, each with the child that was taken."""
        page, path = self._load(_ROOT), []
        while page.children:
            path.append((page, at := bisect_right(page.keys, key)))
            page = self._load(page.children[at])
        return page, path

    def add(self, key: bytes) -> None:
        page, path = self._descend(key)
        insort(page.keys, key)
        while len(page.keys) > _PAGE_KEYS:
            half = _PAGE_KEYS // 2
            divider = page.keys[half]
            right = self._new(page.keys[half + bool(page.children) :], page.children[half + 1 :])
            del page.keys[half:], page.children[half + 1 :]
            if path:
                self._save(page)
                page, at = path.pop()
            else:
                page, at = _Page(_ROOT, [], [self._new(page.keys, page.children)]), 0
            page.keys.insert(at, divider)
            page.children.insert(at + 1, right)
        self._save(page)

    def remove(self, key: bytes) -> None:
        page, path = self._descend(key)
        page.keys.remove(key)
        self._save(page)
        while path and not page.keys and not page.children:
            page, at = path.pop()
            del page.children[at], page.keys[max(at - 1, 0) : max(at, 1)]
            self._save(page)

    def keys_from(self, start: bytes, number: int = _ROOT) -> Iterator[bytes]:
        page = self._load(number)
        if not page.children:
            yield from page.keys[bisect_left(page.keys, start) :]
        for child in page.children[bisect_right(page.keys, start) :]:
            yield from self.keys_from(start, child)
