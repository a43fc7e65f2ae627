"""Members' contracts as clients see them: their source, their interface, and the values that cross it."""

from hashlib import sha256
from typing import Any, Literal

import msgpack

from wayseal_protocol.errors import Refused
from wayseal_protocol.leaf import Event
from wayseal_protocol.limits import KIB
from wayseal_protocol.wire import Wire

MAX_SOURCE_BYTES = 64 * KIB
INTEGER_BITS = 256
"""Of an integer's magnitude."""

_WIDE_INTEGER = 1
"""The MessagePack extension for an integer past 64 bits: two's complement, big-endian, in 33 bytes."""
_WIDE_BYTES = INTEGER_BITS // 8 + 1


def contract_topic(name: str) -> str:
    """Also the `contract` of its events, so that none can pass for a built-in's."""
    return "contract:" + name


def clean_source(source: str | bytes) -> str:
    """The text that is hashed and deployed, which is the same however an editor saved it."""
    try:
        text = (source.encode() if isinstance(source, str) else source).decode("utf-8-sig")
    except UnicodeError:
        raise Refused("bad-contract", "the source is not UTF-8 text; save it as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n") + "\n"
    if len(text.encode()) > MAX_SOURCE_BYTES:
        raise Refused("bad-contract", f"the source is larger than the limit of {MAX_SOURCE_BYTES:,} bytes")
    return text


def source_hash(source: str) -> str:
    return sha256(source.encode()).hexdigest()


def _pack_wide(value: object) -> Any:
    if not isinstance(value, int):
        raise TypeError(f"a contract has no {type(value).__name__} values")
    if value.bit_length() > INTEGER_BITS:
        raise TypeError(f"a contract's integers have at most {INTEGER_BITS} bits")
    return msgpack.ExtType(_WIDE_INTEGER, value.to_bytes(_WIDE_BYTES, signed=True))


def _unpack_wide(code: int, data: bytes) -> int:
    if code != _WIDE_INTEGER or len(data) != _WIDE_BYTES:
        raise ValueError("unknown extension")
    return int.from_bytes(data, signed=True)


def pack(value: object) -> bytes:
    try:
        data: bytes = msgpack.Packer(default=_pack_wide, buf_size=256).pack(value)
    except (TypeError, ValueError) as error:
        raise Refused("bad-arguments", str(error)) from None
    return data


def unpack(data: bytes, maps: type = dict) -> Any:
    """`maps` makes each map from its list of pairs."""
    try:
        return msgpack.unpackb(data, ext_hook=_unpack_wide, object_pairs_hook=maps, strict_map_key=False)
    except (TypeError, ValueError, OverflowError):
        raise Refused("malformed", "the bytes are not a contract's value") from None


class Shape(Wire, frozen=True):
    """A type annotation. A `row` is a tuple of fixed length, and a `tuple` one of any."""

    kind: Literal["Any", "None", "bool", "int", "str", "bytes", "list", "tuple", "row", "dict", "union"]
    parts: tuple["Shape", ...] = ()

    def __str__(self) -> str:
        parts = ", ".join(map(str, self.parts))
        match self.kind:
            case "union":
                return " | ".join(map(str, self.parts))
            case "row":
                return f"tuple[{parts or '()'}]"
            case "tuple":
                return f"tuple[{parts}, ...]"
        return f"{self.kind}[{parts}]" if parts else self.kind


class Parameter(Wire, frozen=True):
    name: str
    shape: Shape
    is_optional: bool


class EntryPoint(Wire, frozen=True):
    name: str
    is_view: bool
    parameters: tuple[Parameter, ...]
    result: Shape

    def __str__(self) -> str:
        parameters = (f"{each.name}: {each.shape}{' = ...' * each.is_optional}" for each in self.parameters)
        return f"{self.name}({', '.join(parameters)}) -> {self.result}"


class Deployment(Wire, frozen=True):
    """One version of a contract, in force or proposed."""

    name: str
    version: int
    """1 for the first."""
    hash: str
    proposer: str
    organisation: str
    """The proposer's."""
    approvals: tuple[str, ...]
    status: Literal["proposed", "deployed"]


class Trial(Wire, frozen=True):
    """What a call would do."""

    result: bytes
    events: tuple[Event, ...]
    gas: int
