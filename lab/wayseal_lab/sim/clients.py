"""Clients that write and read through any node and, like the SDK, try another when one gives no answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import shake_128
from typing import TYPE_CHECKING

from wayseal_lab.sim import cast
from wayseal_lab.sim.history import History
from wayseal_lab.sim.world import Violation
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.facts import Card
from wayseal_protocol.leaf import Proof
from wayseal_protocol.sealing import Opener
from wayseal_protocol.transaction import Transaction, transaction_id

if TYPE_CHECKING:
    from wayseal_lab.sim.machine import Process
    from wayseal_lab.sim.simulation import Simulation

_SEALING_KEY = Opener(bytes(32)).public_key


@dataclass(eq=False, slots=True)
class Operation:
    """A write, or without a transaction a read."""

    name: str
    size_at_start: int
    via: str | None
    """The node to ask first."""
    transaction: Transaction | None = None
    then: Callable[[str], None] | None = None
    """Given a write's error code, which is empty on success. Without it, any error is a violation."""
    attempt: int = 0
    is_done: bool = False
    proof: Proof | None = None


class Clients:
    def __init__(self, sim: "Simulation") -> None:
        self._sim = sim
        self._world = sim.world
        self._history = History()
        self._count = 0
        self.patience_ms = 500
        """How long a client waits for one node before it asks another as well."""
        self.waiting: list[Operation] = []
        self.acknowledged: dict[Transaction, Operation] = {}
        self._open_orders: list[str] = []

    # The workload.

    def enrol(self) -> None:
        for name in cast.ORGANISATIONS:
            card = Card.sign(self._sim.pen.network, name, cast.signer(name), _SEALING_KEY)
            self.submit(self._sim.pen.sign(cast.admin(name), "members.enrol", card, name, "", ""))

    def write(self, via: str | None = None, payload_bytes: int | None = None) -> Operation:
        """Request an order, whose terms are an inline payload."""
        size = payload_bytes or self._world.random.randint(16, 1500)
        payload = shake_128(self._count.to_bytes(8)).digest(size)
        transaction = self._sim.pen.sign(cast.signer("enterprise"), "orders.request", "platform", None, payload=payload)
        return self.submit(transaction, via)

    def close_order(self, via: str | None = None) -> None:
        """Valid only after an acknowledged write, so a node that judges by stale state would wrongly refuse it."""
        if self._open_orders:
            self.submit(self._sim.pen.sign(cast.signer("platform"), "orders.close", self._open_orders.pop()), via)

    def repeat(self) -> None:
        """Send an acknowledged transaction again, which must give its first outcome."""
        earlier = self._world.random.choice(list(self.acknowledged.values()))
        self._world.reach("writes repeated")
        self._begin(Operation(f"repeat of {earlier.name}", 0, None, earlier.transaction))

    def submit(
        self, transaction: Transaction, via: str | None = None, then: Callable[[str], None] | None = None
    ) -> Operation:
        return self._begin(Operation(f"write {self._count}", self._history.size, via, transaction, then))

    def read(self, via: str | None = None) -> Operation:
        return self._begin(Operation(f"read {self._count}", self._history.size, via))

    # One operation.

    def _begin(self, operation: Operation) -> Operation:
        self._count += 1
        self.waiting.append(operation)
        self._try(operation, 0)
        return operation

    def _try(self, operation: Operation, attempt: int) -> None:
        """An earlier attempt stays under way, and may still be the one that is answered."""
        if operation.is_done or attempt != operation.attempt:
            return
        operation.attempt += 1
        world, sim = self._world, self._sim
        name = (not attempt and operation.via) or world.random.choice(sim.referee.era.charter.nodes).name
        process = sim.machines[name].process
        world.after(self.patience_ms if process else 20, self._try, operation, operation.attempt)
        if process is None:
            return
        world.say("client", f"sends {operation.name} to {name}")
        answer = partial(self._answered, operation, operation.attempt, process)
        if operation.transaction:
            process.later(1, process.replica.intake.submit, operation.transaction, answer)
        else:
            process.later(1, process.replica.barriers.add, answer)

    def _answered(
        self, operation: Operation, attempt: int, process: "Process", answer: Proof | WaysealError | None
    ) -> None:
        world, error = self._world, ""
        if isinstance(answer, Unavailable):
            world.after(50, self._try, operation, attempt)
            return
        if isinstance(answer, Proof) and operation.transaction:
            error = self._sim.referee.check_receipt(process.name, operation.transaction, answer).leaf.outcome.error
            self._history.wrote(operation.size_at_start, answer.position)
            operation.proof, result = answer, f"leaf {answer.position} {error}"
        elif isinstance(answer, WaysealError):
            error, result = answer.code, f"refused: {answer.message}"
        else:
            size = process.store.ledger.last_block().size
            self._history.read(operation.size_at_start, size)
            result = f"{size} leaves"
        if error and operation.then is None:
            rule = "exactly-once" if operation.transaction in self.acknowledged else "linearizable"
            raise Violation(rule, f"{process.name} fails {operation.name}, which is valid: {result}")
        if operation.is_done:
            return
        operation.is_done = True
        self.waiting.remove(operation)
        world.reach("receipts" if operation.proof else "refusals" if error else "reads")
        world.say("client", f"{operation.name} by {process.name}: {result.strip()}")
        if operation.transaction and not error and operation.transaction not in self.acknowledged:
            self._acknowledge(operation, operation.transaction)
        if operation.then:
            world.after(1, operation.then, error)

    def _acknowledge(self, operation: Operation, transaction: Transaction) -> None:
        self.acknowledged[transaction] = operation
        if transaction.payload:
            self._open_orders.append(transaction_id(transaction.header)[:16].hex())
