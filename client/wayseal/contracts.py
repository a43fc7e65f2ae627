"""Contracts."""

from wayseal.parts import Parts
from wayseal.twin import Twin


class Contracts:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts


class BlockingContracts(Twin):
    pass
