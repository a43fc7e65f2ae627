"""Re-verifying a stopped node's whole store from genesis, without changing a byte of it.

Every block is executed again into a scratch ledger, and each row that this writes must be in the node's. So one pass
covers signatures, outcomes, the tree and the indexes. Checkpoints, payloads and the journal are checked beside it.
"""

import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from wayseal_contracts.builtin import payloads
from wayseal_node.errors import Damage
from wayseal_node.home import Home
from wayseal_node.proposal import Proposal
from wayseal_node.store import schema
from wayseal_node.store.database import LevelDb, all_rows
from wayseal_node.store.frames import BadFrame
from wayseal_node.store.journal import START, Journal, segment_name
from wayseal_node.store.ledger import Ledger, Recorded
from wayseal_node.store.payloads import Named, Payloads
from wayseal_node.store.pledges import Pledges, Signed
from wayseal_node.store.reader import Reader
from wayseal_node.store.schema import Tip
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.leaf import read_leaf
from wayseal_protocol.transaction import Transaction, check_transaction
from wayseal_protocol.wire import CHAINS, Chain

_WRITER = b"o"
"""In the scratch ledger only: for each state key, the height that last wrote it."""
_TABLES = {
    schema.BLOCK: "the block's row",
    schema.LEAF: "a leaf",
    schema.SUBTREE: "a hash of the tree",
    schema.TRANSACTION: "the index of transactions",
    schema.BLOCK_END: "the index of tree sizes",
    schema.STATE: "a contract's state or index",
}

Progress = Callable[[Chain, int, int], None]


@dataclass
class Finding:
    chain: Chain
    block: int | None
    payload: str | None
    """The id of the transaction that names it. A record's id starts with that."""
    reason: str

    def __str__(self) -> str:
        where = f"payload {self.payload} in block {self.block}" if self.payload else f"block {self.block}"
        return f"{self.chain} chain{'' if self.block is None else ', ' + where}: {self.reason}"


@dataclass
class ChainReport:
    height: int = 0
    root: str = ""
    receipted_height: int = 0
    transactions: int = 0
    checkpoints: int = 0
    payloads: int = 0
    payloads_erased: int = 0
    payloads_awaited: int = 0
    """Not yet uploaded, or still to be fetched from a peer."""
    forks_witnessed: int = 0


@dataclass
class Report:
    chains: dict[Chain, ChainReport] = field(default_factory=dict)
    damage: list[Finding] = field(default_factory=list)
    """The first of each chain."""


class _Scratch(LevelDb):
    """Remembers what the last block wrote."""

    last: Mapping[bytes, bytes | None]

    def write(self, rows: Mapping[bytes, bytes | None], *, sync: bool = False) -> None:
        self.last = rows
        height = next(key for key in rows if key.startswith(schema.BLOCK))[1:]
        super().write({**rows, **{_WRITER + key: height for key in rows if key.startswith(schema.STATE)}})


def _copy_ledger(source: Path, target: Path) -> None:
    """Opening a LevelDB writes to it, and may give a new table the name of one that a crash left behind."""
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    for file in source.iterdir() if source.is_dir() else ():
        if file.is_file():
            shutil.copyfile(file, target / file.name)


