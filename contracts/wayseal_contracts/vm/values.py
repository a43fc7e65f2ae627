"""The values of a contract, and the walks over them that are paid for as they go.

Values are the host's own None, bool, int, str, bytes, list, tuple and dict, with one difference. The host's hash of
an integer is predictable, so chosen keys could make a dict quadratic. A dict therefore holds each key that is not
text as its encoding, a `slot`, whose hash is keyed.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from wayseal_contracts.vm import prices
from wayseal_contracts.vm.meter import Fault, Meter
from wayseal_protocol.deployment import INTEGER_BITS, pack, unpack
from wayseal_protocol.wire import encode

Value = Any
Dict = dict[str | bytes, Value]

MAX_VALUE_DEPTH = 32
TEXTS = (str, bytes)
INTEGERS = (int, bool)
SEQUENCES = (list, tuple, str, bytes)
SCALARS = (int, bool, type(None))
_SHOWN_CHARACTERS = 60


class Unassigned:
    """The class itself stands in a variable that has no value yet."""


def kind_of(value: Value) -> str:
    return "an unassigned variable" if value is Unassigned else "None" if value is None else type(value).__name__


def wrong_type(action: str, *values: Value) -> Fault:
    return Fault("wrong-type", f"cannot {action} {' and '.join(map(kind_of, values))}")


def overflow() -> Fault:
    return Fault("overflow", f"an integer has at most {INTEGER_BITS} bits")


def bounded(number: int) -> int:
    if number.bit_length() > INTEGER_BITS:
        raise overflow()
    return number


def deeper(depth: int) -> int:
    if depth >= MAX_VALUE_DEPTH:
        raise Fault("too-deep", f"a value holds itself, or is nested more than {MAX_VALUE_DEPTH} deep")
    return depth + 1


def weigh(meter: Meter, value: Value, depth: int = 0) -> int:
    """A bound on the gas that comparing anything with `value` is worth. Finding it out is charged; that is not."""
    kind = type(value)
    if kind in SCALARS:
        return 1
    if kind in TEXTS:
        return 1 + len(value) // (2 * prices.CHARACTERS_PER_GAS)
    items = [*value, *value.values()] if kind is dict else value
    meter.charge(prices.CONTAINER + prices.ITEM * len(items))
    weight, depth = 2, deeper(depth)
    for item in items:
        weight += weigh(meter, item, depth)
    return weight


def slot(meter: Meter, key: Value) -> str | bytes:
    if type(key) is str:
        meter.charge(len(key) // prices.CHARACTERS_PER_GAS)
        return key
    for part in key if type(key) is tuple else (key,):
        if type(part) is not int and type(part) not in TEXTS:
            raise Fault("wrong-type", f"a key is an int, str or bytes, or a tuple of those, not {kind_of(part)}")
        meter.charge(prices.KEY + (0 if type(part) is int else len(part) // 2))
    try:
        return encode(key)
    except OverflowError:
        meter.charge(4 * prices.KEY * (len(key) if type(key) is tuple else 1))
        return pack(key)


def key_of(meter: Meter, held: str | bytes) -> Value:
    if isinstance(held, str):
        return held
    meter.charge(prices.KEY + len(held))
    key = unpack(held)
    return tuple(key) if type(key) is list else key


def missing(key: Value) -> Fault:
    shown = ascii(key[:_SHOWN_CHARACTERS] if type(key) in TEXTS else key)[:_SHOWN_CHARACTERS]
    return Fault("no-such-key", f"there is no key {shown}")


def remove(meter: Meter, table: Dict, held: str | bytes) -> Value:
    """The host leaves a hole that every later walk steps over, so the dict is rebuilt once holes outnumber keys."""
    value = table.pop(held)
    holes = meter.holes[id(table)] = meter.holes.get(id(table), 0) + 1
    if holes > len(table) + 16:
        pairs = [*table.items()]
        table.clear()
        table.update(pairs)
        del meter.holes[id(table)]
    return value


def slots(meter: Meter, table: Dict) -> Iterator[str | bytes]:
    meter.charge(prices.CONTAINER + len(table))
    before = [*table]

    def walk() -> Iterator[str | bytes]:
        for held in before:
            meter.charge(prices.ITEM)
            if len(table) != len(before) or held not in table:
                break
            yield held
        else:
            if len(table) == len(before):
                return
        raise Fault("bad-value", "a dict's keys changed during a loop over it")

    return walk()


def iterate(meter: Meter, value: Value) -> Iterable[Value]:
    """Whoever draws the items pays for each."""
    if type(value) is dict:
        return (key_of(meter, held) for held in slots(meter, value))
    if type(value) in SCALARS:
        raise wrong_type("loop over", value)
    items: Iterable[Value] = value
    return items


def collect(meter: Meter, value: Value) -> list[Value]:
    """A new list of the items."""
    if type(value) in (list, tuple):
        meter.charge_copy(value, len(value))
    elif type(value) in (range, str, bytes):
        meter.charge((prices.CONTAINER if type(value) is str else prices.ITEM) * len(value))
    else:
        items = []
        for item in iterate(meter, value):
            meter.charge(prices.ITEM)
            items.append(item)
        return items
    return list(value)


def require_ascii(text: str | bytes, action: str) -> None:
    if type(text) is str and not text.isascii():
        raise Fault("bad-value", f"{action} takes only ASCII text, because hosts' Unicode tables differ")


def show(meter: Meter, value: Value, depth: int = 0) -> str:
    """What `repr` gives."""
    kind = type(value)
    meter.charge(prices.CONVERSION + (len(value) // 2 if kind in TEXTS else 0))
    if kind in SCALARS or kind in TEXTS:
        require_ascii(value, "quoting")
        return repr(value)
    parts, depth = [], deeper(depth)
    for item in value:
        if kind is dict:
            parts.append(f"{show(meter, key_of(meter, item), depth)}: {show(meter, value[item], depth)}")
        else:
            parts.append(show(meter, item, depth))
    meter.charge_copy("", sum(map(len, parts)))
    start, end = "[]" if kind is list else "{}" if kind is dict else ("(", ",)" if len(parts) == 1 else ")")
    return f"{start}{', '.join(parts)}{end}"


def as_text(meter: Meter, value: Value) -> str:
    """What `str` gives."""
    return value if type(value) is str else show(meter, value)
