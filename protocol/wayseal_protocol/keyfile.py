"""The contents of a private key file: one seed, in the clear or under a passphrase."""

import secrets
import unicodedata
from typing import Literal

import msgspec
from nacl.exceptions import CryptoError
from nacl.pwhash import argon2id
from nacl.secret import SecretBox

from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import SEED_BYTES
from wayseal_protocol.wire import Nonce, decode_json, encode_json

PASSPHRASE_VARIABLE = "WAYSEAL_PASSPHRASE"

# Part of format 1: changing either needs a new format.
_ARGON2_PASSES = 3
_ARGON2_BYTES = 64 << 20


class _KeyFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    seed: bytes
    salt: Nonce | None


def _box(passphrase: str, salt: bytes) -> SecretBox:
    # Keyboards on different systems compose the same accented letter differently.
    typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return SecretBox(argon2id.kdf(SecretBox.KEY_SIZE, typed, salt, _ARGON2_PASSES, _ARGON2_BYTES))


def lock(seed: bytes, passphrase: str | None) -> bytes:
    if not passphrase:
        return encode_json(_KeyFile(1, seed, None))
    salt = secrets.token_bytes(argon2id.SALTBYTES)
    return encode_json(_KeyFile(1, bytes(_box(passphrase, salt).encrypt(seed)), salt))


def is_locked(contents: bytes, name: object = "") -> bool:
    return decode_json(contents, _KeyFile, f"key file {name}".rstrip()).salt is not None


def unlock(contents: bytes, passphrase: str | None, name: object = "") -> bytes:
    """`name` says in a message which file is malformed."""
    what = f"key file {name}".rstrip()
    file = decode_json(contents, _KeyFile, what)
    if file.salt is None:
        if len(file.seed) != SEED_BYTES:
            raise Refused("malformed", f"malformed {what}: the seed is not {SEED_BYTES} bytes")
        return file.seed
    if not passphrase:
        raise Refused("passphrase-needed", f"the key is locked: give its passphrase in {PASSPHRASE_VARIABLE}")
    try:
        return _box(passphrase, file.salt).decrypt(file.seed)
    except CryptoError:
        raise Refused("wrong-passphrase", "the passphrase does not open the key") from None
