"""Operators on any values. The compiler has quicker paths for integers, which charge and give the same."""

import operator
from collections.abc import Callable

from wayseal_contracts.vm import prices
from wayseal_contracts.vm.meter import Fault, Meter
from wayseal_contracts.vm.values import (
    INTEGERS,
    SCALARS,
    SEQUENCES,
    TEXTS,
    Unassigned,
    Value,
    bounded,
    collect,
    iterate,
    missing,
    overflow,
    remove,
    slot,
    weigh,
    wrong_type,
)
from wayseal_protocol.deployment import INTEGER_BITS

Operation = Callable[[Value, Value], Value]

ARITHMETIC: dict[str, Operation] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
"""Those that are cheap on any two bounded integers, so that the result can be checked afterwards."""
ORDERINGS: dict[str, Operation] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _power(meter: Meter, base: int, exponent: int) -> int:
    if exponent < 0:
        raise Fault("bad-value", "a negative power would be a float")
    if abs(base) <= 1:
        exponent = min(exponent, 2 + exponent % 2)
    elif (abs(base).bit_length() - 1) * exponent > INTEGER_BITS:
        raise overflow()
    meter.charge(prices.POWER)
    return bounded(base**exponent)


def _shift(symbol: str, number: int, count: int) -> int:
    if count < 0:
        raise Fault("bad-value", "a shift cannot be negative")
    count = min(count, INTEGER_BITS + 1)
    return bounded(number << count if symbol == "<<" else number >> count)


def calculate(meter: Meter, symbol: str, left: Value, right: Value) -> Value:
    meter.charge(prices.SLOW_OPERATOR)
    kind, other = type(left), type(right)
    if kind in INTEGERS and other in INTEGERS:
        if symbol == "**":
            return _power(meter, left, right)
        if symbol in ("<<", ">>"):
            return _shift(symbol, left, right)
        if symbol in ("//", "%") and not right:
            raise Fault("division-by-zero", "division by zero")
        return bounded(ARITHMETIC[symbol](left, right))
    if symbol == "+" and kind is other and kind in SEQUENCES:
        meter.charge_copy(left, len(left) + len(right))
        return left + right
    items, count = (right, left) if kind in INTEGERS else (left, right)
    if symbol == "*" and type(items) in SEQUENCES and type(count) in INTEGERS:
        count = max(count, 0) if items else 0
        meter.charge_copy(items, len(items) * count)
        return items * count
    if symbol == "|" and kind is dict is other:
        meter.charge(weigh_keys(left) + weigh_keys(right))
        return left | right
    raise wrong_type(f"use {symbol} on", left, right)


def weigh_keys(table: dict[str | bytes, Value]) -> int:
    return prices.ITEM * len(table) + sum(map(len, table)) // (8 * prices.CHARACTERS_PER_GAS)


def update(meter: Meter, symbol: str, left: Value, right: Value) -> Value:
    """`left symbol= right`, which changes a list or a dict in place."""
    if type(left) not in (list, dict) or right is Unassigned:
        return calculate(meter, symbol, left, right)
    meter.charge(prices.SLOW_OPERATOR)
    meter.changed[id(left)] = left
    if type(left) is list and symbol == "+":
        left += collect(meter, right)
    elif type(left) is dict is type(right) and symbol == "|":
        meter.charge(weigh_keys(right))
        left |= right
    else:
        # Nothing else works on a dict, and on a list only `*` does.
        left[:] = calculate(meter, symbol, left, right)
    return left


def compare(meter: Meter, symbol: str, left: Value, right: Value) -> bool:
    if symbol in ("in", "not in"):
        return contains(meter, right, left) == (symbol == "in")
    if symbol in ("is", "is not"):
        return (left is None) == (symbol == "is")
    kind, weight = type(left), 0
    if left is Unassigned or right is Unassigned:
        raise wrong_type("compare", left, right)
    if kind is type(right) and kind not in SCALARS:
        weight = weigh(meter, left if len(left) < len(right) else right)
    meter.charge(prices.SLOW_OPERATOR + weight)
    try:
        return bool(ORDERINGS[symbol](left, right))
    except TypeError:
        raise wrong_type(f"use {symbol} on these values of", left, right) from None


def charge_search(meter: Meter, within: Value, sought: Value) -> None:
    """For the worst that looking for an item in a sequence, or a part in a text, can take."""
    if type(within) not in TEXTS:
        meter.charge(len(within) * weigh(meter, sought))
    elif type(sought) is type(within):
        meter.charge(len(within) * (len(sought) + 6) // 48 + len(sought) // prices.CHARACTERS_PER_GAS)
    elif type(within) is bytes and type(sought) is int and 0 <= sought < 256:
        meter.charge_copy(within, len(within))
    else:
        raise wrong_type("search with", within, sought)


def contains(meter: Meter, within: Value, sought: Value) -> bool:
    meter.charge(prices.SLOW_OPERATOR)
    if type(within) is dict:
        return slot(meter, sought) in within
    if type(within) in SEQUENCES:
        charge_search(meter, within, sought)
        return sought in within
    if type(within) is range and type(sought) is int:
        return sought in within
    weight = prices.ITEM + weigh(meter, sought)
    for item in iterate(meter, within):
        meter.charge(weight)
        if item == sought:
            return True
    return False


def position(items: Value, index: Value) -> int:
    if type(items) not in SEQUENCES or type(index) not in INTEGERS:
        raise wrong_type("index with", items, index)
    if not -len(items) <= index < len(items):
        raise Fault("out-of-range", f"the index {index} is outside a {type(items).__name__} of length {len(items)}")
    return int(index)


def get_item(meter: Meter, owner: Value, key: Value) -> Value:
    if type(owner) is not dict:
        return owner[position(owner, key)]
    try:
        return owner[slot(meter, key)]
    except KeyError:
        raise missing(key) from None


def set_item(meter: Meter, owner: Value, key: Value, value: Value) -> None:
    if type(owner) is dict:
        owner[slot(meter, key)] = value
    elif type(owner) is list:
        owner[position(owner, key)] = value
    else:
        raise wrong_type("change an item of", owner)
    meter.changed[id(owner)] = owner


def delete_item(meter: Meter, owner: Value, key: Value) -> Value:
    if type(owner) is dict:
        if (held := slot(meter, key)) not in owner:
            raise missing(key)
        return remove(meter, owner, held)
    if type(owner) is not list:
        raise wrong_type("delete an item of", owner)
    index = position(owner, key) % len(owner)
    meter.charge((len(owner) - index) // 32)
    return owner.pop(index)


def get_slice(meter: Meter, owner: Value, *bounds: Value) -> Value:
    if type(owner) not in SEQUENCES or any(type(each) not in SCALARS for each in bounds):
        raise wrong_type("slice with", owner, *bounds)
    if bounds[2] == 0:
        raise Fault("bad-value", "a slice's step cannot be zero")
    part = slice(*bounds)
    meter.charge_copy(owner, len(range(len(owner))[part]))
    return owner[part]
