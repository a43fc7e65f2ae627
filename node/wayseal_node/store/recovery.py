"""Reading the journal back at start: executing what is committed, and telling a torn write from damage."""

from typing import NamedTuple

from wayseal_consensus.messages import Entry
from wayseal_node.errors import Damage
from wayseal_node.proposal import BlockEntry, Proposal
from wayseal_node.store import schema
from wayseal_node.store.frames import BadFrame, Frame, Place, has_blank_sector
from wayseal_node.store.journal import Journal
from wayseal_node.store.ledger import Ledger
from wayseal_protocol.transaction import Transaction, read_header

_RECENT_BLOCKS = 50_000
"""More than two of LevelDB's write buffers can hold."""


class Placed(NamedTuple):
    """Where an entry that is not yet applied lies in the journal."""

    payloads: list[Place | None]
    resume: Place
    term: int


def placements(frame: Frame) -> list[Placed]:
    last = len(frame.entries) - 1
    return [
        Placed(places, frame.end if at == last else frame.start, frame.entries[at].term)
        for at, places in enumerate(frame.payloads)
    ]


class Replayed(NamedTuple):
    tail: list[tuple[BlockEntry, Placed]]
    """The entries after the ledger's last block, which are not known to be committed."""
    cut: Place | None
    damage: str | None
    """Set if entries may be gone that this node had acknowledged."""


def check_no_hole(ledger: Ledger) -> None:
    """LevelDB does not sync one log file before it starts the next, so a power cut can keep only the later one."""
    first = max(0, ledger.tip.height - _RECENT_BLOCKS)
    rows = ledger.store.scan(schema.key(schema.BLOCK, first), schema.table_end(schema.BLOCK), _RECENT_BLOCKS + 2)
    if len(rows) != ledger.tip.height - first + 1:
        raise Damage("blocks are missing from the middle of the ledger")


def _with_payloads(journal: Journal, entry: BlockEntry, placed: Placed) -> tuple[BlockEntry, Placed]:
    """Leaves out any payload that does not match its digest."""
    transactions, places = [], []
    for transaction, place in zip(entry.data.transactions, placed.payloads, strict=True):
        named, payload = read_header(transaction.header).payload, None
        if place and named and not named.names(payload := journal.read(place, named.size)):
            payload = None
        transactions.append(Transaction(transaction.header, transaction.signature, payload))
        places.append(place if payload else None)
    return Entry(entry.term, entry.weight, Proposal(entry.data.time_ms, transactions)), placed._replace(payloads=places)


def _has_torn_payload(journal: Journal, frame: Frame) -> bool:
    for entry, placed in zip(frame.entries, placements(frame), strict=True):
        intact = _with_payloads(journal, entry, placed)[1].payloads
        for transaction, place, found in zip(entry.data.transactions, placed.payloads, intact, strict=True):
            if place and not found and (named := read_header(transaction.header).payload):
                with journal.open_segment(place.segment) as file:
                    if has_blank_sector(file, frame.start.offset, place.offset + named.size):
                        return True
    return False


def replay(journal: Journal, ledger: Ledger, signed_height: int) -> Replayed:
    """Execute every entry that the journal shows to be committed. `signed_height` is known to be."""
    tail: list[tuple[BlockEntry, Placed]] = []

    def apply_through(height: int) -> None:
        while tail and ledger.tip.height < height:
            entry, placed = _with_payloads(journal, *tail.pop(0))
            ledger.apply(entry.term, entry.data, placed.payloads, placed.resume)

    def take(frame: Frame) -> None:
        kept = frame.first - ledger.tip.height - 1
        if kept > len(tail) or (kept > 0 and tail[kept - 1][0].term != frame.previous_term):
            raise BadFrame(frame.start, torn=False)
        tail[max(0, kept) :] = list(zip(frame.entries, placements(frame), strict=True))[max(0, -kept) :]
        apply_through(frame.commit)

    cut = damage = None
    if not journal.holds(ledger.resume):
        damage = "the journal ends before the ledger's last block"
    end = journal.physical_end()
    try:
        for frame in journal.frames(ledger.resume):
            # Only the last frame can be torn, and not if the node went on to act on it.
            fresh = frame.end == end and frame.first > max(signed_height, ledger.tip.height)
            if fresh and _has_torn_payload(journal, frame):
                raise BadFrame(frame.start, torn=True)
            take(frame)
    except BadFrame as bad:
        cut = bad.place
        if not bad.torn:
            damage = f"the journal is damaged at byte {cut.offset:,} of segment {cut.segment}"
    if ledger.tip.height + len(tail) < signed_height:
        damage = damage or f"the journal ends before block {signed_height}, which this node has signed"
    # After damage the tail may hold entries that a lost frame had replaced.
    if damage is None:
        apply_through(signed_height)
    return Replayed([_with_payloads(journal, *each) for each in tail], cut, damage)
