"""The organisations' admins, who change the node set by real governance transactions, one charter at a time."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from wayseal_lab.sim import cast
from wayseal_lab.sim.world import Violation
from wayseal_protocol.amendment import amend
from wayseal_protocol.charter import Node, SignedCharter

if TYPE_CHECKING:
    from wayseal_lab.sim.simulation import Simulation


class Admins:
    def __init__(self, sim: "Simulation") -> None:
        self._sim = sim
        self._number = 0

    @property
    def are_busy(self) -> bool:
        return self._sim.referee.era.charter.number < self._number

    def add(self, *, voting: bool = True) -> str:
        name = self._sim.add_machine().name
        self._propose("nodes added", f"add {name}", [cast.node_entry(name, voting=voting)])
        return name

    def remove(self, name: str) -> None:
        """Its process is left running."""
        self._propose("nodes removed", f"remove {name}", remove=[name])

    def set_voting(self, name: str, voting: bool) -> None:
        generation = len(self._sim.machines[name].keyring.generations) - 1
        entry = cast.node_entry(name, generation, voting=voting)
        self._propose("seats changed", f"make {name} {'a voter' if voting else 'an archive'}", [entry])

    def rotate(self, name: str) -> None:
        generations = self._sim.machines[name].keyring.generations
        generations.append(cast.node_keys(name, len(generations)))
        voting = name in self._sim.referee.era.charter.voting(cast.CHAIN)
        entry = cast.node_entry(name, len(generations) - 1, voting=voting)
        self._propose("keys rotated", f"rotate the keys of {name}", [entry])

    def _propose(self, kind: str, text: str, add: Iterable[Node] = (), remove: Iterable[str] = ()) -> None:
        assert not self.are_busy
        self._sim.world.reach(kind, "admins", f"propose to {text}")
        draft = amend(self._sim.referee.era.nodes.charter, add, remove)
        self._number = draft.charter.number
        proposer, approver = cast.ORGANISATIONS
        approve = partial(self._call, approver, "approve", draft, (self._number, draft.id), lambda: None)
        self._call(proposer, "propose", draft, (draft.text,), approve)

    def _call(
        self, who: str, function: str, draft: SignedCharter, arguments: tuple[object, ...], then: Callable[[], None]
    ) -> None:
        def answered(error: str) -> None:
            if error == "handover-pending":
                self._call(who, function, draft, arguments, then)
            elif error:
                raise Violation("linearizable", f"governance.{function} is valid, but fails as {error}")
            else:
                then()

        admin = cast.admin(who)
        transaction = self._sim.pen.sign(admin, f"governance.{function}", *arguments, draft.sign(admin))
        self._sim.clients.submit(transaction, then=answered)
