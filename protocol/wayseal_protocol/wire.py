"""MessagePack structs that are validated as they decode."""

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from wayseal_protocol.errors import Refused
from wayseal_protocol.formats import refuse_other_format
from wayseal_protocol.limits import MAX_TIME_MS

T = TypeVar("T")
Bytes = bytes | bytearray | memoryview

NAME_PATTERN = r"\A[a-z0-9][a-z0-9._-]{0,63}\Z"
_PORT = "[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]"
ADDRESS_PATTERN = r"\A([A-Za-z0-9.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\]):" + rf"({_PORT})\Z"
_FORMS = {
    NAME_PATTERN: "a name of 1 to 64 small letters, digits, dots, dashes or underscores",
    ADDRESS_PATTERN: "HOST:PORT, with a port from 1 to 65535",
}

Chain = Literal["key", "notary"]
CHAINS: tuple[Chain, ...] = ("key", "notary")

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
Nonce = Annotated[bytes, Meta(min_length=16, max_length=16)]
Count = Annotated[int, Meta(ge=0, le=1 << 62)]
TimeMs = Annotated[int, Meta(ge=0, le=MAX_TIME_MS)]


class Wire(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True, gc=False):
    """A struct that travels as an array of its fields, in order."""


encode: Callable[[object], bytes] = msgspec.msgpack.Encoder().encode


@cache
def _decoder(shape: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(shape)


def decode(data: Bytes | msgspec.Raw, shape: type[T], what: str) -> T:
    """Decode `data` as `shape`, or refuse it as a malformed `what`."""
    try:
        value: T = _decoder(shape).decode(data)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        refuse_other_format(data, shape, what, msgspec.msgpack.decode)
        raise Refused("malformed", f"malformed {what}: {error}") from None
    return value


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def in_words(error: Exception) -> str:
    """A validation error, for a person who has edited a file."""
    message = str(error)
    for pattern, form in _FORMS.items():
        message = message.replace(f"`str` matching regex {pattern!r}", form)
    return message


def decode_json(text: bytes, shape: type[T], what: str) -> T:
    """Like `decode`, for the JSON files that people handle."""
    text = text.removeprefix(BOM_UTF8)
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        refuse_other_format(text, shape, what, msgspec.json.decode)
        raise Refused("malformed", f"malformed {what}: {in_words(error)}") from None


def encode_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
