"""Remembers Ed25519's answers while the simulator runs, since every simulated node asks the same questions.

Signing is a pure function, and a signature just made with a key verifies under it. Anything else is really checked.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from nacl import bindings

_MAX_REMEMBERED = 20_000
_SEED_BYTES = 32


class _Remembering:
    crypto_sign_seed_keypair = staticmethod(bindings.crypto_sign_seed_keypair)

    def __init__(self) -> None:
        self._signed: dict[tuple[bytes, bytes], bytes] = {}
        self._opened: dict[tuple[bytes, bytes], bytes] = {}

    def crypto_sign(self, message: bytes, secret: bytes) -> bytes:
        signed = self._signed.get((message, secret))
        if signed is None:
            if len(self._signed) >= _MAX_REMEMBERED:
                self._signed.clear()
                self._opened.clear()
            signed = self._signed[message, secret] = bindings.crypto_sign(message, secret)
            self._opened[signed, secret[_SEED_BYTES:]] = message
        return signed

    def crypto_sign_open(self, signed: bytes, public: bytes) -> bytes:
        return self._opened.get((signed, public)) or bindings.crypto_sign_open(signed, public)


_remembering = _Remembering()


@contextmanager
def remembered_signatures() -> Iterator[None]:
    with patch("wayseal_protocol.keys.bindings", _remembering):
        yield
