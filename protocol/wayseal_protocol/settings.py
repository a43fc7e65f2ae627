"""The TOML files that people edit: a profile's settings and a node's configuration."""

import tomllib
from typing import TypeVar

import msgspec

from wayseal_protocol.errors import Refused
from wayseal_protocol.formats import unknown_format
from wayseal_protocol.wire import in_words

T = TypeVar("T")

_FORMAT = 1


def write_settings(settings: msgspec.Struct) -> bytes:
    return msgspec.toml.encode({"format": _FORMAT} | msgspec.to_builtins(settings))


def read_settings(contents: bytes, shape: type[T], file: object, code: str) -> T:
    """A file that was written by hand with no `format` is of the first."""
    try:
        table = tomllib.loads(contents.decode("utf-8-sig"))
        if (format := table.pop("format", 1)) != _FORMAT:
            raise unknown_format(str(file), format, _FORMAT)
        return msgspec.convert(table, shape)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeDecodeError) as error:
        raise Refused(code, f"{file}: {in_words(error)}") from None
