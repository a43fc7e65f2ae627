"""The rules for signing a checkpoint. These run as jobs on the store, after the blocks that they sign."""

from hashlib import sha256
from typing import NamedTuple

from wayseal_node.errors import CannotRun
from wayseal_node.keys import Keyring, NodeKeys
from wayseal_node.store import schema
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.pledges import Signed
from wayseal_node.store.schema import BlockRow, Fork
from wayseal_protocol.era import Era
from wayseal_protocol.errors import Unproved
from wayseal_protocol.merkle import Tree
from wayseal_protocol.note import Checkpoint, join_note, split_note
from wayseal_protocol.wire import encode


class Opened(NamedTuple):
    """A checkpoint that this node has signed as the log."""

    era: Era
    block: BlockRow
    text: bytes
    log_line: bytes
    own_line: bytes


class Receipted(NamedTuple):
    """The newest cosigned checkpoint."""

    height: int
    size: int
    note: bytes


class Witness:
    def __init__(self, name: str, keyring: Keyring, store: ChainStore) -> None:
        self._name = name
        self._keyring = keyring
        self._ledger = store.ledger
        self._pledges = store.pledges
        self._own_line = b""
        self.receipted = self._newest_kept()

    def _newest_kept(self) -> Receipted:
        """A binary search, since the store scans only forwards."""
        ledger, low, high, newest = self._ledger, 0, self._ledger.tip.size, Receipted(0, 0, b"")
        while low <= high:
            middle = (low + high) // 2
            rows = ledger.store.scan(schema.key(schema.CHECKPOINT, middle), schema.table_end(schema.CHECKPOINT), 1)
            if rows and (block := ledger.block_ending_at(schema.number_of(rows[0][0]))):
                newest, low = Receipted(block.height, block.size, rows[0][1]), block.size + 1
            else:
                high = middle - 1
        return newest

    def _block_at(self, size: int) -> BlockRow | None:
        return self._ledger.tip if size == self._ledger.tip.size else self._ledger.block_ending_at(size)

    def _keys_for(self, block: BlockRow) -> NodeKeys | None:
        """The keys with which this node may sign `block`, if it may."""
        ledger, signed, era = self._ledger, self._pledges.signed, self._ledger.current_era
        if self._name not in era.nodes.voters or block.size <= era.start or block.size < signed.size:
            return None
        if ledger.announcement and block.height > ledger.announcement.height:
            return None
        if signed.size and not ledger.checkpoint_exists(signed.size, signed.root):
            raise CannotRun("diverged", f"the ledger contradicts the checkpoint that this node signed at {signed.size}")
        # A cosignature also says that the node holds every inline payload that no earlier receipt covers.
        if ledger.wants_inline(self.receipted.size, block.size):
            return None
        return self._keyring.of(era.charter.node(self._name))

    def _cosign(self, keys: NodeKeys, block: BlockRow, text: bytes, log_line: bytes, time_s: int) -> bytes:
        era = self._ledger.current_era
        if block.size > self._pledges.signed.size:
            self._pledges.save(signed=Signed(block.height, block.size, block.root, era.nodes.epoch, log_line))
        self._own_line = era.witnesses[self._name].sign(keys.witnesses[era.chain], text, time_s)
        return self._own_line

    def open(self, time_s: int) -> Opened | None:
        """As the leader, sign the newest block that this node set may sign."""
        ledger, era = self._ledger, self._ledger.current_era
        block = ledger.block(ledger.announcement.height) if ledger.announcement else ledger.tip
        keys = self._keys_for(block) if block.size > self.receipted.size else None
        if keys is None:
            return None
        text = Checkpoint(era.origin, block.size, block.root).text()
        log_line = era.logs[self._name].sign(keys.logs[era.chain], text, time_s)
        return Opened(era, block, text, log_line, self._cosign(keys, block, text, log_line, time_s))

    def is_ahead(self, size: int) -> bool:
        return size > self._ledger.tip.size

    def _own_block(self, note: bytes) -> BlockRow:
        """This node's block for a checkpoint that a leader has signed. If there is none, keep the proof of a fork."""
        checkpoint = split_note(note)[0]
        block = self._block_at(checkpoint.size)
        if block and block.root == checkpoint.root:
            return block
        ledger, signed = self._ledger, self._pledges.signed
        own_note = join_note(Checkpoint(checkpoint.origin, signed.size, signed.root).text(), [signed.log_line])
        fork = Fork(note, own_note, Tree(ledger.subtree, checkpoint.size).root())
        if len(ledger.forks()) < schema.MAX_FORKS:
            ledger.database.write({schema.FORK + sha256(note).digest(): encode(fork)}, sync=True)
        raise Unproved("fork", f"a leader signed a tree of {checkpoint.size} leaves that is not this node's")

    def cosign(self, note: bytes, time_s: int) -> bytes | None:
        """As a follower, cosign a leader's checkpoint if this node computed the same root."""
        era = self._ledger.current_era
        checkpoint, text, lines = split_note(note)
        if checkpoint.size <= era.start:
            return None
        if checkpoint.origin != era.origin or len(lines) != 1 or not era.signers(text, lines)[0]:
            raise Unproved("bad-note", "the checkpoint to cosign is not signed by a log of this chain")
        block = self._own_block(note)
        keys = self._keys_for(block)
        return self._cosign(keys, block, text, lines[0], time_s) if keys else None

    def adopt(self, note: bytes) -> Receipted | None:
        """Verify and keep a checkpoint that the leader has published."""
        era, signed = self._ledger.current_era, self._pledges.signed
        checkpoint = split_note(note)[0]
        if checkpoint.size <= era.start or note == self.receipted.note:
            return None
        just_signed = (checkpoint.size, checkpoint.root) == (signed.size, signed.root)
        era.check_note(note, (signed.log_line, self._own_line) if just_signed else ())
        block = self._own_block(note)
        announcement = self._ledger.announcement
        if block.size <= self.receipted.size or (announcement and block.height > announcement.height):
            return None
        return self.keep(Receipted(block.height, block.size, note))

    def keep(self, receipted: Receipted) -> Receipted:
        self._ledger.database.write({schema.key(schema.CHECKPOINT, receipted.size): receipted.note})
        self.receipted = max(self.receipted, receipted)
        return receipted
