"""The one file format of all models: safetensors, so that opening a stranger's model runs no code.

Beside its arrays, a model has one metadata entry: a JSON description whose `format` names its kind and version. The
same model always gives the same bytes, and their SHA-256 is the hash that evidence names it by.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import safetensors.numpy
from numpy.typing import NDArray

from wayseal.files import StrPath, read_small, write_private
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import decode_json

MAX_MODEL_BYTES = 1 << 30
_ENTRY = "wayseal"


class About(msgspec.Struct, frozen=True, tag_field="format"):
    """A model's description. Each kind of model subclasses it, with a tag such as `speakers/1`."""


class _Header(msgspec.Struct):
    metadata: dict[str, str] = msgspec.field(name="__metadata__", default_factory=dict)


class _Format(msgspec.Struct):
    format: str


A = TypeVar("A", bound=About)


@dataclass(frozen=True)
class Stored(Generic[A]):
    about: A
    arrays: Mapping[str, NDArray[Any]]
    sha256: str


def encode(about: About, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    whole = {name: array.copy(order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(whole, {_ENTRY: msgspec.json.encode(about).decode()})


def decode(data: bytes, kind: type[A], name: str) -> Stored[A]:
    """`name` says in an error where the bytes came from."""
    try:
        arrays = safetensors.numpy.load(data)
        header = msgspec.json.decode(data[8 : 8 + int.from_bytes(data[:8], "little")], type=_Header)
        description = header.metadata[_ENTRY].encode()
        found = msgspec.json.decode(description, type=_Format).format
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError):
        raise Refused("bad-model", f"{name} is not a Wayseal model, or is damaged") from None
    if found != (wanted := kind.__struct_config__.tag):
        raise Refused("bad-model", f"{name} is a model in the format {found}, and {wanted} is needed here")
    return Stored(decode_json(description, kind, f"model {name}"), arrays, sha256(data).hexdigest())


def save(path: StrPath, about: About, arrays: Mapping[str, NDArray[Any]]) -> str:
    """Write a file that only its owner can read, and return its SHA-256."""
    data = encode(about, arrays)
    write_private(Path(path), data)
    return sha256(data).hexdigest()


def load(path: StrPath, kind: type[A]) -> Stored[A]:
    return decode(read_small(path, "a model", MAX_MODEL_BYTES), kind, str(path))
