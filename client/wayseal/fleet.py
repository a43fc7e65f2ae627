"""Fleet."""

from wayseal.parts import Parts
from wayseal.twin import Twin


class Fleet:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts


class BlockingFleet(Twin):
    pass
