"""The links that others open to this node: members' sessions, and peers' lanes."""

import asyncio

from wayseal_node.server.caller import Caller
from wayseal_node.server.chains import Chains
from wayseal_node.server.gate import Gate
from wayseal_node.server.metrics import Metrics
from wayseal_node.server.peers import MAX_PEER_FRAME_BYTES, PeerFrame, Peers
from wayseal_node.server.session import Session
from wayseal_node.server.standing import Standing
from wayseal_protocol.api import Failure
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.limits import MAX_FRAME_BYTES
from wayseal_protocol.link import Hello, Lane, Link
from wayseal_protocol.wire import Bytes, decode, encode

_WELCOME = encode(None)


class Links:
    def __init__(self, standing: Standing, chains: Chains, peers: Peers, gate: Gate, metrics: Metrics) -> None:
        self._standing = standing
        self._chains = chains
        self._peers = peers
        self._gate = gate
        self._metrics = metrics

    async def serve(self, link: Link, first_frame: Bytes) -> None:
        try:
            hello = decode(first_frame, Hello, "hello")
            if hello.route == "session":
                await self._session(link, await self._gate.admit(hello.authorization))
            else:
                await self._lane(link, self._gate.read_credential(hello.authorization), hello.route)
        except WaysealError as error:
            link.write(encode(Failure.of(error)))

    async def _session(self, link: Link, caller: Caller) -> None:
        link.max_bytes = MAX_FRAME_BYTES
        with self._gate.shares.session(caller, link) as share:
            await link.send(_WELCOME)
            await Session(link, caller, self._chains, self._gate.rates, share, self._metrics).run()

    async def _lane(self, link: Link, caller: Caller, lane: Lane) -> None:
        if caller.node is None:
            self._peers.heard_from_stranger()
            raise Refused("not-allowed", "the key is not that of a node in the charter")
        standing = self._standing
        peer, version, link.max_bytes = caller.node.name, standing.version, MAX_PEER_FRAME_BYTES
        await link.send(_WELCOME)
        self._peers.heard_from(peer)
        try:
            while True:
                frame = await link.receive()
                if version != standing.version:
                    if standing.peer_with(caller.key) is None:
                        break
                    version = standing.version
                for chain, message in decode(frame, PeerFrame, "peer message"):
                    if running := self._chains.running.get(chain):
                        running.step(running.replica.receive, peer, message)
                if len(frame) > 16_384:
                    # Checking a run of full frames must not keep heartbeats waiting.
                    await asyncio.sleep(0)
        except Refused as error:
            self._chains.alarms.sound("bad_message", peer=peer, reason=error.message)
        finally:
            if lane == "control":
                for running in self._chains.running.values():
                    running.step(running.replica.raft.suspect, peer)
