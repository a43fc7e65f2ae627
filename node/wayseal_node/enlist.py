"""Making a node, or its next keys, with the public entry that the organisations put in the charter."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from wayseal_node.config import Config
from wayseal_node.home import Home, write_synced
from wayseal_node.keys import NodeKeys
from wayseal_protocol.amendment import read_entry, write_entry
from wayseal_protocol.charter import Node, SignedCharter
from wayseal_protocol.errors import Refused
from wayseal_protocol.keyfile import PASSPHRASE_VARIABLE
from wayseal_protocol.wire import Chain, in_words

_ENTRY = "entry.json"


def init_node(
    path: Path,
    name: str,
    organisation: str,
    address: str,
    listen: str,
    voting: Mapping[Chain, bool],
    genesis: SignedCharter | None = None,
    passphrase: str | None = None,
    addresses: Mapping[str, str] | None = None,
) -> Path:
    """Returns the entry's file."""
    try:
        config = msgspec.convert({"name": name, "listen": listen, "addresses": addresses or {}}, Config)
        msgspec.convert(msgspec.to_builtins(NodeKeys(bytes(32)).entry(name, organisation, address, voting)), Node)
    except msgspec.ValidationError as error:
        raise Refused("bad-config", f"cannot make the node: {in_words(error)}") from None
    home, keys = Home.create(path, config, passphrase)
    if genesis:
        write_synced(home.genesis_file, genesis.to_file())
    write_synced(path / _ENTRY, write_entry(keys.entry(name, organisation, address, voting)))
    return path / _ENTRY


def entry_of(path: Path) -> Node:
    file = Home(path).path / _ENTRY
    entry = read_entry(file.read_bytes(), str(file))
    if not isinstance(entry, Node):
        raise Refused("malformed", f"{file} is not a node's entry")
    return entry


def add_keys(path: Path, passphrase: str | None) -> Path:
    """All of a node's keys have one passphrase, so that it can load the new ones while it runs."""
    home, old = Home(path), entry_of(path)
    passphrase = (passphrase or os.environ.get(PASSPHRASE_VARIABLE)) if home.keys_are_locked() else None
    if home.key_files():
        home.keyring(passphrase)
    voting = {chain: seat.voting for chain, seat in old.seats.items()}
    write_synced(
        home.path / _ENTRY,
        write_entry(home.add_keys(passphrase).entry(old.name, old.organisation, old.address, voting)),
    )
    return home.path / _ENTRY
