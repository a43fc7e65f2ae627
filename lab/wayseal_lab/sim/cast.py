"""The organisations, members and nodes of every run. All their keys come from their names."""

from functools import cache
from hashlib import sha256

from wayseal_node.keys import NodeKeys
from wayseal_protocol.amendment import first_charter
from wayseal_protocol.charter import Node, Organisation, OrganisationRole, SignedCharter
from wayseal_protocol.keys import SeedSigner, Signer
from wayseal_protocol.transaction import Transaction, sign_call
from wayseal_protocol.wire import CHAINS, Chain, encode

CHAIN: Chain = "key"
ORGANISATIONS: tuple[OrganisationRole, ...] = ("platform", "enterprise")
"""Each has an admin, and one member of the same name."""


def node_name(number: int) -> str:
    return f"n{number}"


@cache
def signer(name: str) -> Signer:
    return SeedSigner(sha256(name.encode()).digest())


def admin(organisation: str) -> Signer:
    return signer(f"admin@{organisation}")


@cache
def node_keys(name: str, generation: int = 0) -> NodeKeys:
    return NodeKeys(sha256(f"{name}/{generation}".encode()).digest())


def node_entry(name: str, generation: int = 0, *, voting: bool = True) -> Node:
    return node_keys(name, generation).entry(name, ORGANISATIONS[0], f"{name}.invalid:1", dict.fromkeys(CHAINS, voting))


def signed_by_all(draft: SignedCharter) -> SignedCharter:
    return SignedCharter(draft.text, tuple((name, draft.sign(admin(name))) for name in ORGANISATIONS))


@cache
def genesis(nodes: int) -> SignedCharter:
    organisations = [Organisation(role, role, admin(role).public_key) for role in ORGANISATIONS]
    entries = [node_entry(node_name(number + 1)) for number in range(nodes)]
    return signed_by_all(first_charter("simulated", [*organisations, *entries], bytes(32), {}))


class Pen:
    """Signs the calls of one run, each with the next nonce."""

    def __init__(self, network: bytes) -> None:
        self.network = network
        self._count = 0

    def sign(self, by: Signer, function: str, *arguments: object, payload: bytes | None = None) -> Transaction:
        """`function` is "contract.function"."""
        self._count += 1
        contract, _, name = function.partition(".")
        return sign_call(by, self.network, CHAIN, contract, name, encode(arguments), payload, self._count.to_bytes(16))
