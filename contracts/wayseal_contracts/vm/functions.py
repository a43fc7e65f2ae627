"""The built-in functions of the contract language."""

import re
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from wayseal_contracts.language.tokens import is_character
from wayseal_contracts.vm import prices
from wayseal_contracts.vm.meter import Fault, Meter
from wayseal_contracts.vm.natives import Items, Key, Natives
from wayseal_contracts.vm.operators import calculate, compare, weigh_keys
from wayseal_contracts.vm.values import (
    INTEGERS,
    SEQUENCES,
    Dict,
    Unassigned,
    Value,
    as_text,
    bounded,
    collect,
    iterate,
    show,
    slot,
    weigh,
    wrong_type,
)

FUNCTIONS = Natives()

_RANGE_BITS = 62
_NUMERAL = re.compile(r"[ \t\n\r]{0,32}[-+]?[0-9A-Za-z_]{1,320}[ \t\n\r]{0,32}")


@FUNCTIONS.add()
def _len(meter: Meter, value: str | bytes | list[Any] | tuple[Any, ...] | dict[Any, Any], /) -> int:
    return len(value)


@FUNCTIONS.add()
def _abs(meter: Meter, number: int, /) -> int:
    return abs(number)


@FUNCTIONS.add()
def _bool(meter: Meter, value: Value = False, /) -> bool:
    return bool(value)


