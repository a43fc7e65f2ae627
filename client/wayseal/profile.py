"""A profile: one identity's keys, the genesis file, and where the nodes are."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from wayseal.files import StrPath, read_small, write_private, write_public
from wayseal_protocol import keyfile
from wayseal_protocol.charter import Address, Document, SignedCharter, read_genesis
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.facts import Card
from wayseal_protocol.keys import SEED_BYTES, SeedSigner, Signer, derive
from wayseal_protocol.sealing import Opener
from wayseal_protocol.settings import read_settings, write_settings
from wayseal_protocol.trust import Transitions, Trust
from wayseal_protocol.wire import Name, Wire, decode, decode_json, encode, encode_json

_SETTINGS, _KEY, _GENESIS, _TRANSITIONS = "profile.toml", "identity.key", "genesis.json", "transitions"


class _Settings(Document, frozen=True, omit_defaults=True):
    name: str
    addresses: dict[Name, Address] = msgspec.field(default_factory=dict)
    """Where to reach nodes, if not at the address that the charter gives."""


class _SavedTrust(Wire, frozen=True):
    format: Literal[1]
    transitions: Transitions


def load_genesis(path: StrPath) -> SignedCharter:
    return read_genesis(read_small(path, "a genesis file"))


class _CardFile(Document, frozen=True):
    format: Literal[1]
    card: Card


def write_card(path: Path, card: Card) -> None:
    write_public(path, encode_json(_CardFile(1, card)))


def read_card(path: StrPath) -> Card:
    return decode_json(read_small(path, "a card"), _CardFile, "card").card


class Profile:
    def __init__(self, path: StrPath, *, passphrase: str | None = None, signer: Signer | None = None) -> None:
        """With `signer`, such as a key in hardware, the key file serves only to open what is sealed to the identity."""
        self.path = Path(path)
        file = self.path / _SETTINGS
        if not file.is_file():
            raise Refused("not-a-profile", f"{self.path} is not a profile: it has no {_SETTINGS}")
        settings = read_settings(file.read_bytes(), _Settings, file, "bad-profile")
        self.name, self.addresses = settings.name, settings.addresses
        passphrase = passphrase or os.environ.get(keyfile.PASSPHRASE_VARIABLE)
        self._seed = keyfile.unlock(read_small(self.path / _KEY, "a key file"), passphrase, self.path / _KEY)
        self.signer = signer or SeedSigner(derive(self._seed, b"sign"))

    @classmethod
    def create(
        cls,
        path: StrPath,
        name: str,
        genesis: SignedCharter | None,
        *,
        passphrase: str | None = None,
        addresses: Mapping[str, str] | None = None,
    ) -> "Profile":
        """Make new keys. A founding admin's keys come before the genesis file, which is added by `set_genesis`."""
        folder = Path(path)
        if folder.exists() and any(folder.iterdir()):
            raise Refused("exists", f"{folder} is not empty; a new profile needs a folder of its own")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(folder / _KEY, keyfile.lock(secrets.token_bytes(SEED_BYTES), passphrase))
        write_public(folder / _SETTINGS, write_settings(_Settings(name, dict(addresses or {}))))
        profile = cls(folder, passphrase=passphrase)
        if genesis:
            profile.set_genesis(genesis)
        return profile

    def set_genesis(self, genesis: SignedCharter) -> None:
        write_public(self.path / _GENESIS, genesis.to_file(), force=True)

    def set_passphrase(self, passphrase: str | None) -> None:
        write_private(self.path / _KEY, keyfile.lock(self._seed, passphrase), force=True)

    @cached_property
    def genesis(self) -> SignedCharter:
        if not (self.path / _GENESIS).is_file():
            raise Refused("no-genesis", f"copy the network's genesis file to {self.path / _GENESIS}")
        return load_genesis(self.path / _GENESIS)

    @cached_property
    def opener(self) -> Opener:
        return Opener(derive(self._seed, b"seal"))

    def card(self) -> Card:
        """What an admin needs to enrol this identity."""
        return Card.sign(self.genesis.digest, self.name, self.signer, self.opener.public_key)

    def load_trust(self) -> Trust:
        """The saved changes of the node set are only a head start. They are verified again, and nodes have them too."""
        trust = Trust(self.genesis)
        with suppress(FileNotFoundError, WaysealError):
            trust.learn(decode((self.path / _TRANSITIONS).read_bytes(), _SavedTrust, "transitions").transitions)
        return trust


def save_trust(profile: Path, trust: Trust) -> None:
    with suppress(OSError, Refused):
        write_public(profile / _TRANSITIONS, encode(_SavedTrust(1, trust.transitions)))