class _ChainAudit:
    def __init__(self, home: Home, genesis: SignedCharter, chain: Chain, scratch: Path, stack: ExitStack) -> None:
        self._home = home
        self._genesis = genesis
        self._chain = chain
        self._scratch = scratch
        self._stack = stack
        self._disk = home.disk(chain, read_only=True)
        self._journal = Journal(self._disk.journal)
        self._payloads = Payloads(self._journal, self._disk.payloads)
        self.report = ChainReport()
        self.block: int | None = None
        self.payload: str | None = None
        """What is being checked, to be named if it fails."""

    def _open_stored(self) -> tuple[Reader, Damage | None]:
        def open_copy(paranoid: bool) -> Reader:
            _copy_ledger(self._home.path / self._chain / "ledger", self._scratch / "ledger")
            database = self._stack.enter_context(closing(LevelDb(self._scratch / "ledger", paranoid=paranoid)))
            return Reader(database, self._genesis.digest, self._chain)

        try:
            return open_copy(paranoid=True), None
        except Damage as damage:
            return open_copy(paranoid=False), damage

    def run(self, progress: Progress) -> None:
        with closing(Pledges(self._disk.home)) as pledges:
            if not pledges.intact:
                raise Damage("one of the two copies in the `pledges` file is damaged")
        stored, unreadable = self._open_stored()
        tip = stored.read_tip()
        database = self._stack.enter_context(closing(_Scratch(self._scratch / "replay")))
        ledger = Ledger(database, self._genesis, self._chain)
        for height in range(tip.height + 1 if tip else 0):
            self.block = height
            recorded = self._execute(stored, ledger, height) if height else []
            self._compare(stored, database.last)
            self._check_checkpoint(stored, ledger)
            for each in recorded:
                self._check_payload(stored, each)
            self.report.height, self.report.root = height, ledger.tip.root.hex()
            progress(self._chain, height, tip.height if tip else 0)
        self.block = self.report.height + 1
        if unreadable:
            raise unreadable
        self._check_pledge(ledger, pledges.signed)
        if tip:
            self._compare_whole(stored, database)
        self._check_journal(tip)
        self.report.forks_witnessed = len(stored.forks())

    def _execute(self, stored: Reader, ledger: Ledger, height: int) -> list[Recorded]:
        row = stored.block(height)
        leaves = [stored.transaction(position) for position in range(ledger.tip.size, row.size - 1)]
        transactions = [Transaction(leaf.header, leaf.signature) for leaf in leaves]
        for transaction in transactions:
            check_transaction(transaction, ledger.network, self._chain, needs_payload=False)
        self.report.transactions += len(transactions)
        return ledger.apply(row.term, Proposal(row.time_ms, transactions), [START] * len(leaves), START).transactions

    def _compare(self, stored: Reader, written: Mapping[bytes, bytes | None]) -> None:
        for key, value in written.items():
            if key[:1] in _TABLES and key[:1] != schema.STATE and stored.store.get(key) != value:
                raise Damage(f"{_TABLES[key[:1]]} is not what executing the block gives")

    def _compare_whole(self, stored: Reader, replayed: _Scratch) -> None:
        """State is overwritten, so it can only be compared at the end. This also finds rows that no block wrote."""
        sides = (all_rows(store, *schema.REPLICATED) for store in (stored.store, replayed))
        for theirs, ours in zip_longest(*sides):
            if theirs != ours:
                key = min(row[0] for row in (theirs, ours) if row)
                writer = replayed.get(_WRITER + key)
                self.block = None if writer is None else int.from_bytes(writer)
                raise Damage(f"{_TABLES.get(key[:1], 'a row')} is not what executing the blocks gives: key {key!r}")
        self.block = None
        notes = all_rows(stored.store, schema.CHECKPOINT, schema.table_end(schema.CHECKPOINT))
        if sum(1 for _ in notes) != self.report.checkpoints:
            raise Damage("a stored checkpoint is not at the end of any block")

    def _check_checkpoint(self, stored: Reader, ledger: Ledger) -> None:
        if note := stored.store.get(schema.key(schema.CHECKPOINT, ledger.tip.size)):
            checkpoint = ledger.current_era.check_note(note).checkpoint
            if (checkpoint.size, checkpoint.root) != (ledger.tip.size, ledger.tip.root):
                raise Damage("the nodes cosigned another history up to this block")
            self.report.checkpoints += 1
            self.report.receipted_height = ledger.tip.height

    def _check_payload(self, stored: Reader, recorded: Recorded) -> None:
        named = Named.by(stored, recorded.position, read_leaf(recorded.leaf))
        if named is None:
            return
        if named.is_erased:
            self.report.payloads_erased += 1
            return
        self.payload = named.file_name
        try:
            for _ in self._payloads.chunks(named):
                pass
            self.report.payloads += 1
        except FileNotFoundError:
            upload = payloads.uploads.get(stored.state(), named.transaction)
            is_wanted = stored.store.get(schema.key(schema.WANTED, named.position))
            if not is_wanted and (upload is None or upload.holders):
                raise Damage("the payload is missing") from None
            self.report.payloads_awaited += 1
        self.payload = None

    def _check_pledge(self, ledger: Ledger, signed: Signed) -> None:
        if signed.height > self.report.height:
            raise Damage(
                f"the ledger ends here, but the node has signed block {signed.height}. It was rolled back or cut "
                "short; after a power cut, starting the node restores it from the journal"
            )
        if signed.size and not ledger.checkpoint_exists(signed.size, signed.root):
            self.block = signed.height
            raise Damage("the node signed another history up to this block")

    def _check_journal(self, tip: Tip | None) -> None:
        last = 0
        try:
            for frame in self._journal.frames(START):
                last = frame.first + len(frame.entries) - 1
        except BadFrame as bad:
            if not bad.torn or last < self.report.height:
                self.block = last + 1
                raise Damage(f"{segment_name(bad.place.segment)} is damaged from byte {bad.place.offset:,}") from None
        if tip is None and last:
            raise Damage("the ledger is missing; starting the node restores it from the journal")
        # A node that has found this for itself has gone on in a later segment.
        if tip and self._journal.physical_end() < tip.resume:
            self.block = last + 1
            raise Damage("the journal ends before the ledger's last block")


def audit(path: Path, genesis: SignedCharter | None = None, progress: Progress = lambda *_: None) -> Report:
    """`genesis` is the auditor's own copy. Without it, the node's is taken on trust."""
    home = Home(path)
    with home.locked():
        return audit_locked(home, genesis or home.genesis(), progress)


def audit_locked(home: Home, genesis: SignedCharter, progress: Progress) -> Report:
    report = Report()
    for chain in CHAINS:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="wayseal-audit-")))
            checks = _ChainAudit(home, genesis, chain, scratch, stack)
            try:
                checks.run(progress)
            except (WaysealError, Damage) as error:
                if isinstance(error, WaysealError) and error.code == "unknown-format" and checks.block is None:
                    raise  # A later version's store is not thereby damaged.
                reason = error.message.replace(str(scratch), str(home.path / chain))
                report.damage.append(Finding(chain, checks.block, checks.payload, reason))
            except FileNotFoundError as error:
                report.damage.append(Finding(chain, checks.block, checks.payload, f"a file is missing: {error}"))
            report.chains[chain] = checks.report
    return report
