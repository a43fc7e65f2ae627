"""Governance."""

from wayseal.parts import Parts
from wayseal.twin import Twin


class Governance:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts


class BlockingGovernance(Twin):
    pass
