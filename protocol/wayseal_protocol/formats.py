"""Telling a file or message of another version from one that is malformed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

import msgspec

from wayseal_protocol.errors import Refused


class _Versioned(msgspec.Struct):
    format: int | str


class _VersionedArray(_Versioned, array_like=True):
    pass


def unknown_format(what: str, found: object, known: object) -> Refused:
    return Refused("unknown-format", f"{what} has format {found!r:.40}, but this Wayseal reads only {known!r}")


def refuse_other_format(data: Any, shape: Any, what: str, read: Callable[..., _Versioned]) -> None:
    """Another version may differ in any field, so the first mismatch would not name the cause."""
    if not (isinstance(shape, type) and issubclass(shape, msgspec.Struct)):
        return
    config = shape.__struct_config__
    if config.tag_field == "format":
        known: tuple[object, ...] = (config.tag,)
    else:
        known = get_args(shape.__annotations__.get("format"))
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if (
            known
            and (found := read(data, type=_VersionedArray if config.array_like else _Versioned).format) not in known
        ):
            raise unknown_format(f"the {what}", found, known[-1]) from None
