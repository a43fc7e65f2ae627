"""Gas schedule 1. A node of the syntax tree costs 1 unless it is named here; operands' sizes cost more on top.

A unit is meant to buy about as much time as the simplest node takes, and at most some 20 bytes of memory.
"""

from wayseal_contracts.language.tokens import MAX_TOKENS

BLOCK = 2
OPERATOR = 2
SLOW_OPERATOR = 10
"""On top, where the operands are not both integers."""
POWER = 30
CONTAINER = 6
ITEM = 4
"""For each item that is looked at singly: compared, weighed, or drawn from an iterator."""
KEY = 14
"""For each part of a dict's key that is not plain text."""
FUNCTION = 8
NATIVE = 14
CONVERSION = 16
"""For each value that is turned into text, or crosses the contract's boundary."""

CHARACTERS_PER_GAS = 4
ITEMS_PER_GAS = 2
"""Where they are copied in bulk."""

ENTRY = 600
ARGUMENT_BYTE = 12
READ = 200
SCAN = 600
ROW = 80
"""For a built-in's scan of the store. A map's scan pays for each page and row as a read."""
WRITE = 400
EVENT = 300
KEPT_BYTE = 4
"""For each byte of a write, an event or a result, which nodes keep."""
SIGNATURE = 3000
LOOKUP = 2000

CONSTANTS = 50_000
"""What a contract may use to work out its constants."""


def compilation(source_bytes: int) -> int:
    return CONSTANTS + 6 * source_bytes + 100 * min(source_bytes, MAX_TOKENS)
