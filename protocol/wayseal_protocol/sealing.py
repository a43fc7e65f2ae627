"""Sealing to a public key: HPKE with ML-KEM-768 and X25519 for a secret, Cobblestone-256 for the data under it."""

import secrets
from typing import Annotated

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import mlkem, x25519
from msgspec import Meta

from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.keys import SEED_BYTES, derive
from wayseal_protocol.wire import Bytes

MLKEM768_X25519 = b"\x02"
_MLKEM_BYTES = 1184
_KEY_BYTES = 1 + _MLKEM_BYTES + 32
_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)

SealingKey = Annotated[bytes, Meta(min_length=_KEY_BYTES, max_length=_KEY_BYTES)]


def unreadable() -> Unproved:
    return Unproved("unreadable", "the sealed data does not open with its key")


class Opener:
    """The private half of a sealing key."""

    def __init__(self, seed: bytes) -> None:
        self.seed = seed
        lattice = mlkem.MLKEM768PrivateKey.from_seed_bytes(derive(seed, b"ml-kem-768", 64))
        curve = x25519.X25519PrivateKey.from_private_bytes(derive(seed, b"x25519"))
        self._key = hpke.MLKEM768X25519PrivateKey(lattice, curve)
        self.public_key = (
            MLKEM768_X25519 + lattice.public_key().public_bytes_raw() + curve.public_key().public_bytes_raw()
        )

    def open_capsule(self, capsule: bytes, context: bytes) -> bytes:
        try:
            secret = _SUITE.decrypt(capsule, self._key, context)
        except (InvalidTag, ValueError):
            raise unreadable() from None
        if len(secret) != SEED_BYTES:
            raise unreadable()
        return secret


def new_capsule(public_key: bytes, context: bytes) -> tuple[bytes, bytes]:
    """A fresh secret, and the capsule from which only the key's holder can get it."""
    secret = secrets.token_bytes(SEED_BYTES)
    if public_key[:1] != MLKEM768_X25519:
        raise Refused("bad-key", "the sealing key is of an unknown algorithm")
    try:
        key = hpke.MLKEM768X25519PublicKey(
            mlkem.MLKEM768PublicKey.from_public_bytes(public_key[1 : 1 + _MLKEM_BYTES]),
            x25519.X25519PublicKey.from_public_bytes(public_key[1 + _MLKEM_BYTES :]),
        )
        return secret, _SUITE.encrypt(secret, key, context)
    except ValueError as error:
        raise Refused("bad-key", f"the sealing key is not valid: {error}") from None


def encrypt(key: bytes, context: bytes, data: Bytes) -> bytes:
    encryptor = Cobblestone256Encryptor(key, context)
    return encryptor.update(data) + encryptor.finalize()


def decrypt(key: bytes, context: bytes, data: Bytes) -> bytes:
    decryptor = Cobblestone256Decryptor(key, context)
    try:
        return decryptor.update(data) + decryptor.finalize()
    except InvalidTag:
        raise unreadable() from None
