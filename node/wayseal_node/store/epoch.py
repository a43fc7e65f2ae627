"""Writing a chain's store anew for the epoch that a recovery record opens."""

from contextlib import closing

from wayseal_consensus.messages import Entry
from wayseal_consensus.state import Ballot, Write
from wayseal_contracts.builtin import recovery
from wayseal_node.errors import CannotRun
from wayseal_node.proposal import EPOCH_SHIFT, BlockEntry, Proposal, weight_of
from wayseal_node.store import schema
from wayseal_node.store.chain import ChainStore, Disk
from wayseal_node.store.database import all_rows
from wayseal_node.store.pledges import Pledges
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.era import Recovery

_COPY_WEIGHT = 8 << 20


def _append(store: ChainStore, entries: list[BlockEntry]) -> None:
    first = store.ledger.tip.height + 1
    store.write(Write(first, entries, first + len(entries) - 1, None, []))
    store.apply(entries)


def begin_epoch(old: ChainStore, disk: Disk, genesis: SignedCharter, record: Recovery) -> bool:
    """Fill an empty `disk` with `old`'s blocks up to the recovery's checkpoint, and the block that opens the epoch.

    Returns False if `old` does not hold that checkpoint. The new store then has no blocks, and gets them from a peer.
    """
    chain, network = old.ledger.chain, old.ledger.network
    point, term = record.checkpoint(chain), record.point(chain).epoch << EPOCH_SHIFT
    last = old.ledger.block_ending_at(point.size)
    Pledges.create(disk.home)
    with closing(ChainStore(disk, genesis, chain)) as new:
        new.pledges.save(Ballot(term, None, old.pledges.ballot.life))
        if last is None or last.root != point.root:
            return False
        while (height := new.ledger.tip.height) < last.height:
            _append(new, old.load(height + 1, _COPY_WEIGHT)[: last.height - height])
        opening = [recovery.transaction(network, chain, record)]
        _append(new, [Entry(term, weight_of(opening), Proposal(0, opening))])
        if new.ledger.current_era.nodes.epoch != record.point(chain).epoch:
            raise CannotRun("bad-recovery", f"the {chain} chain rejects the record: it reuses a retired name or key")
        notes = all_rows(old.ledger.store, schema.CHECKPOINT, schema.key(schema.CHECKPOINT, point.size))
        for key, note in notes:
            new.ledger.database.write({key: note})
        new.ledger.database.write({}, sync=True)
    return True
