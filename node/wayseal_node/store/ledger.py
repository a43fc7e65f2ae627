"""Block processing: from a committed proposal to leaves, state and tree, in one atomic write."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from wayseal_contracts import runtime
from wayseal_contracts.builtin import nodes, recovery
from wayseal_contracts.call import Block
from wayseal_contracts.state import State
from wayseal_node.errors import CannotRun
from wayseal_node.proposal import Proposal
from wayseal_node.store import schema
from wayseal_node.store.database import Database
from wayseal_node.store.frames import Place
from wayseal_node.store.journal import START
from wayseal_node.store.reader import ContractStore, Reader
from wayseal_node.store.schema import BlockRow, Tip, key
from wayseal_protocol.charter import RULES, SignedCharter
from wayseal_protocol.era import last_note
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.leaf import BlockLeaf, Outcome, TransactionLeaf
from wayseal_protocol.merkle import Frontier, leaf_hash
from wayseal_protocol.note import split_note
from wayseal_protocol.transaction import Header, Transaction, read_header, transaction_id
from wayseal_protocol.wire import Chain, decode, encode

Writes = dict[bytes, bytes | None]

_CACHED_ROWS = 16_384
_CACHED_ROW_BYTES = 512


class Recorded(NamedTuple):
    id: bytes
    position: int
    leaf: bytes
    outcome: Outcome


class Applied(NamedTuple):
    block: BlockRow
    transactions: list[Recorded]
    deferred: list[bytes]
    """The ids of the transactions for which the block had no gas left. They are not recorded."""
    wanted_from: int | None
    """Set if the node has payloads to fetch or to erase. The block wants none before this position."""


class Offer(NamedTuple):
    """A transaction that has passed every check that needs no state."""

    id: bytes
    transaction: Transaction
    header: Header


class _CachedStore(ContractStore):
    """For the store's jobs only. Most transactions read the same few rows."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._rows: Writes = {}

    def get(self, key: bytes) -> bytes | None:
        rows = self._rows
        if key in rows:
            return rows[key]
        value = super().get(key)
        if len(rows) >= _CACHED_ROWS:
            rows.clear()
        if value is None or len(value) <= _CACHED_ROW_BYTES:
            rows[key] = value
        return value

    def update(self, writes: Writes) -> None:
        rows = self._rows
        for changed in rows.keys() & writes.keys():
            value = writes[changed]
            if value is None or len(value) <= _CACHED_ROW_BYTES:
                rows[changed] = value
            else:
                del rows[changed]


