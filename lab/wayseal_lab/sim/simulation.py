"""One simulated network, and the verbs with which a scenario or a seed's faults act on it."""

from collections.abc import Callable, Iterator

from wayseal_lab.sim import cast
from wayseal_lab.sim.admins import Admins
from wayseal_lab.sim.clients import Clients
from wayseal_lab.sim.duties import read_payload
from wayseal_lab.sim.machine import Build, Machine, Process
from wayseal_lab.sim.network import Network
from wayseal_lab.sim.referee import Referee
from wayseal_lab.sim.world import Violation, World
from wayseal_node.replica.host import TICK_MS
from wayseal_node.replica.messages import Message

PATIENCE_MS = 30_000


class Simulation:
    def __init__(self, world: World, nodes: int, build: Build) -> None:
        self.world = world
        self.build = build
        self.genesis = cast.genesis(nodes)
        self.pen = cast.Pen(self.genesis.digest)
        self.network = Network(world, self._deliver)
        self.referee = Referee(self)
        self.clients = Clients(self)
        self.admins = Admins(self)
        self.machines: dict[str, Machine] = {}
        for _ in range(nodes):
            self.add_machine()

    def add_machine(self) -> Machine:
        name = cast.node_name(len(self.machines) + 1)
        machine = self.machines[name] = Machine(self, name)
        machine.start()
        return machine

    def _deliver(self, sender: str, recipient: str, message: Message) -> None:
        if process := self.machines[recipient].process:
            process.step(process.replica.receive, sender, message)

    def processes(self) -> list[Process]:
        return [machine.process for machine in self.machines.values() if machine.process]

    def leader(self) -> Process | None:
        """Of the highest term, where several think that they lead."""
        leaders = [process for process in self.processes() if process.replica.raft.leading]
        return max(leaders, key=lambda process: process.replica.raft.term, default=None)

    def isolate(self, *names: str) -> None:
        others = [name for name in self.machines if name not in names]
        self.world.reach("partitions", "network", f"cuts off {', '.join(names)}")
        self.network.cut(names, others)
        self.network.cut(others, names)

    def run_until(self, condition: Callable[[], object], step_ms: float = 1) -> None:
        deadline_ms = self.world.now_ms + PATIENCE_MS
        while not condition():
            if self.world.now_ms > deadline_ms:
                waits = "; ".join(self._unsettled()) or "the scenario's condition does not come true"
                raise Violation("progress", f"after {PATIENCE_MS // 1000} s, {waits}")
            self.world.run(step_ms)

    def begin(self) -> None:
        """Elect a leader and enrol the members who write."""
        self.clients.enrol()
        self.run_until(lambda: not self.clients.waiting, 10)

    def heal(self) -> None:
        """Stop every fault. Bits that have flipped stay flipped."""
        self.world.say("faults", "stop")
        self.network.heal()
        self.referee.on_moment = lambda moment, name: None
        for machine in self.machines.values():
            machine.drive.is_full = False
            machine.drive.light_fuse(0)
            machine.tick_ms, machine.job_ms = TICK_MS, self.build.job_ms
            if machine.skew_ms:
                machine.set_skew(0)
            machine.start()
            if machine.process:
                machine.process.resume()

    def settle(self) -> None:
        """Heal, and require that all work ends, a new write and read succeed, and every node holds everything."""
        self.heal()
        self.clients.write()
        self.clients.read()
        self.run_until(lambda: not any(self._unsettled()), TICK_MS)
        hosts = [process for process in self.processes() if self.referee.era.charter.node(process.name)]
        ledgers = {process.store.ledger.tip.height: process.machine.drive.database.replicated() for process in hosts}
        for process in hosts:
            if process.machine.drive.database.replicated() != ledgers[process.store.ledger.tip.height]:
                raise Violation("same-ledger", f"{process.name} ends with other rows than a node at the same block")
            process.step(self._audit, process)

    def _unsettled(self) -> Iterator[str]:
        for operation in self.clients.waiting:
            yield f"{operation.name} has no answer"
        if self.admins.are_busy:
            yield "the charter has not changed"
        era, height = self.referee.era, len(self.referee.committed) - 1
        if era.nodes.voters != era.charter.voting(cast.CHAIN):
            yield "a learner has no vote"
        for node in era.charter.nodes:
            process = self.machines[node.name].process
            if process is None:
                yield f"{node.name} is not running"
            elif process.replica.raft.ballot.amnesic:
                yield f"{node.name} is not repaired"
            elif process.replica.cosigning.receipted.height < height:
                yield f"{node.name} has no checkpoint of block {height}"
            elif process.machine.drive.database.wants_payloads:
                yield f"{node.name} lacks a payload"

    def _audit(self, process: Process) -> None:
        ledger = process.store.ledger
        for transaction, operation in self.clients.acknowledged.items():
            assert operation.proof
            position = operation.proof.position
            if ledger.leaf(position) != operation.proof.leaf:
                raise Violation("durable", f"{process.name} has lost acknowledged leaf {position}")
            # Finding a bit that has flipped in a payload at rest is the scrub's work, outside the replica.
            if not process.machine.drive.is_rotten and read_payload(process, position) != transaction.payload:
                raise Violation("durable", f"{process.name} has lost the payload of acknowledged leaf {position}")
