"""Storage keys as bytes that sort like the keys, and of which no whole key is a prefix of an unrelated one."""

from collections.abc import Iterable
from functools import lru_cache

KeyPart = str | bytes | int

_BYTES, _TEXT, _INTEGER = b"\x01", b"\x02", b"\x03"
_INTEGER_OFFSET = 1 << 63


def _escaped(tag: bytes, data: bytes) -> bytes:
    return b"%b%b\x00\x00" % (tag, data.replace(b"\x00", b"\x00\xff"))


@lru_cache(maxsize=4096)
def _text(part: str) -> bytes:
    """Cached, since most texts name the same few orders and vehicles."""
    return _escaped(_TEXT, part.encode())


def encode_key(parts: Iterable[KeyPart], key: bytes = b"") -> bytes:
    """The parts, after those that `key` already has. Integers must fit 64 bits with sign."""
    for part in parts:
        if isinstance(part, str):
            key += _text(part)
        elif isinstance(part, bytes):
            key += _escaped(_BYTES, part)
        else:
            key += _INTEGER + (part + _INTEGER_OFFSET).to_bytes(8)
    return key


def decode_key(key: bytes) -> tuple[KeyPart, ...]:
    parts: list[KeyPart] = []
    while key:
        tag, key = key[:1], key[1:]
        if tag == _INTEGER:
            parts.append(int.from_bytes(key[:8]) - _INTEGER_OFFSET)
            key = key[8:]
        else:
            escaped, _, key = key.partition(b"\x00\x00")
            data = escaped.replace(b"\x00\xff", b"\x00")
            parts.append(data.decode() if tag == _TEXT else data)
    return tuple(parts)


def prefix_end(prefix: bytes) -> bytes:
    """A key above all that start with these whole parts."""
    return prefix + b"\xff"
