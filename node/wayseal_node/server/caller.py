"""Whoever has proved a key to this node."""

from typing import NamedTuple

from wayseal_contracts.builtin import register
from wayseal_node.store.reader import Reader
from wayseal_protocol.charter import Node
from wayseal_protocol.facts import Identity


class Caller(NamedTuple):
    key: bytes
    node: Node | None

    def identity(self, reader: Reader) -> Identity:
        """Looked up for every read, so that a revocation also ends the sessions that are open."""
        if self.node:
            return Identity(f"node@{self.node.name}", self.node.organisation, "node", self.key)
        return register.identify(reader.state(), self.key)
