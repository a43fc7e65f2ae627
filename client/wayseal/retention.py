"""Retention."""

from wayseal.parts import Parts
from wayseal.twin import Twin


class Retention:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts


class BlockingRetention(Twin):
    pass
