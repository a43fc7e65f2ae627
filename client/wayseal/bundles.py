"""Bundles."""

from wayseal.parts import Parts
from wayseal.twin import Twin


class Bundles:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts


class BlockingBundles(Twin):
    pass
