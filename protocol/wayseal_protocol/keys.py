"""Signing keys. A public key is one byte that names its algorithm, then the key."""

from typing import Annotated, Protocol

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from msgspec import Meta
from nacl import bindings
from nacl.exceptions import BadSignatureError

ED25519 = b"\x01"
SEED_BYTES = 32
SIGNATURE_BYTES = 64

PublicKey = Annotated[bytes, Meta(min_length=33, max_length=33)]
Signature = Annotated[bytes, Meta(min_length=SIGNATURE_BYTES, max_length=SIGNATURE_BYTES)]

_SHA256 = SHA256()


class Signer(Protocol):
    """All that Wayseal asks of a signing key, so that one kept in hardware can stand in."""

    @property
    def public_key(self) -> bytes:
        """The byte 0x01, then the 32 bytes of the Ed25519 key."""

    def sign(self, message: bytes) -> bytes:
        """The 64-byte Ed25519 signature of `message`."""


class SeedSigner:
    """A signing key held in memory."""

    def __init__(self, seed: bytes) -> None:
        public, self._secret = bindings.crypto_sign_seed_keypair(seed)
        self.public_key = ED25519 + public

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[:SIGNATURE_BYTES]


def is_signed(public_key: bytes, message: bytes, signature: bytes) -> bool:
    if public_key[:1] != ED25519 or len(public_key) != 33 or len(signature) != SIGNATURE_BYTES:
        return False
    try:
        bindings.crypto_sign_open(signature + message, public_key[1:])
    except BadSignatureError:
        return False
    return True


def derive(secret: bytes, purpose: bytes, length: int = SEED_BYTES) -> bytes:
    """An independent key for each purpose, from a uniformly random secret."""
    return HKDFExpand(_SHA256, length, b"wayseal/v1/" + purpose).derive(secret)
