"""All of one chain's storage, as a replica uses it."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

from wayseal_consensus.log import Log
from wayseal_consensus.messages import Entry, Mark
from wayseal_consensus.state import Write
from wayseal_node.errors import Damage
from wayseal_node.proposal import BlockEntry, Proposal, weight_of
from wayseal_node.store.database import Database, LevelDb
from wayseal_node.store.folder import DiskFolder, Folder
from wayseal_node.store.journal import SEGMENT_BYTES, Journal
from wayseal_node.store.ledger import Applied, Ledger
from wayseal_node.store.payloads import Named, Payloads
from wayseal_node.store.pledges import Pledges
from wayseal_node.store.recovery import Placed, check_no_hole, placements, replay
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.transaction import Transaction
from wayseal_protocol.wire import Chain

_MAX_LOADED_BLOCKS = 512


class Disk(NamedTuple):
    """Where a chain's files are."""

    home: Folder
    journal: Folder
    payloads: Folder
    open_database: Callable[[], Database]
    destroy_database: Callable[[], None]
    segment_bytes: int = SEGMENT_BYTES

    @classmethod
    def at(cls, path: Path, *, read_only: bool = False) -> "Disk":
        home, journal, payloads = (DiskFolder(path / name, read_only=read_only) for name in ("", "journal", "payloads"))
        return cls(home, journal, payloads, lambda: LevelDb(path / "ledger"), lambda: _destroy(path / "ledger"))


def _destroy(path: Path) -> None:
    # Renamed first, so that a crash half-way leaves no ledger at all rather than part of one.
    doomed = path.with_suffix(".damaged")
    rmtree(doomed, ignore_errors=True)
    if path.exists():
        rmtree(path.rename(doomed))


class ChainStore:
    """For one thread at a time, except where a part says otherwise."""

    def __init__(self, disk: Disk, genesis: SignedCharter, chain: Chain, *, rebuild: bool = False) -> None:
        """Open and recover. With `rebuild`, or if it proves damaged, the ledger is made again from the journal."""
        self.repairs: list[str] = []
        """The damage that opening found."""
        self.journal = Journal(disk.journal, disk.segment_bytes)
        self.payloads = Payloads(self.journal, disk.payloads)
        self.pledges = Pledges(disk.home)
        with ExitStack() as undo:
            undo.callback(self.pledges.close)
            undo.callback(self.journal.close)
            self.journal.sync_last()
            if rebuild:
                disk.destroy_database()
            try:
                self._recover(disk, genesis, chain)
            except Damage as damage:
                self.repairs.append(damage.message)
                disk.destroy_database()
                self._recover(disk, genesis, chain)
            undo.pop_all()

    def _recover(self, disk: Disk, genesis: SignedCharter, chain: Chain) -> None:
        with ExitStack() as undo:
            database = disk.open_database()
            undo.callback(database.close)
            ledger = self.ledger = Ledger(database, genesis, chain)
            check_no_hole(ledger)
            ballot = self.pledges.ballot
            # Until it is repaired, the journal's entry at the signed height may be one that a lost frame had replaced.
            tail, cut, damage = replay(self.journal, ledger, 0 if ballot.amnesic else self.pledges.signed.height)
            last_term = tail[-1][0].term if tail else ledger.tip.term
            if last_term > ballot.term:
                ballot = ballot._replace(term=last_term, vote=None)
            if damage:
                self.repairs.append(damage)
            # The loss is pledged before its evidence is cut away.
            self.pledges.save(ballot._replace(life=ballot.life + 1, amnesic=ballot.amnesic or damage is not None))
            if cut:
                self.journal.cut(cut)
            self.journal.resume(ledger.resume)
            if not tail and not self.journal.holds(ledger.resume):
                # The loss has been pledged. Left as it is, the ledger would report it again at every start.
                ledger.resume_at(self.journal.end)
            if self.pledges.ballot.amnesic:
                # The ledger may now hold blocks that the journal lacks. Should it lose them too, this frame shows it.
                self.journal.append(ledger.tip.height + len(tail) + 1, last_term, ledger.tip.height, [])
            undo.pop_all()
        self._placed: dict[int, Placed] = {
            index: placed for index, (_, placed) in enumerate(tail, ledger.tip.height + 1)
        }
        self.log = Log(Mark(ledger.tip.term, ledger.tip.height), [entry for entry, _ in tail], ledger.tip.height)
        """The Raft log as it was found, for the replica to take over."""

    def write(self, write: Write[Proposal]) -> None:
        if write.entries:
            previous = self._placed.get(write.first - 1) or self.ledger.tip
            frame = self.journal.append(write.first, previous.term, write.commit, write.entries)
            self._placed.update(enumerate(placements(frame), write.first))
        if write.ballot:
            self.pledges.save(write.ballot)

    def apply(self, entries: list[BlockEntry]) -> list[Applied]:
        """Execute the committed, synced entries that follow the ledger's last block."""
        ledger, blocks = self.ledger, []
        for entry in entries:
            placed = self._placed.pop(ledger.tip.height + 1)
            blocks.append(ledger.apply(entry.term, entry.data, placed.payloads, placed.resume))
        return blocks

    def load(self, first: int, max_weight: int) -> list[BlockEntry]:
        """Applied blocks as Raft entries again, with those of their inline payloads that this node has."""
        ledger, entries, weight = self.ledger, [], 0
        for height in range(first, min(ledger.tip.height + 1, first + _MAX_LOADED_BLOCKS)):
            block, transactions = ledger.block(height), []
            for position in range(block.first, block.size - 1):
                leaf = ledger.transaction(position)
                named = Named.by(ledger, position, leaf)
                payload = (
                    self.payloads.read_inline(named) if named and named.ref.inline and not named.is_erased else None
                )
                transactions.append(Transaction(leaf.header, leaf.signature, payload))
            entries.append(Entry(block.term, weight_of(transactions), Proposal(block.time_ms, transactions)))
            weight += entries[-1].weight
            if weight >= max_weight:
                break
        return entries

    def close(self) -> None:
        self.ledger.database.close()
        self.journal.close()
        self.pledges.close()
