"""The methods of the contract language's values. One entry serves every type that has a method of that name."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from wayseal_contracts.vm import prices
from wayseal_contracts.vm.functions import fill, sorted_
from wayseal_contracts.vm.meter import Fault, Meter
from wayseal_contracts.vm.natives import Items, Key, Natives
from wayseal_contracts.vm.operators import charge_search, delete_item
from wayseal_contracts.vm.values import (
    Dict,
    Unassigned,
    Value,
    bounded,
    collect,
    iterate,
    key_of,
    require_ascii,
    slot,
    slots,
    wrong_type,
)

METHODS = Natives()
CLASS_METHODS = Natives()
CHANGING = frozenset(
    ("append", "clear", "extend", "insert", "pop", "popitem", "remove", "reverse", "setdefault", "sort", "update")
)

Text = str | bytes
List = list[Any]
Sequence = str | bytes | list[Any] | tuple[Any, ...]

_SPACES = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_WORD = re.compile(f"[^{_SPACES}]+")
_LINE_BREAK = re.compile("\r\n|[\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029]")
_HEX = re.compile(r"[0-9a-fA-F ]*")
_MIXED = "it cannot mix str and bytes, or was given a value out of range"


def _for_each(*names: str, failure: str = _MIXED) -> Callable[[Callable[[str], Callable[..., Any]]], None]:
    def enter(make: Callable[[str], Callable[..., Any]]) -> None:
        for name in names:
            METHODS.add(name, price=6, failure=failure)(make(name))

    return enter


@_for_each("upper", "lower", "title", "capitalize", "isdigit", "isalpha", "isalnum", "isspace", "isupper", "islower")
def _by_character_class(name: str) -> Callable[..., Any]:
    def method(meter: Meter, text: Text, /) -> Value:
        meter.charge(len(text) // 4)
        require_ascii(text, f"{name}()")
        return getattr(text, name)()

    return method


@_for_each("strip", "lstrip", "rstrip")
def _stripping(name: str) -> Callable[..., Any]:
    def method(meter: Meter, text: Text, characters: Text | None = None, /) -> Value:
        characters = _SPACES if characters is None and type(text) is str else characters
        charge_search(meter, text, text[:0] if characters is None else characters)
        return getattr(text, name)(characters)

    return method


@_for_each("startswith", "endswith", "removeprefix", "removesuffix")
def _by_affix(name: str) -> Callable[..., Any]:
    def method(meter: Meter, text: Text, affix: Text | tuple[Any, ...], /) -> Value:
        for each in affix if isinstance(affix, tuple) else (affix,):
            if type(each) is not type(text):
                raise TypeError
            meter.charge(prices.ITEM + len(text if name.startswith("remove") else each) // prices.CHARACTERS_PER_GAS)
        return getattr(text, name)(affix)

    return method


@_for_each(
    "find", "rfind", "index", "rindex", "count", failure="what it looks for is not there, or it takes no such bounds"
)
def _searching(name: str) -> Callable[..., Any]:
    def method(meter: Meter, within: Sequence, sought: Value, /, *bounds: int) -> Value:
        if not hasattr(within, name):
            raise wrong_type(f"use {name}() on", within)
        charge_search(meter, within, sought)
        return getattr(within, name)(sought, *bounds)

    return method


@_for_each("partition", "rpartition", failure="the separator is empty, or of another type")
def _partitioning(name: str) -> Callable[..., Any]:
    def method(meter: Meter, text: Text, separator: Text, /) -> Value:
        charge_search(meter, text, separator)
        meter.charge_copy(text, len(text))
        return getattr(text, name)(separator)

    return method


@_for_each("ljust", "rjust", "center", "zfill", failure="it takes a width and, but for zfill, one character")
def _padding(name: str) -> Callable[..., Any]:
    def method(meter: Meter, text: Text, width: int, /, *fill: Text) -> Value:
        meter.charge_copy(text, max(width, 0))
        return getattr(text, name)(max(width, 0), *fill)

    return method


@_for_each("split", "rsplit", failure="the separator is empty or of another type, or a limit lacks one")
def _splitting(name: str) -> Callable[..., Any]:
    def method(meter: Meter, text: Text, /, sep: Text | None = None, maxsplit: int = -1) -> Value:
        charge_search(meter, text, text[:0] if sep is None else sep)
        meter.charge((len(text) + 1) * 3 // len(sep or " "))
        if sep is None and isinstance(text, str) and not text.isascii():
            if maxsplit >= 0:
                raise ValueError
            meter.charge(len(text))
            return _WORD.findall(text)
        return getattr(text, name)(sep, maxsplit)

    return method


@METHODS.add(price=10)
def _splitlines(meter: Meter, text: str, /) -> list[str]:
    meter.charge(3 * len(text))
    lines = _LINE_BREAK.split(text)
    return lines if lines[-1] else lines[:-1]


@METHODS.add(price=10, failure=_MIXED)
def _replace(meter: Meter, text: Text, old: Text, new: Text, count: int = -1, /) -> Value:
    charge_search(meter, text, old)
    charge_search(meter, text, old)
    source: Value = text
    found = source.count(old)
    meter.charge_copy(text, len(text) + (len(new) + 4) * (found if count < 0 else min(found, count)))
    return source.replace(old, new, count)


@METHODS.add(price=16)
def _join(meter: Meter, separator: Text, items: Items, /) -> Value:
    parts = collect(meter, items)
    meter.charge(2 * len(parts))
    for part in parts:
        if type(part) is not type(separator):
            raise wrong_type("join", separator, part)
    meter.charge_copy(separator, sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


@METHODS.add()
def _isascii(meter: Meter, text: Text, /) -> bool:
    meter.charge_copy(text, len(text))
    return text.isascii()


def _codec(encoding: str) -> str:
    if encoding not in ("utf-8", "utf8", "UTF-8", "ascii"):
        raise Fault("bad-value", 'the encodings are "utf-8" and "ascii"')
    return encoding


@METHODS.add(price=6, failure="the text is not ASCII")
def _encode(meter: Meter, text: str, /, encoding: str = "utf-8") -> bytes:
    meter.charge(len(text) // 4)
    return text.encode(_codec(encoding))


@METHODS.add(price=6, failure="the bytes are not text in that encoding")
def _decode(meter: Meter, data: bytes, /, encoding: str = "utf-8") -> str:
    meter.charge(len(data) // 4)
    return data.decode(_codec(encoding))


@METHODS.add()
def _hex(meter: Meter, data: bytes, /) -> str:
    meter.charge(len(data) // 4)
    return data.hex()


@CLASS_METHODS.add("bytes.fromhex", price=10, failure="the text is not pairs of hex digits")
def _fromhex(meter: Meter, text: str, /) -> bytes:
    meter.charge(len(text) // 4)
    if not _HEX.fullmatch(text):
        raise ValueError
    return bytes.fromhex(text)


@CLASS_METHODS.add("int.from_bytes", price=16, failure='the byte order is "big" or "little"')
def _from_bytes(meter: Meter, data: bytes, /, byteorder: Value = "big", *, signed: bool = False) -> int:
    meter.charge_copy(data, len(data))
    return bounded(int.from_bytes(data, byteorder, signed=signed))


@METHODS.add(price=10, failure='the integer does not fit, or the byte order is not "big" or "little"')
def _to_bytes(
    meter: Meter, number: int, /, length: int = 1, byteorder: Value = "big", *, signed: bool = False
) -> bytes:
    meter.charge_copy(b"", max(length, 0))
    if number and not length:
        # Hosts disagree on whether -1 fits in no bytes.
        raise ValueError
    return number.to_bytes(length, byteorder, signed=signed)


@METHODS.add()
def _bit_length(meter: Meter, number: int, /) -> int:
    return number.bit_length()


@METHODS.add()
def _append(meter: Meter, items: List, item: Value, /) -> None:
    meter.changed[id(items)] = items
    items.append(item)


@METHODS.add(price=6)
def _extend(meter: Meter, items: List, more: Items, /) -> None:
    meter.changed[id(items)] = items
    if type(more) in (list, tuple):
        items += collect(meter, more)
        return
    for item in iterate(meter, more):
        meter.charge(prices.ITEM)
        items.append(item)


@METHODS.add(price=6, failure="the index is too large")
def _insert(meter: Meter, items: List, index: int, item: Value, /) -> None:
    meter.charge(len(items) // 32)
    meter.changed[id(items)] = items
    items.insert(index, item)


@METHODS.add(price=6, failure="the item is not in the list")
def _remove(meter: Meter, items: List, item: Value, /) -> None:
    charge_search(meter, items, item)
    items.remove(item)


@METHODS.add()
def _reverse(meter: Meter, items: List, /) -> None:
    meter.charge(len(items) // 16)
    items.reverse()


@METHODS.add(price=30)
def _sort(meter: Meter, items: List, /, *, key: Key = None, reverse: bool = False) -> None:
    meter.charge_copy(items, len(items))
    held = items[:]
    items.clear()
    meter.changed[id(items)] = items
    ordered = sorted_(meter, held, key=key, reverse=reverse)
    if items:
        raise Fault("bad-value", "a list changed while it was being sorted")
    items += ordered


@METHODS.add(price=14)
def _pop(meter: Meter, owner: List | Dict, key: Value = Unassigned, default: Value = Unassigned, /) -> Value:
    if isinstance(owner, dict):
        if default is not Unassigned and slot(meter, key) not in owner:
            return default
        return delete_item(meter, owner, key)
    if default is not Unassigned:
        raise Fault("wrong-type", "a list's pop() takes no default")
    return delete_item(meter, owner, -1 if key is Unassigned else key)


@METHODS.add(price=14)
def _popitem(meter: Meter, table: Dict, /) -> tuple[Value, Value]:
    if not table:
        raise Fault("no-such-key", "the dict is empty")
    held, value = table.popitem()
    return key_of(meter, held), value


@CLASS_METHODS.add("dict.fromkeys", price=16)
def _fromkeys(meter: Meter, keys: Items, value: Value = None, /) -> Dict:
    return fill(meter, {}, ((key, value) for key in collect(meter, keys)))


@METHODS.add()
def _clear(meter: Meter, owner: List | Dict, /) -> None:
    owner.clear()


@METHODS.add(price=6)
def _copy(meter: Meter, owner: List | Dict, /) -> Value:
    return fill(meter, {}, owner) if isinstance(owner, dict) else collect(meter, owner)


@METHODS.add(price=4)
def _get(meter: Meter, table: Dict, key: Value, default: Value = None, /) -> Value:
    return table.get(slot(meter, key), default)


@METHODS.add(price=6)
def _setdefault(meter: Meter, table: Dict, key: Value, default: Value = None, /) -> Value:
    meter.changed[id(table)] = table
    return table.setdefault(slot(meter, key), default)


@METHODS.add(price=16)
def _update(meter: Meter, table: Dict, items: Items, /) -> None:
    meter.changed[id(table)] = table
    fill(meter, table, items)


@METHODS.add(price=24, lazy=True)
def _keys(meter: Meter, table: Dict, /) -> Value:
    return iterate(meter, table)


@METHODS.add(price=24, lazy=True)
def _values(meter: Meter, table: Dict, /) -> Iterator[Value]:
    return (table[held] for held in slots(meter, table))


@METHODS.add(price=24, lazy=True)
def _items(meter: Meter, table: Dict, /) -> Iterator[Value]:
    return ((key_of(meter, held), table[held]) for held in slots(meter, table))
