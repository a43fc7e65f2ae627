"""A chain's transactions, for an organisation's admin. Each has had its receipt verified."""

import re
from dataclasses import dataclass

from wayseal.browse.paging import Paged, read_cursor, write_cursor
from wayseal.ledger import Ledger
from wayseal_protocol.api import ChainStatus, Find, Status
from wayseal_protocol.batch import Notarised, is_evidence
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.transaction import Header, read_header, transaction_id
from wayseal_protocol.wire import Chain, Count, encode

_PAGE_LEAVES = 64
_TRANSACTION = re.compile(r"([0-9a-f]{64})(-[0-9]+)?")


@dataclass(frozen=True)
class Recorded:
    id: str
    proved: Proved
    header: Header
    evidence: Notarised | None

    @classmethod
    def of(cls, proved: Proved) -> "Recorded":
        leaf, header = proved.leaf, read_header(proved.leaf.header)
        evidence = Notarised.read(leaf) if is_evidence(header) and not leaf.outcome.error else None
        return cls(transaction_id(leaf.header).hex(), proved, header, evidence)


async def transactions(ledger: Ledger, chain: Chain, cursor: str = "") -> Paged[Recorded]:
    """Newest first. A large block goes on over several pages."""
    stop = read_cursor(cursor, Count, 0) or await ledger.ask(Status(chain), ChainStatus, lambda status: status.size)
    start = max(0, stop - _PAGE_LEAVES)

    def check(leaves: list[Proved]) -> None:
        if not all(start <= each.proof.position < stop for each in leaves):
            raise Unproved("bad-answer", "the receipt is not for what was asked")

    leaves, _ = await ledger.find(Find(chain, "topics", "between", encode((start, stop))), check)
    return Paged([*map(Recorded.of, reversed(leaves))], write_cursor(start) if start else None)


async def transaction(ledger: Ledger, chain: Chain, id: str) -> Recorded:
    """By its own id, or by that of a record in it."""
    if not (match := _TRANSACTION.fullmatch(id.strip().lower())):
        raise Refused("bad-id", f"{id!r} is not the id of a transaction: that is 64 hex digits")
    return Recorded.of(await ledger.lookup(chain, bytes.fromhex(match[1])))
