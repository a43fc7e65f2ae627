"""Founding a network on one machine: every organisation's keys, the nodes' folders and the genesis file."""

import random
import secrets
import socket
from collections.abc import Mapping
from pathlib import Path

from wayseal.files import write_public
from wayseal.founding import new_organisation
from wayseal.profile import Profile
from wayseal_node.enlist import init_node
from wayseal_protocol.amendment import first_charter, read_entry
from wayseal_protocol.charter import OrganisationRole, SignedCharter
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import CHAINS, Chain

ORGANISATIONS: tuple[OrganisationRole, ...] = ("platform", "enterprise", "regulator", "insurer")
"""A local network has one of each role, named after it."""

# Below the range from which systems give out ports, so that no connection takes a stopped node's.
_PORTS = range(10_000, 32_000)


def free_addresses(count: int) -> list[str]:
    addresses = []
    for port in random.SystemRandom().sample(_PORTS, 2000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        addresses.append(f"127.0.0.1:{port}")
        if len(addresses) == count:
            return addresses
    raise Refused("no-ports", "no free loopback port could be found")


def admin_folder(path: Path, organisation: str) -> Path:
    return path / "profiles" / f"{organisation}-admin"


def new_node(
    path: Path,
    number: int,
    address: str,
    voting: Mapping[Chain, bool],
    genesis: SignedCharter | None = None,
    addresses: Mapping[str, str] | None = None,
) -> Path:
    """The organisations take turns. Returns the file with the node's entry."""
    name, organisation = f"node-{number}", ORGANISATIONS[(number - 1) % len(ORGANISATIONS)]
    return init_node(path / "nodes" / name, name, organisation, address, address, voting, genesis, None, addresses)


def found(path: Path, node_count: int) -> None:
    """The genesis file is written last, so its presence means that the rest is whole."""
    entries = [new_organisation(admin_folder(path, name), name, name) for name in ORGANISATIONS]
    for number, address in enumerate(free_addresses(node_count), 1):
        entries.append(new_node(path, number, address, dict.fromkeys(CHAINS, True)))
    genesis = first_charter(
        "local", [read_entry(file.read_bytes(), "entry") for file in entries], secrets.token_bytes(32), {}
    )
    admins = {name: Profile(admin_folder(path, name)) for name in ORGANISATIONS}
    for name, admin in admins.items():
        genesis = genesis.with_signature(name, genesis.sign(admin.signer))
    for folder in (*(entry.parent for entry in entries), path):
        write_public(folder / "genesis.json", genesis.to_file())