class Ledger(Reader):
    """The one writer of a chain's database."""

    def __init__(self, database: Database, genesis: SignedCharter, chain: Chain) -> None:
        super().__init__(database, genesis.digest, chain)
        self.database = database
        self._contracts = _CachedStore(database)
        self._subtrees: dict[tuple[int, int], bytes] = {}
        self._times_ms: dict[tuple[int, bytes], int] = {}
        if tip := self.read_tip():
            self.tip, self.resume = self.block(tip.height), tip.resume
            self._frontier = Frontier.resume(self.subtree, self.tip.size)
        else:
            self._frontier, state = Frontier(), self.state()
            runtime.write_genesis(state, genesis, chain)
            self._close_block({}, state, self._context(0, 0), 0, 0, START)
        self._read_node_set()
        self._wanted_below = self.tip.size
        """No payload from this position on is wanted, which spares most cosignatures a scan."""

    def change(self, rows: Mapping[bytes, bytes | None], *, sync: bool = False) -> None:
        """Write rows that are this node's own."""
        self._wanted_below = self.tip.size
        self.database.write(rows, sync=sync)

    def wants_inline(self, start: int, stop: int) -> bool:
        return start < self._wanted_below and super().wants_inline(start, stop)

    def _read_node_set(self) -> None:
        self.current_era = self.era()
        self.announcement = nodes.announcement.get(self.state())

    def state(self) -> State:
        return State(self._contracts)

    def subtree(self, level: int, index: int) -> bytes:
        """Safe from any thread: a subtree never changes. Fresh receipts need only recent ones, held in memory."""
        digest = self._subtrees.get((level, index))
        if digest is None:
            digest = self._subtrees[level, index] = super().subtree(level, index)
        return digest

    def checkpoint_time_ms(self, size: int, root: bytes) -> int:
        return self._times_ms.get((size, root)) or super().checkpoint_time_ms(size, root)

    def checkpoint_exists(self, size: int, root: bytes) -> bool:
        return (size, root) in self._times_ms or (
            (block := self.block_ending_at(size)) is not None and block.root == root
        )

    def _next_block(self, time_ms: int) -> Block:
        if (rules := self.current_era.charter.rules) > RULES:
            raise CannotRun("unknown-rules", f"the chain now runs by rules {rules}, which need a newer Wayseal")
        return self._context(self.tip.height + 1, max(time_ms, self.tip.time_ms))

    def try_out(self, offers: Sequence[Offer], time_ms: int) -> list[WaysealError | None]:
        """Why each would fail if they ran now, in order, for as many as a block has gas for. Nothing is kept."""
        state, block, gas_left = self.state(), self._next_block(time_ms), self.current_era.charter.limits.block_gas
        failures = []
        for position, offer in enumerate(offers, self.tip.size):
            gas, failure = runtime.try_out(state, block, offer.transaction, offer.header, offer.id, position)
            failures.append(failure)
            if (gas_left := gas_left - gas) <= 0:
                break
        return failures

    def apply(self, term: int, proposal: Proposal, places: Sequence[Place | None], resume: Place) -> Applied:
        """Execute the next block. `places` says where each transaction's inline payload lies, if this node has it."""
        state, block, first = self.state(), self._next_block(proposal.time_ms), self.tip.size
        writes: Writes = {}
        recorded, deferred, wants_payloads, nodes_changed = [], [], False, False
        gas_left = self.current_era.charter.limits.block_gas
        if len(self._subtrees) > _CACHED_ROWS:
            self._subtrees = {}
        for transaction, place in zip(proposal.transactions, places, strict=True):
            id = transaction_id(transaction.header)
            if schema.TRANSACTION + id in writes or self.position(id) is not None:
                continue
            if gas_left <= 0:
                deferred.append(id)
                continue
            header, position = read_header(transaction.header), self._frontier.size
            outcome, leaf, digest = _execute(state, block, transaction, header, id, position)
            gas_left -= outcome.gas
            self._add_leaf(writes, leaf, digest)
            writes[schema.TRANSACTION + id] = position.to_bytes(8)
            recorded.append(Recorded(id, position, leaf, outcome))
            if header.payload and header.payload.inline and not outcome.error:
                if place:
                    writes[key(schema.PLACE, position)] = encode(place)
                else:
                    writes[key(schema.WANTED, position)], wants_payloads = schema.INLINE, True
            for event in outcome.events:
                if event.contract == "payloads":
                    wants_payloads |= _note_payload_event(writes, position, event.name, event.data)
                elif event.contract == "nodes":
                    nodes_changed = True
                    _note_handover(writes, state, self.chain, event.name, event.data)
        self._close_block(writes, state, block, term, first, resume)
        if wants_payloads:
            self._wanted_below = self.tip.size
        if nodes_changed:
            self._read_node_set()
        return Applied(self.tip, recorded, deferred, _first_wanted(writes, first) if wants_payloads else None)

    def resume_at(self, place: Place) -> None:
        self.database.write({schema.TIP: encode(Tip(schema.FORMAT, self.network, self.tip.height, place))}, sync=True)
        self.resume = place

    def _add_leaf(self, writes: Writes, leaf: bytes, digest: bytes) -> None:
        position = self._frontier.size
        writes[key(schema.LEAF, position)] = leaf
        for level, subtree in enumerate(self._frontier.append(digest)):
            writes[schema.subtree_key(level, position >> level)] = self._subtrees[level, position >> level] = subtree

    def _close_block(self, writes: Writes, state: State, block: Block, term: int, first: int, resume: Place) -> None:
        changes = sha256(encode(sorted(state.writes.items()))).digest()
        previous, rules = (self.tip.closing, self.current_era.charter.rules) if block.height else (self.network, 0)
        leaf = encode(BlockLeaf(block.height, previous, block.time_ms, rules, changes))
        closing = leaf_hash(leaf)
        self._add_leaf(writes, leaf, closing)
        row = BlockRow(block.height, term, first, self._frontier.size, self._frontier.root(), block.time_ms, closing)
        writes[key(schema.BLOCK, row.height)] = encode(row)
        writes[key(schema.BLOCK_END, row.size)] = row.height.to_bytes(8)
        writes[schema.TIP] = encode(Tip(schema.FORMAT, self.network, row.height, resume))
        writes.update(zip(map(schema.STATE.__add__, state.writes), state.writes.values(), strict=True))
        # Not synced: the journal is, and a block that a power cut takes from here is executed again from there.
        self.database.write(writes)
        self._contracts.update(state.writes)
        self.tip, self.resume = row, resume
        if len(self._times_ms) > _CACHED_ROWS // 4:
            self._times_ms.clear()
        self._times_ms[row.size, row.root] = row.time_ms


def _execute(
    state: State, block: Block, transaction: Transaction, header: Header, id: bytes, position: int
) -> tuple[Outcome, bytes, bytes]:
    if recovery.is_recovery(header):
        # One that does not hold goes on to fail as any call of an unknown function does.
        with suppress(WaysealError):
            outcome = recovery.execute(state, block, header, position)
            leaf = encode(
                TransactionLeaf(transaction.header, transaction.signature, block.height, block.time_ms, outcome)
            )
            return outcome, leaf, leaf_hash(leaf)
    return runtime.execute(state, block, transaction, header, id, position)[:3]


def _first_wanted(writes: Writes, default: int) -> int:
    return min((schema.number_of(row) for row in writes if row[:1] == schema.WANTED), default=default)


def _note_payload_event(writes: Writes, position: int, name: str, data: bytes) -> bool:
    """Returns whether the node has payloads to fetch or to erase."""
    if name == "held":
        # Once any node holds an uploaded payload, every other has somewhere to get it.
        writes[key(schema.WANTED, decode(data, int, "event"))] = schema.UPLOADED
    elif name == "erased":
        writes[key(schema.ERASING, position)] = data
    return name in ("held", "erased")


def _note_handover(writes: Writes, state: State, chain: Chain, name: str, data: bytes) -> None:
    """Keep each node set's last checkpoint, so that every leaf has a receipt by the set of its own time."""
    if name == "changed" and (transition := nodes.transitions.get(state, decode(data, int, "event"))):
        note = last_note(transition, chain)
        writes[key(schema.CHECKPOINT, split_note(note)[0].size)] = note
