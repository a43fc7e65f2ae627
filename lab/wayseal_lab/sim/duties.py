"""Stand-ins for what a real server does beside its replica, over connections that the simulator does not have.

It greets peers to learn of newer charters, fetches the payloads that the ledger lists as wanted, and asks for the
vote of a learner that has caught up.
"""

from functools import partial
from typing import TYPE_CHECKING

from wayseal_lab.sim import cast
from wayseal_node.store import schema
from wayseal_node.store.ledger import Applied
from wayseal_node.store.payloads import Named
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.merkle import leaf_hash

if TYPE_CHECKING:
    from wayseal_lab.sim.machine import Process

_ROUND_MS = 250


def read_payload(process: "Process", position: int) -> bytes | None:
    """The node's own sound copy, if it has one."""
    ledger = process.store.ledger
    named = Named.by(ledger, position, ledger.transaction(position)) if position < ledger.tip.size else None
    return process.store.payloads.read_inline(named) if named else None


class Duties:
    def __init__(self, process: "Process") -> None:
        self._process = process
        self._sim = process.machine.sim
        self.charter = process.store.ledger.current_era.charter
        """The newest that the node can prove."""
        self._is_joining = False
        process.later(self._sim.world.random.random() * _ROUND_MS, self._round)

    def on_applied(self, blocks: list[Applied]) -> None:
        if (charter := self._process.replica.execution.era.charter).number > self.charter.number:
            self.charter = charter

    def _peers(self) -> list["Process"]:
        name, network = self._process.name, self._sim.network
        known = [peer for peer in self._sim.processes() if peer.name != name and self.charter.node(peer.name)]
        return [peer for peer in known if not peer.is_paused and network.connects(name, peer.name)]

    def _round(self) -> None:
        process, ledger = self._process, self._process.store.ledger
        process.later(_ROUND_MS, self._round)
        if self.charter.number < self._sim.referee.era.charter.number:
            charters = [self.charter, *(peer.duties.charter for peer in self._peers())]
            self.charter = max(charters, key=lambda charter: charter.number)
        wanted = ledger.wanted(0, 256)
        for position, _ in wanted:
            for peer in self._peers():
                peer.step(self._serve, peer, position)
        era = process.replica.execution.era
        waits = process.name not in era.nodes.voters and process.name in era.charter.voting(cast.CHAIN)
        if waits and not wanted and not self._is_joining:
            self._is_joining = True
            process.replica.barriers.add(self._ask_for_vote)

    def _serve(self, peer: "Process", position: int) -> None:
        if payload := read_payload(peer, position):
            self._process.later(5, self._process.run, partial(self._keep, position, payload), lambda _: None)

    def _keep(self, position: int, payload: bytes) -> None:
        process, ledger = self._process, self._process.store.ledger
        named = Named.by(ledger, position, ledger.transaction(position))
        if named and read_payload(process, position) is None:
            file = process.store.payloads.files.create(named.file_name)
            file.write(0, [payload, leaf_hash(payload)])
            file.sync()
            self._sim.world.reach("payloads fetched", process.name, f"fetches the payload of leaf {position}")
        ledger.database.write({schema.key(schema.WANTED, position): None})

    def _ask_for_vote(self, error: Unavailable | None) -> None:
        process = self._process
        keys = process.machine.keyring.of(process.replica.execution.era.charter.node(process.name))
        if error or keys is None:
            self._is_joining = False
        else:
            process.replica.intake.submit(self._sim.pen.sign(keys.identity, "governance.ready"), self._answered)

    def _answered(self, _: object) -> None:
        self._is_joining = False
