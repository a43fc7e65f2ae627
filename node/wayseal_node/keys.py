"""A node's private keys. None of them opens any payload."""

from collections.abc import Mapping, Sequence

from wayseal_protocol.charter import Node, Seat
from wayseal_protocol.keys import SeedSigner, derive
from wayseal_protocol.wire import CHAINS, Chain


class NodeKeys:
    """One generation of keys, all from one seed."""

    def __init__(self, seed: bytes) -> None:
        self.identity = SeedSigner(derive(seed, b"node"))
        self.tls_seed = derive(seed, b"tls")
        self.tls_key = SeedSigner(self.tls_seed).public_key
        self.logs = {chain: SeedSigner(derive(seed, b"log/" + chain.encode())) for chain in CHAINS}
        self.witnesses = {chain: SeedSigner(derive(seed, b"witness/" + chain.encode())) for chain in CHAINS}

    def entry(self, name: str, organisation: str, address: str, voting: Mapping[Chain, bool]) -> Node:
        """The node's entry for a charter. `voting` has the chains that it hosts."""
        seats = {
            chain: Seat(votes, self.logs[chain].public_key, self.witnesses[chain].public_key)
            for chain, votes in voting.items()
        }
        return Node(name, organisation, address, self.identity.public_key, self.tls_key, seats)


class Keyring:
    """Every generation that the node holds, oldest first. The charter says which is in use."""

    def __init__(self, generations: Sequence[NodeKeys]) -> None:
        self.generations = list(generations)

    def of(self, entry: Node | None) -> NodeKeys | None:
        return next((keys for keys in self.generations if entry and keys.identity.public_key == entry.key), None)
