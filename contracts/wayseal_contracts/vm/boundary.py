"""Values on their way into and out of a contract: checked against a shape, and kept in one canonical encoding."""

from typing import Any

import msgspec

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import prices
from wayseal_contracts.vm.meter import Fault, Meter
from wayseal_contracts.vm.values import TEXTS, Value, bounded, deeper, key_of, kind_of, slot
from wayseal_protocol.deployment import EntryPoint, Shape, pack, unpack
from wayseal_protocol.errors import Refused
from wayseal_protocol.limits import KIB, MAX_CALL_BYTES
from wayseal_protocol.wire import decode

MAX_VALUE_BYTES = 64 * KIB
_MAX_SHAPE_PARTS = 64

ANY = Shape("Any")
KEY_KINDS = ("int", "str", "bytes")
NAMED = {
    "bool": Shape("bool"),
    "int": Shape("int"),
    "str": Shape("str"),
    "bytes": Shape("bytes"),
    "list": Shape("list", (ANY,)),
    "tuple": Shape("tuple", (ANY,)),
    "dict": Shape("dict", (ANY, ANY)),
}
_ARRAYS = ("list", "tuple", "row")
_SCALAR_KINDS: dict[type, str] = {type(None): "None", bool: "bool", int: "int", str: "str", bytes: "bytes"}


class _Pairs(list[tuple[Any, Any]]):
    """A map as it was decoded, before its keys have been hashed."""


def shape_of(annotation: Node, aliases: dict[str, Shape], *, is_checked: bool = True) -> Shape:
    """A type that `is_checked` against encoded values must be one that the encoding can tell apart."""
    line, count = annotation.line, 0

    def size(shape: Shape) -> int:
        return 1 + sum(map(size, shape.parts))

    def read(node: Node) -> Shape:
        nonlocal count
        named = (aliases.get(node.value) or NAMED.get(node.value)) if node.kind == "name" else None
        count += size(named) if named else 1
        if count > _MAX_SHAPE_PARTS:
            raise rejection(line, f"a type has at most {_MAX_SHAPE_PARTS} parts")
        if named:
            return named
        if node.kind == "constant" and node.value is None:
            return Shape("None")
        if node.kind == "binary" and node.value == "|":
            sides = [*map(read, node.parts)]
            members = [part for side in sides for part in (side.parts if side.kind == "union" else (side,))]
            kinds = {"list" if member.kind in _ARRAYS else member.kind for member in members}
            if is_checked and (len(kinds) < len(members) or "Any" in kinds):
                raise rejection(line, "a union has no Any, one list or tuple at most, and no other type twice")
            return Shape("union", tuple(members))
        if node.kind == "index" and node.parts[0].kind == "name":
            name, inside = node.parts[0].value, node.parts[1]
            parts = inside.parts if inside.kind == "tuple" else (inside,)
            if name == "tuple":
                if len(parts) == 2 and parts[1].kind == "...":
                    return Shape("tuple", (read(parts[0]),))
                return Shape("row", tuple(map(read, parts)))
            if (name, len(parts)) in (("list", 1), ("dict", 2)):
                shape = Shape(name, tuple(map(read, parts)))
                if is_checked and name == "dict" and shape.parts[0].kind not in (*KEY_KINDS, "Any"):
                    raise rejection(line, "a dict that is passed or stored has int, str or bytes keys")
                return shape
        what = node.value if node.kind == "name" else "this"
        raise rejection(line, f"{what} is not a contract's type: None, bool, int, str, bytes, list, tuple, dict, A | B")

    return read(annotation)


def _fit(shape: Shape, kinds: tuple[str, ...], value: Value) -> Shape:
    """The shape itself, or the member of a union, that takes a value of one of these kinds."""
    for member in shape.parts if shape.kind == "union" else (shape,):
        if member.kind in kinds and (member.kind != "row" or len(member.parts) == len(value)):
            return member
    if shape.kind == "Any" and kinds:
        return NAMED.get(kinds[0], shape)
    found = "dict" if kinds == ("dict",) else f"a sequence of {len(value)}" if kinds is _ARRAYS else kind_of(value)
    raise Fault("wrong-type", f"must be {shape}, not {found}")


