"""A contract's declared storage."""

from typing import Generic, TypeVar

import msgspec

from wayseal_contracts.keycode import KeyPart, encode_key, prefix_end
from wayseal_contracts.state import State
from wayseal_protocol.wire import encode

V = TypeVar("V")


class Table(Generic[V]):
    """An ordered map from tuples to values of one type. With the empty tuple as its key, it is a variable."""

    def __init__(self, contract: str, name: str, shape: type[V]) -> None:
        self.prefix = encode_key((contract, name))
        self._decode = msgspec.msgpack.Decoder(shape).decode

    def get(self, state: State, *key: KeyPart) -> V | None:
        value = state.get(encode_key(key, self.prefix))
        return None if value is None else self._decode(value)

    def set(self, state: State, key: tuple[KeyPart, ...], value: V) -> None:
        state.set(encode_key(key, self.prefix), encode(value))

    def delete(self, state: State, *key: KeyPart) -> None:
        state.set(encode_key(key, self.prefix), None)

    def scan(self, state: State, group: tuple[KeyPart, ...], start: bytes, limit: int) -> list[tuple[bytes, V]]:
        """Rows whose keys begin with `group`, each with the encoded rest of its key, from the rest `start` on."""
        prefix = encode_key(group, self.prefix)
        rows = state.scan(prefix + start, prefix_end(prefix), limit)
        return [(key[len(prefix) :], self._decode(value)) for key, value in rows]
