"""The key chain's payloads: an order's terms and keys, sealed to named members."""

from typing import Literal

from wayseal_protocol.errors import Refused
from wayseal_protocol.sealing import Opener, decrypt, encrypt, new_capsule
from wayseal_protocol.wire import Hash, Wire, decode, encode

_CONTEXT = b"wayseal/parcel"


class Contents(Wire, frozen=True):
    terms: str | None = None
    order_seed: Hash | None = None
    """Opens every batch of the order."""
    batch_keys: tuple[tuple[Hash, Hash], ...] = ()
    """By transaction id. Each opens one batch."""


class _Sealed(Wire, frozen=True):
    capsule: bytes
    ciphertext: bytes


class _Parcel(Wire, frozen=True):
    format: Literal[1]
    recipients: dict[str, _Sealed]


def seal_parcel(network: bytes, recipients: list[tuple[str, bytes, Contents]]) -> bytes:
    """Seal, for each member's name and sealing key, what that member is to get."""
    sealed = {}
    for name, sealing_key, contents in recipients:
        secret, capsule = new_capsule(sealing_key, _CONTEXT + network)
        sealed[name] = _Sealed(capsule, encrypt(secret, _CONTEXT, encode(contents)))
    return encode(_Parcel(1, sealed))


def open_parcel(network: bytes, parcel: bytes, name: str, opener: Opener) -> Contents:
    sealed = decode(parcel, _Parcel, "parcel").recipients.get(name)
    if sealed is None:
        raise Refused("no-access", f"the parcel holds nothing for {name}")
    secret = opener.open_capsule(sealed.capsule, _CONTEXT + network)
    return decode(decrypt(secret, _CONTEXT, sealed.ciphertext), Contents, "parcel")
