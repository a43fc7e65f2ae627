"""Founding a network on one machine: every organisation's keys, the nodes' folders and the genesis file."""

import random
import secrets
import socket
from pathlib import Path

from wayseal.files import write_public
from wayseal.profile import Profile
from wayseal_node.config import Config
from wayseal_node.home import Home
from wayseal_protocol.charter import RULES, Charter, Organisation, OrganisationRole, SignedCharter
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import CHAINS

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


def found(path: Path, node_count: int) -> None:
    """The genesis file is written last, so its presence means that the rest is whole."""
    admins = {name: Profile.create(admin_folder(path, name), f"admin@{name}", None) for name in ORGANISATIONS}
    homes, nodes = [], []
    for index, address in enumerate(free_addresses(node_count)):
        name = f"node-{index + 1}"
        home, keys = Home.create(path / "nodes" / name, Config(name, address))
        homes.append(home)
        nodes.append(keys.entry(name, ORGANISATIONS[index % len(ORGANISATIONS)], address, dict.fromkeys(CHAINS, True)))
    organisations = tuple(Organisation(name, name, admin.signer.public_key) for name, admin in admins.items())
    genesis = SignedCharter.draft(Charter(1, "local", 0, secrets.token_bytes(32), RULES, organisations, tuple(nodes)))
    for name, admin in admins.items():
        genesis = genesis.with_signature(name, genesis.sign(admin.signer))
    for admin in admins.values():
        admin.set_genesis(genesis)
    for file in (*(home.genesis_file for home in homes), path / "genesis.json"):
        write_public(file, genesis.to_file())
