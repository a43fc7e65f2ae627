"""A contract's declared variables and maps. Each read gives a copy, and each write is checked against the type."""

from itertools import islice
from typing import NamedTuple

from wayseal_contracts.keycode import decode_key, encode_key
from wayseal_contracts.vm import boundary, prices
from wayseal_contracts.vm.key_order import KeyOrder
from wayseal_contracts.vm.machine import Machine
from wayseal_contracts.vm.meter import Fault
from wayseal_contracts.vm.natives import Natives
from wayseal_contracts.vm.values import Value, kind_of, missing
from wayseal_protocol.deployment import Shape
from wayseal_protocol.limits import PAGE_ROWS

MAX_KEY_BYTES = 512

VAR_METHODS = Natives()
MAP_METHODS = Natives()


class Stored(NamedTuple):
    name: str
    prefix: bytes
    key: Shape | None
    """None for a variable."""
    value: Shape
    initial: bytes = b""

    def __str__(self) -> str:
        return f"Var[{self.value}]" if self.key is None else f"Map[{self.key}, {self.value}]"


def _encode(machine: Machine, stored: Stored, key: Value, *, whole: bool = True) -> bytes:
    assert stored.key is not None
    is_row = stored.key.kind == "row"
    shapes, parts = (stored.key.parts, key) if is_row else ((stored.key,), (key,))
    if type(parts) is not tuple or len(parts) > len(shapes) or (whole and len(parts) < len(shapes)):
        raise Fault("wrong-type", f"a key of {stored.name} must be {stored.key}")
    machine.charge(prices.CONVERSION * len(parts))
    for part, shape in zip(parts, shapes, strict=False):
        if type(part).__name__ != shape.kind:
            raise Fault("wrong-type", f"a key of {stored.name} must be {stored.key}, but this has {kind_of(part)}")
        if not -(1 << 63) <= part < 1 << 63 if type(part) is int else len(part) > MAX_KEY_BYTES:
            break
    else:
        if len(encoded := encode_key(parts)) <= MAX_KEY_BYTES:
            machine.charge(len(encoded) // 4)
            return encoded
    raise Fault("too-large", f"a map's key has at most {MAX_KEY_BYTES} bytes, and its integers 64 bits with sign")


def _load(machine: Machine, stored: Stored, key: bytes) -> bytes | None:
    machine.charge(prices.READ)
    return machine.call.state.get(machine.prefix + stored.prefix + key)


def _store(machine: Machine, stored: Stored, key: bytes, data: bytes | None) -> None:
    machine.require_writable(f"write to {stored.name}")
    machine.charge(prices.WRITE + prices.KEPT_BYTE * len(key))
    machine.call.state.set(machine.prefix + stored.prefix + key, data)


@VAR_METHODS.add("get")
def _read_variable(machine: Machine, stored: Value, /) -> Value:
    return boundary.read(machine, _load(machine, stored, b"") or stored.initial, stored.value)


@VAR_METHODS.add()
def _set(machine: Machine, stored: Value, value: Value, /) -> None:
    _store(machine, stored, b"", boundary.write(machine, value, stored.value, stored.name))


@MAP_METHODS.add()
def _get(machine: Machine, stored: Value, key: Value, default: Value = None, /) -> Value:
    data = _load(machine, stored, _encode(machine, stored, key))
    return default if data is None else boundary.read(machine, data, stored.value)


def get_row(machine: Machine, stored: Stored, key: Value) -> Value:
    if (value := _get(machine, stored, key, stored)) is stored:
        raise missing(key)
    return value


def _exists(machine: Machine, stored: Stored, key: bytes) -> bool:
    data = _load(machine, stored, key)
    machine.charge(len(data or b"") // 16)
    return data is not None


def has_row(machine: Machine, stored: Stored, key: Value) -> bool:
    return _exists(machine, stored, _encode(machine, stored, key))


def set_row(machine: Machine, stored: Stored, key: Value, value: Value) -> None:
    is_new = not _exists(machine, stored, encoded := _encode(machine, stored, key))
    _store(machine, stored, encoded, boundary.write(machine, value, stored.value, f"a value of {stored.name}"))
    if is_new:
        KeyOrder(machine, stored.prefix).add(encoded)


def delete_row(machine: Machine, stored: Stored, key: Value) -> None:
    if not _exists(machine, stored, encoded := _encode(machine, stored, key)):
        raise missing(key)
    _store(machine, stored, encoded, None)
    KeyOrder(machine, stored.prefix).remove(encoded)


@MAP_METHODS.add(price=2 * prices.CONVERSION)
def _scan(machine: Machine, stored: Value, /, limit: int, *, after: Value = None, prefix: Value = None) -> Value:
    if not 0 <= limit <= PAGE_ROWS:
        raise Fault("too-large", f"a scan takes 0 to {PAGE_ROWS} rows; go on from the last key with `after`")
    is_row = stored.key.kind == "row"
    if prefix is not None and not is_row:
        raise Fault("wrong-type", "only a map with tuples as keys can be scanned by prefix")
    group = b"" if prefix is None else _encode(machine, stored, prefix, whole=False)
    start = group if after is None else max(group, _encode(machine, stored, after) + b"\x00")
    found = []
    for key in islice(KeyOrder(machine, stored.prefix).keys_from(start), limit):
        if not key.startswith(group):
            break
        parts, data = decode_key(key), _load(machine, stored, key)
        assert data is not None
        machine.charge(len(key) // 2 + prices.CONVERSION * len(parts))
        found.append((parts if is_row else parts[0], boundary.read(machine, data, stored.value)))
    return found
