"""A block before it is executed: what one Raft entry holds."""

from collections.abc import Iterable

from wayseal_consensus.messages import Entry
from wayseal_protocol.transaction import Transaction
from wayseal_protocol.wire import Chain, TimeMs, Wire

EPOCH_SHIFT = 40
"""An epoch's Raft terms start at its number shifted by this, above all of the epoch before."""

TRANSACTION_WEIGHT = 4096
"""Checking and executing a transaction takes about as long as moving this many bytes."""


class Proposal(Wire, frozen=True):
    time_ms: TimeMs
    transactions: list[Transaction]


BlockEntry = Entry[Proposal]


def weight_of(transactions: Iterable[Transaction]) -> int:
    return sum([TRANSACTION_WEIGHT + len(each.header) + len(each.payload or b"") for each in transactions])


def are_light(chain: Chain, transactions: Iterable[Transaction]) -> bool:
    """Whether executing them is sure to be quick: a member's contract takes no payload, so none is called."""
    return chain == "notary" and all(each.payload for each in transactions)