@FUNCTIONS.add(price=20, failure="the text is not an integer in ASCII digits")
def _int(meter: Meter, value: int | str | bytes = 0, /, base: int | None = None) -> int:
    if isinstance(value, int) and base is None:
        return int(value)
    if isinstance(value, bytes):
        value = value[:512].decode("ascii")
    if not isinstance(value, str) or not _NUMERAL.fullmatch(value):
        raise ValueError
    meter.charge(len(value) // 2)
    return bounded(int(value, 10 if base is None else base))


@FUNCTIONS.add()
def _str(meter: Meter, value: Value = "", /) -> str:
    return as_text(meter, value)


@FUNCTIONS.add()
def _repr(meter: Meter, value: Value, /) -> str:
    return show(meter, value)


@FUNCTIONS.add(price=10)
def _bytes(meter: Meter, items: Items = (), /) -> bytes:
    if type(items) is int and items >= 0:
        meter.charge_copy(b"", items)
        return bytes(items)
    numbers = collect(meter, None if type(items) is str else items)
    meter.charge(len(numbers))
    try:
        return bytes(numbers)
    except (TypeError, ValueError):
        raise Fault("bad-value", "bytes() takes integers from 0 to 255") from None


@FUNCTIONS.add(price=10)
def _hex(meter: Meter, number: int, /) -> str:
    return hex(number)


@FUNCTIONS.add(price=20)
def _bin(meter: Meter, number: int, /) -> str:
    return bin(number)


@FUNCTIONS.add(failure="it takes one character")
def _ord(meter: Meter, character: str | bytes, /) -> int:
    return ord(character)


@FUNCTIONS.add()
def _chr(meter: Meter, code: int, /) -> str:
    if not is_character(code):
        raise Fault("bad-value", f"{code} is not the code of a character")
    return chr(code)


@FUNCTIONS.add(price=10)
def _divmod(meter: Meter, left: int, right: int, /) -> tuple[int, int]:
    return calculate(meter, "//", left, right), left % right


@FUNCTIONS.add(failure="the modulus is zero, or the base has no inverse")
def _pow(meter: Meter, base: int, exp: int, mod: int | None = None) -> Value:
    if mod is None:
        return calculate(meter, "**", base, exp)
    meter.charge(prices.POWER + 20 * (exp.bit_length() + (mod.bit_length() if exp < 0 else 0)))
    return pow(base, exp, mod)


@FUNCTIONS.add(price=6)
def _list(meter: Meter, items: Items = (), /) -> list[Value]:
    return collect(meter, items)


@FUNCTIONS.add(price=6)
def _tuple(meter: Meter, items: Items = (), /) -> tuple[Value, ...]:
    return tuple(collect(meter, items))


@FUNCTIONS.add(price=6)
def _dict(meter: Meter, items: Items = (), /) -> Dict:
    return fill(meter, {}, items)


def fill(meter: Meter, table: Dict, items: Items) -> Dict:
    if type(items) is dict:
        meter.charge(weigh_keys(items))
        table.update(items)
        return table
    for pair in iterate(meter, items):
        meter.charge(2 * prices.ITEM)
        if type(pair) not in SEQUENCES or len(pair) != 2:
            raise Fault("bad-value", "a dict is made from pairs")
        table[slot(meter, pair[0])] = pair[1]
    return table


@FUNCTIONS.add(price=10, lazy=True, failure=f"it takes up to three integers of {_RANGE_BITS} bits, and no step of 0")
def _range(meter: Meter, bound: int, /, *more: int) -> range:
    span = range(bound, *more)
    if (abs(span.start) | abs(span.stop) | abs(span.step)) >> _RANGE_BITS:
        raise ValueError
    return span


def _paid(meter: Meter, items: Iterable[Value], price: int) -> Iterator[Value]:
    for item in items:
        meter.charge(price)
        yield item


@FUNCTIONS.add(price=10, lazy=True)
def _enumerate(meter: Meter, items: Items, /, start: int = 0) -> Iterator[Value]:
    bounded(abs(start) << 1 | 1 << 64)
    return _paid(meter, enumerate(iterate(meter, items), start), prices.ITEM)


@FUNCTIONS.add(price=20, lazy=True)
def _zip(meter: Meter, *columns: Items, strict: bool = False) -> Iterator[Value]:
    meter.charge(prices.ITEM * len(columns))
    rows = zip(*[iterate(meter, column) for column in columns], strict=strict)

    def walk() -> Iterator[Value]:
        try:
            yield from _paid(meter, rows, prices.ITEM + 2 * len(columns))
        except ValueError as error:
            if not str(error).startswith("zip()"):
                raise
            raise Fault("bad-value", "zip() was given different lengths") from None

    return walk()


@FUNCTIONS.add(price=6, lazy=True)
def _reversed(meter: Meter, items: Items, /) -> Iterator[Value]:
    if type(items) not in (*SEQUENCES, range):
        raise Fault("wrong-type", "reversed() takes a list, tuple, str, bytes or range")
    return reversed(items)


@FUNCTIONS.add(price=6)
def _sum(meter: Meter, items: Items, /, start: int = 0) -> int:
    for number in iterate(meter, items):
        meter.charge(prices.ITEM)
        if type(number) not in INTEGERS:
            raise wrong_type("sum", number)
        start += number
    return bounded(start)


@FUNCTIONS.add(price=10)
def _any(meter: Meter, items: Items, /) -> bool:
    return any(_paid(meter, iterate(meter, items), prices.ITEM))


@FUNCTIONS.add(price=10)
def _all(meter: Meter, items: Items, /) -> bool:
    return all(_paid(meter, iterate(meter, items), prices.ITEM))


def _extreme(meter: Meter, symbol: str, first: Items, rest: tuple[Value, ...], key: Key, default: Value) -> Value:
    if rest and not (isinstance(first, Sized | int | None) and type(first) is not range and default is Unassigned):
        raise Fault("wrong-type", "min() and max() take either several values, or one iterable and a default")
    best, best_rank = default, Unassigned
    for item in (first, *rest) if rest else iterate(meter, first):
        meter.charge(prices.ITEM)
        rank = key(item) if key else item
        if best_rank is Unassigned or compare(meter, symbol, rank, best_rank):
            best, best_rank = item, rank
    if best is Unassigned:
        raise Fault("bad-value", "min() and max() of nothing need a default")
    return best


@FUNCTIONS.add(price=20)
def _min(meter: Meter, first: Items, /, *rest: Value, key: Key = None, default: Value = Unassigned) -> Value:
    return _extreme(meter, "<", first, rest, key, default)


@FUNCTIONS.add(price=20)
def _max(meter: Meter, first: Items, /, *rest: Value, key: Key = None, default: Value = Unassigned) -> Value:
    return _extreme(meter, ">", first, rest, key, default)


@FUNCTIONS.add(price=30)
def sorted_(meter: Meter, items: Items, /, *, key: Key = None, reverse: bool = False) -> list[Value]:
    values = collect(meter, items)
    meter.charge(2 * prices.ITEM * len(values))
    ranks, weight = [], 0
    for value in values:
        ranks.append(key(value) if key else value)
    # Only now, because a key function may change what an earlier one returned.
    for rank in ranks:
        weight += weigh(meter, rank)
    meter.charge(weight * len(values).bit_length())
    try:
        return [values[at] for at in sorted(range(len(values)), key=ranks.__getitem__, reverse=reverse)]
    except TypeError:
        raise Fault("wrong-type", "cannot sort values that have no order among them") from None
