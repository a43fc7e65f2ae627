"""What one call may still use, and how it fails."""

from typing import Any

from wayseal_contracts.vm.prices import CHARACTERS_PER_GAS, ITEMS_PER_GAS

MAX_LEVELS = 600
"""Of syntax, summed over the calls in progress. A level takes at most one frame of the host's stack."""
MAX_FUNCTION_LEVELS = 80


class Fault(Exception):
    """The contract's own failure. Any other exception is the host's, and must never become a result."""

    def __init__(self, code: str, message: str) -> None:
        self.code = code
        self.message = message
        self.line = 0
        self.is_placed = False

    def at(self, line: int) -> "Fault":
        """The innermost line is the one that counts."""
        if not self.is_placed:
            self.line, self.is_placed = line, True
        return self


def out_of_gas() -> Fault:
    return Fault("out-of-gas", "the call ran out of gas")


def too_deep() -> Fault:
    return Fault("too-deep", "calls are nested too deeply")


class Meter:
    __slots__ = ("changed", "gas", "holes", "levels")

    def __init__(self, gas: int) -> None:
        self.gas = gas
        """What is left."""
        self.levels = 0
        self.changed: dict[int, Any] = {}
        """By id, the lists and dicts that were added to. Every cycle runs through one."""
        self.holes: dict[int, int] = {}
        """By id of a dict: how many keys have been deleted from it."""

    def charge(self, gas: int) -> None:
        self.gas -= gas
        if self.gas < 0:
            raise out_of_gas()

    def charge_copy(self, like: object, length: int) -> None:
        """For a text or a sequence of that length."""
        self.charge(length // (CHARACTERS_PER_GAS if type(like) in (str, bytes) else ITEMS_PER_GAS))

    def release(self) -> None:
        """Free the call's memory now: the host's collector counts objects, not bytes, and may be long in coming."""
        for container in self.changed.values():
            container.clear()
        self.changed.clear()
