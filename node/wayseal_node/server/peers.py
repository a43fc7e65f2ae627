"""Links to the other nodes. Each node dials each peer twice and only sends on what it dialled.

Blocks go on the `bulk` lane and everything else on `control`, so that a slow link full of blocks delays no heartbeat.
"""

import asyncio
from collections import deque

import structlog

from wayseal_consensus.messages import Append
from wayseal_node.proposal import weight_of
from wayseal_node.replica.messages import Forward, Message, PeerMessage
from wayseal_node.server.dialer import UNREACHABLE, Dialer
from wayseal_node.server.signals import wait_for
from wayseal_node.server.standing import CHANGED, Standing
from wayseal_protocol.link import Lane, Link
from wayseal_protocol.wire import Chain, encode

LANES: tuple[Lane, ...] = ("control", "bulk")
PeerFrame = list[tuple[Chain, PeerMessage]]

MAX_PEER_FRAME_BYTES = 24 << 20
_FRAME_WEIGHT = 1 << 20
_QUEUE_WEIGHT = 32 << 20
_MESSAGE_WEIGHT = 2048
_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 1.0

log = structlog.get_logger()


class _Outbox:
    def __init__(self, peer: str, lane: Lane) -> None:
        self.peer = peer
        self.lane = lane
        self.link: Link | None = None
        self.retry_now = asyncio.Event()
        self._queue: deque[tuple[int, Chain, Message]] = deque()
        self._weight = 0
        self._is_backed_up = asyncio.Event()

    def add(self, chain: Chain, message: Message, weight: int) -> None:
        if self.link and self._weight < _QUEUE_WEIGHT:
            self._queue.append((weight, chain, message))
            self._weight += weight

    def flush(self) -> None:
        while self._queue and self.link:
            if self.link.is_full:
                self._is_backed_up.set()
                return
            frame, limit = [], self._weight - _FRAME_WEIGHT
            while self._queue and self._weight > limit:
                weight, chain, message = self._queue.popleft()
                self._weight -= weight
                frame.append((chain, message))
            self.link.write(encode(frame))

    async def use(self, link: Link) -> None:
        """Until it fails. Whatever is still queued then is lost."""
        self.link = link
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(_raise_on_close(link))
                while True:
                    await self._is_backed_up.wait()
                    await link.room()
                    self._is_backed_up.clear()
                    self.flush()
        finally:
            self.link, self._weight = None, 0
            self._queue.clear()


class Peers:
    def __init__(self, standing: Standing, dialer: Dialer) -> None:
        self._standing = standing
        self._dialer = dialer
        self._outboxes: dict[tuple[str, Lane], _Outbox] = {}
        self._unflushed: dict[_Outbox, None] = {}
        self._in_doubt = asyncio.Event()

    def send(self, peer: str, chain: Chain, message: Message) -> None:
        lane: Lane = "bulk"
        if isinstance(message, Append):
            weight = sum([entry.weight for entry in message.entries])
        elif isinstance(message, Forward):
            weight = weight_of(message.transactions)
        else:
            lane, weight = "control", 0
        if outbox := self._outboxes.get((peer, lane)):
            outbox.add(chain, message, weight + _MESSAGE_WEIGHT)
            self._unflushed[outbox] = None

    def flush(self) -> None:
        """The messages for one lane leave in one frame."""
        for outbox in self._unflushed:
            outbox.flush()
        self._unflushed.clear()

    def heard_from(self, peer: str) -> None:
        for lane in LANES:
            if outbox := self._outboxes.get((peer, lane)):
                outbox.retry_now.set()

    def states(self) -> dict[str, bool]:
        return {
            peer: outbox.link is not None
            for (peer, lane), outbox in self._outboxes.items()
            if lane == "control" and peer in self._names()
        }

    def _names(self) -> set[str]:
        """Those that only the configuration names matter until the node has found itself in the charter."""
        standing = self._standing
        return {*standing.peers(), *(() if standing.entry else standing.config.addresses)} - {standing.name}

    def heard_from_stranger(self) -> None:
        """It may be a node that joined, or changed its keys, while this one was behind."""
        self._in_doubt.set()

    async def _resolve_doubts(self) -> None:
        while True:
            await self._in_doubt.wait()
            self._in_doubt.clear()
            await asyncio.gather(*map(self._dialer.greet, self._names()), return_exceptions=True)
            await asyncio.sleep(_LAST_RETRY_S)

    async def run(self) -> None:
        tasks: dict[tuple[str, Lane], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            group.create_task(self._resolve_doubts())
            with self._standing.signals.watch(CHANGED) as changed:
                while True:
                    wanted = {(name, lane) for name in self._names() for lane in LANES}
                    for key in wanted - tasks.keys():
                        outbox = self._outboxes[key] = _Outbox(*key)
                        tasks[key] = group.create_task(self._keep_up(outbox))
                    for key in tasks.keys() - wanted:
                        # A node that has just been removed still gets the messages that tell it so.
                        asyncio.get_running_loop().call_later(_LAST_RETRY_S, tasks.pop(key).cancel)
                    await changed.wait()
                    changed.clear()

    async def _keep_up(self, outbox: _Outbox) -> None:
        delay_s, reported = _FIRST_RETRY_S, ""
        while True:
            try:
                with await self._dialer.link(outbox.peer, outbox.lane) as link:
                    delay_s, reported = _FIRST_RETRY_S, ""
                    log.debug("peer_up", peer=outbox.peer, lane=outbox.lane)
                    await outbox.use(link)
            except* UNREACHABLE as errors:
                reason = str(errors.exceptions[0]) or type(errors.exceptions[0]).__name__
                if outbox.lane == "control" and reason != reported:
                    reported = reason
                    log.info("peer_down", peer=outbox.peer, reason=reason)
            await wait_for(outbox.retry_now, delay_s)
            delay_s = min(2 * delay_s, _LAST_RETRY_S)


async def _raise_on_close(link: Link) -> None:
    await link.receive()
    raise ConnectionResetError("the peer closed the connection")
