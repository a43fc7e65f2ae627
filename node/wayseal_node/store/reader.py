"""Reads of a ledger: leaves, blocks, proofs and contract state. Safe from any thread, given a snapshot."""

from functools import cache

from wayseal_contracts.builtin import nodes
from wayseal_contracts.call import Block
from wayseal_contracts.state import Rows, State, Store
from wayseal_node.errors import CannotRun, Damage
from wayseal_node.store import schema
from wayseal_node.store.database import all_rows
from wayseal_node.store.frames import Place
from wayseal_node.store.schema import BlockRow, Fork, Tip, key
from wayseal_protocol.era import Era
from wayseal_protocol.leaf import Proof, TransactionLeaf, is_transaction, read_leaf
from wayseal_protocol.merkle import Tree
from wayseal_protocol.trust import Transition
from wayseal_protocol.wire import Chain, decode


class ContractStore:
    """The contracts' part of the database."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(schema.STATE + key)

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        return [(key[1:], value) for key, value in self._store.scan(schema.STATE + start, schema.STATE + stop, limit)]


class Reader:
    def __init__(self, store: Store, network: bytes, chain: Chain) -> None:
        self.store = store
        self.network = network
        self.chain = chain

    def _require(self, key: bytes, what: str, number: int) -> bytes:
        value = self.store.get(key)
        if value is None:
            raise Damage(f"{what} {number} is missing from the ledger")
        return value

    def read_tip(self) -> Tip | None:
        row = self.store.get(schema.TIP)
        if row is None:
            return None
        tip = decode(row, Tip, "ledger tip")
        if tip.network != self.network:
            raise CannotRun("wrong-network", "the ledger belongs to another network than the genesis file's")
        return tip

    def last_block(self) -> BlockRow:
        tip = self.read_tip()
        return self.block(tip.height if tip else 0)

    def block(self, height: int) -> BlockRow:
        return decode(self._require(key(schema.BLOCK, height), "block", height), BlockRow, "block")

    def block_ending_at(self, size: int) -> BlockRow | None:
        height = self.store.get(key(schema.BLOCK_END, size))
        return None if height is None else self.block(int.from_bytes(height))

    def checkpoint_time_ms(self, size: int, root: bytes) -> int:
        block = self.block_ending_at(size)
        return block.time_ms if block and block.root == root else 0

    def leaf(self, position: int) -> bytes:
        return self._require(key(schema.LEAF, position), "leaf", position)

    def transaction(self, position: int) -> TransactionLeaf:
        return read_leaf(self.leaf(position))

    def position(self, transaction: bytes) -> int | None:
        position = self.store.get(schema.TRANSACTION + transaction)
        return None if position is None else int.from_bytes(position)

    def earlier_leaf(self, transaction: bytes) -> bytes | None:
        position = self.position(transaction)
        return None if position is None else self.leaf(position)

    def transactions_in(self, start: int, stop: int) -> list[int]:
        rows = all_rows(self.store, key(schema.LEAF, start), key(schema.LEAF, stop))
        return [schema.number_of(at) for at, leaf in rows if is_transaction(leaf)]

    def subtree(self, level: int, index: int) -> bytes:
        return self._require(schema.subtree_key(level, index), "the hash over leaf", index << level)

    def place(self, position: int) -> Place | None:
        row = self.store.get(key(schema.PLACE, position))
        return None if row is None else decode(row, Place, "payload place")

    def wanted(self, start: int, limit: int) -> list[tuple[int, bytes]]:
        rows = self.store.scan(key(schema.WANTED, start), schema.table_end(schema.WANTED), limit)
        return [(schema.number_of(key), kind) for key, kind in rows]

    def wants_inline(self, start: int, stop: int) -> bool:
        rows = all_rows(self.store, key(schema.WANTED, start), key(schema.WANTED, stop))
        return any(kind == schema.INLINE for _, kind in rows)

    def forks(self) -> list[Fork]:
        rows = self.store.scan(schema.FORK, schema.table_end(schema.FORK), schema.MAX_FORKS)
        return [decode(row, Fork, "proof of a fork") for _, row in rows]

    def state(self) -> State:
        return State(ContractStore(self.store))

    def _context(self, height: int, time_ms: int) -> Block:
        lookups = (self.checkpoint_time_ms, self.earlier_leaf, self.transactions_in)
        return Block(self.network, self.chain, height, time_ms, *lookups)

    def context(self, block: BlockRow) -> Block:
        return self._context(block.height, block.time_ms)

    def _tenure(self) -> nodes.Tenure:
        tenure = nodes.tenures.get(self.state(), self.chain)
        if tenure is None:
            raise Damage("the node set is missing from the ledger")
        return tenure

    def era(self) -> Era:
        return nodes.era_of(self.network, self.chain, self._tenure())

    def transitions(self) -> list[Transition]:
        return [transition for _, transition in nodes.transitions.scan(self.state(), (), b"", 1 << 20)]

    def proofs(self, positions: list[int]) -> list[Proof] | None:
        """Each leaf under the first checkpoint that covers it, which dates it most tightly. None if one has none."""
        if not positions:
            return []
        proofs, era, subtree = {}, self._tenure().nodes.number, cache(self.subtree)
        tree, note = Tree(subtree, 0), b""
        for position in sorted(positions):
            if position >= tree.size:
                rows = self.store.scan(key(schema.CHECKPOINT, position + 1), schema.table_end(schema.CHECKPOINT), 1)
                if not rows:
                    return None
                tree, note = Tree(subtree, schema.number_of(rows[0][0])), rows[0][1]
            proofs[position] = Proof(position, self.leaf(position), tree.inclusion(position), note, era)
        return [proofs[position] for position in positions]
