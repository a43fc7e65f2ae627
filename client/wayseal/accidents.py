"""Accidents."""

from wayseal.parts import Parts
from wayseal.twin import Twin


class Accidents:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts


class BlockingAccidents(Twin):
    pass
