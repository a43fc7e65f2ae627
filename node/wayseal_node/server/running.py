"""A replica on the event loop, from the opening of its store to its closing."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import structlog

from wayseal_consensus.state import Settings
from wayseal_node.errors import BucketError, CannotRun, Damage
from wayseal_node.replica.host import TICK_MS
from wayseal_node.replica.intake import Reply
from wayseal_node.replica.messages import Message
from wayseal_node.replica.replica import Replica
from wayseal_node.server.alarms import Alarms
from wayseal_node.server.peers import Peers
from wayseal_node.server.readers import Readers
from wayseal_node.server.room import Room
from wayseal_node.server.signals import Signals, settle
from wayseal_node.server.standing import CHANGED, Standing
from wayseal_node.server.worker import Worker
from wayseal_node.store import schema
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.ledger import Applied
from wayseal_node.store.reader import Reader
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.leaf import Proof
from wayseal_protocol.transaction import Transaction, sign_call
from wayseal_protocol.wire import encode

T = TypeVar("T")

CHECKPOINT, LEADER, WANTED = ("checkpoint",), ("leader",), ("wanted",)
"""What can be watched, beside any topic's name."""

_FLUSH_S = 0.005
_TICK_S = TICK_MS / 1000
_PHASE_S = random.random() * _TICK_S
"""Both chains tick together, so that an idle node wakes half as often. Nodes on one machine do not."""


class Backlog(NamedTuple):
    missing: int
    erasing: int