def _convert(meter: Meter, value: Value, shape: Shape, inward: bool, depth: int = 0) -> Value:
    kind = type(value)
    if (name := _SCALAR_KINDS.get(kind)) is not None:
        if shape.kind != name and shape.kind != "Any":
            _fit(shape, (name,), value)
        if kind in TEXTS:
            meter.charge(len(value) // 4)
        return bounded(value) if kind is int else value
    depth = deeper(depth)
    is_map = kind is dict or kind is _Pairs
    shape = _fit(shape, ("dict",) if is_map else _ARRAYS if kind is list or kind is tuple else (), value)
    meter.charge(2 * prices.CONVERSION + prices.CONVERSION * len(value) * (3 if is_map else 1))
    if not is_map:
        items = []
        for at, item in enumerate(value):
            items.append(_convert(meter, item, shape.parts[at if shape.kind == "row" else 0], inward, depth))
        return items if shape.kind == "list" else tuple(items)
    pairs = []
    for held, item in value if inward else value.items():
        key = held if inward else key_of(meter, held)
        if _SCALAR_KINDS.get(type(key)) not in KEY_KINDS:
            raise Fault("wrong-type", f"must have int, str or bytes keys, not {kind_of(key)}")
        key = _convert(meter, key, shape.parts[0], inward, depth)
        pairs.append((key, _convert(meter, item, shape.parts[1], inward, depth)))
    if inward:
        table = {slot(meter, key): item for key, item in pairs}
        if len(table) < len(pairs):
            raise Fault("wrong-type", "must not have a key twice")
        return table
    # The host's dict below hashes integers plainly, so the worst that chosen keys can do is paid for.
    meter.charge(sum(type(key) is int for key, _ in pairs) ** 2 // 8)
    return dict(sorted(pairs, key=lambda pair: (type(pair[0]).__name__, pair[0])))


def convert(meter: Meter, value: Value, shape: Shape, what: str, *, inward: bool) -> Value:
    try:
        return _convert(meter, value, shape, inward)
    except Fault as fault:
        if fault.code == "wrong-type":
            fault.message = f"{what} {fault.message}"
        raise


def write(meter: Meter, value: Value, shape: Shape, what: str) -> bytes:
    """Equal values give equal bytes: a dict's keys are sorted."""
    data = pack(convert(meter, value, shape, what, inward=False))
    if len(data) > MAX_VALUE_BYTES:
        raise Fault("too-large", f"{what} has {len(data):,} bytes; the limit is {MAX_VALUE_BYTES:,}")
    meter.charge(prices.KEPT_BYTE * len(data))
    return data


def read(meter: Meter, data: bytes, shape: Shape) -> Value:
    """For what `write` or a built-in has made."""
    meter.charge(len(data))
    return _convert(meter, unpack(data, _Pairs), shape, inward=True)


def read_arguments(meter: Meter, data: bytes, entry: EntryPoint) -> list[Value]:
    """Whatever is wrong with them, the code and the gas are the same: hosts notice deep nesting at different points."""
    meter.charge(prices.ARGUMENT_BYTE * len(data))
    parameters, unmetered = entry.parameters, Meter(1 << 60)
    try:
        if len(data) > MAX_CALL_BYTES:
            raise Refused("too-large", f"the arguments have more than {MAX_CALL_BYTES:,} bytes")
        # This finds a length that the data does not bear out, before anything is allocated for it.
        decode(data, msgspec.Raw, "arguments")
        given = unpack(data, _Pairs)
        if type(given) is not list:
            raise Refused("malformed", "the arguments are not an array")
        if len(given) > len(parameters) or (len(given) < len(parameters) and not parameters[len(given)].is_optional):
            raise Refused("malformed", f"{entry} cannot take {len(given)} argument{'s' * (len(given) != 1)}")
        values = [
            convert(unmetered, value, parameter.shape, parameter.name, inward=True)
            for value, parameter in zip(given, parameters, strict=False)
        ]
    except (Fault, Refused) as error:
        raise Fault("bad-arguments", error.message) from None
    meter.charge((1 << 60) - unmetered.gas)
    return values