class RunningChain:
    """The `Host` of one replica."""

    def __init__(self, standing: Standing, peers: Peers, room: Room, alarms: Alarms, store: ChainStore) -> None:
        self.chain = store.ledger.chain
        self.store = store
        self.signals = Signals()
        self.log = structlog.get_logger().bind(chain=self.chain)
        self._standing = standing
        self._peers = peers
        self._room = room
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[None] = self._loop.create_future()
        self._calls: set[asyncio.Future[Any]] = set()
        self.is_open = True
        self._is_changed = False
        self._flush_is_due = False
        self._alarms = alarms
        self.maintenance = asyncio.Lock()
        """Held by whatever rewrites, moves or copies the chain's finished files."""
        self.backlog = Backlog(0, 0)
        self.wanted_from: int | None = 0
        """Where the keeper must look next. LevelDB steps over deleted rows one by one, so it does not start at 0."""
        self._leader: tuple[int, str | None] = (0, None)
        self._news: dict[str, int] = {}
        """By topic: the block of a leaf that its watchers are to hear of once it has a receipt."""
        self.applied_at = 0.0
        self.draw = random.randint
        self.replica = Replica(standing.name, standing.keyring, store, self, Settings())
        self._era = self.replica.execution.era
        standing.adopt(self.chain, self._era.charter, store.ledger.transitions())
        self._readers = Readers(store.ledger)
        self._worker = Worker(f"{self.chain}-write", self._flush, self.fail)

    # What the replica asks for.

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def send(self, peer: str, message: Message) -> None:
        self._peers.send(peer, self.chain, message)

    def run(self, job: Callable[[], T], then: Callable[[T], None], light: bool = False) -> None:
        self._worker.add(job, partial(self.step, then), light)

    def may_lead(self, peer: str) -> bool:
        return peer in self._standing.trust.charter.voting(self.chain)

    def newest_epoch(self) -> int:
        return self._standing.trust.eras[self.chain][-1].nodes.epoch

    def require_room(self) -> None:
        self._room.require()

    def on_applied(self, blocks: list[Applied]) -> None:
        self.applied_at = time.monotonic()
        for block in blocks:
            for topic in {link.topic for each in block.transactions for link in each.outcome.links}:
                self._news.setdefault(topic, block.block.height)
            if block.wanted_from is not None:
                self._note_wanted(block.wanted_from)
        if (era := self.replica.execution.era) is not self._era:
            self._era = era
            self.log.info("node_set_changed", number=era.nodes.number, voters=era.nodes.voters)
            self.run(self.store.ledger.transitions, partial(self._standing.adopt, self.chain, era.charter))
        self._require_epoch()

    def _note_wanted(self, position: int) -> None:
        self.wanted_from = position if self.wanted_from is None else min(position, self.wanted_from)
        self.signals.fire(WANTED)

    def _require_epoch(self) -> None:
        """Blocks past a recovery's checkpoint were given up. A node that has any must not answer the new epoch."""
        tip, eras = self.replica.execution.tip, self._standing.trust.eras[self.chain]
        if any(era.nodes.epoch > self._era.nodes.epoch and tip.size > era.start for era in eras):
            self.fail(
                CannotRun("superseded", "the network has been recovered; run `wayseal recovery apply` on this node")
            )

    async def _watch_epoch(self) -> None:
        with self._standing.signals.watch(CHANGED) as changed:
            while True:
                self._require_epoch()
                await changed.wait()
                changed.clear()

    def on_checkpoint(self) -> None:
        self.signals.fire(CHECKPOINT)
        receipted = self.replica.cosigning.receipted.height
        for topic in [topic for topic, height in self._news.items() if height <= receipted]:
            del self._news[topic]
            self.signals.fire(topic)

    def alarm(self, event: str, **details: object) -> None:
        self._alarms.sound(event, chain=self.chain, **details)

    # Driving it.

    def step(self, action: Callable[..., None], *arguments: object) -> None:
        """Make one change to the replica, and flush once this turn of the loop has made all of its own."""
        if not self.is_open:
            return
        self._is_changed = True
        if not self._flush_is_due:
            # Before the action wakes any session, so that the next block is on its way while callers get answers.
            self._flush_is_due = True
            self._loop.call_soon(self._flush_at_turn)
        try:
            action(*arguments)
        except Exception as error:
            self.fail(error)

    def _flush_at_turn(self) -> None:
        self._flush()
        self._flush_is_due = self._is_changed and self.is_open
        if self._flush_is_due:
            self._loop.call_soon(self._flush_at_turn)

    def _flush(self) -> None:
        """Messages leave before jobs run, and what light jobs lead to follows at once, for a short while."""
        deadline = time.monotonic() + _FLUSH_S
        while self._is_changed and self.is_open and time.monotonic() < deadline:
            self.step(self.replica.flush)
            self._is_changed = False
            self._peers.flush()
            self._worker.advance()
        raft = self.replica.raft
        if self._leader != (raft.term, raft.leader):
            self._leader = (raft.term, raft.leader)
            self.log.info("leader_changed", term=raft.term, leader=raft.leader)
            self.signals.fire(LEADER)

    def _tick(self) -> None:
        # Counted from now, so that after a pause of this process its peers' messages are read before any timeout.
        if self.is_open:
            past_s = (time.monotonic() - _PHASE_S + _TICK_S / 2) % _TICK_S - _TICK_S / 2
            self._loop.call_later(_TICK_S - past_s, self._tick)
            self.step(self.replica.tick)

    def fail(self, error: BaseException) -> None:
        """The replica's memory can no longer be trusted to match its disk."""
        self.is_open = False
        settle(self._failure, error)

    async def until_failure(self) -> None:
        self._tick()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watch_epoch())
            await self._failure

    async def close(self) -> None:
        self.is_open = False
        self.replica.intake.fail_all(self._closed())
        for call in list(self._calls):
            settle(call, self._closed())
        self.signals.fire_all()
        await self._worker.stop()
        await self._readers.stop()
        self.store.close()

    # What the rest of the server asks for.

    def _closed(self) -> Unavailable:
        return Unavailable("restarting", f"this node is stopping or reopening its {self.chain} chain")

    async def _call(self, start: Callable[[Callable[[object], None]], None]) -> Any:
        if not self.is_open:
            raise self._closed()
        future = self._loop.create_future()
        self._calls.add(future)
        try:
            self.step(start, partial(settle, future))
            return await future
        finally:
            self._calls.discard(future)

    def offer(self, transaction: Transaction, reply: Reply) -> None:
        if self.is_open:
            self.step(self.replica.intake.submit, transaction, reply)
        else:
            reply(self._closed())

    async def submit(self, transaction: Transaction) -> Proof:
        proof: Proof = await self._call(partial(self.replica.intake.submit, transaction))
        return proof

    async def catch_up(self) -> None:
        """Return once this ledger holds everything that was committed before the call."""
        await self._call(self.replica.barriers.add)

    async def speak(self, contract: str, function: str, *arguments: object) -> Proof:
        """Submit a call as this node, with the keys that this chain knows it by."""
        keys = self._standing.keyring.of(self._era.charter.node(self._standing.name)) or self._standing.keys
        return await self.submit(
            sign_call(keys.identity, self._era.network, self.chain, contract, function, encode(arguments))
        )

    async def change(self, rows: Mapping[bytes, bytes | None], *, sync: bool = False) -> None:
        """Write rows that are this node's own, in turn with the replica's writes."""
        wanted = [schema.number_of(key) for key, value in rows.items() if key[:1] == schema.WANTED and value]

        def written(reply: Callable[[object], None], result: None) -> None:
            # Here, so that the keeper hears of it even if the caller has been cancelled.
            if wanted:
                self._note_wanted(min(wanted))
            reply(result)

        write = partial(self.store.ledger.change, rows, sync=sync)
        await self._call(lambda reply: self.run(write, partial(written, reply)))

    async def read(self, job: Callable[[Reader], T], light: bool = False) -> T:
        """Run a job on a snapshot of the ledger, in a thread. A `light` one reads a page of local rows at most."""
        if not self.is_open:
            raise self._closed()
        try:
            return await self._readers.read(job, light)
        except BucketError:
            raise
        except (Damage, OSError) as error:
            self.fail(error)
            raise self._closed() from None
