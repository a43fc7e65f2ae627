"""Everything that a verifier believes, grown from the genesis file alone."""

from collections.abc import Sequence

from wayseal_protocol.charter import Charter, Node, SignedCharter
from wayseal_protocol.era import Era, NodeSet, Proved, Recovery, Transition
from wayseal_protocol.leaf import Proof
from wayseal_protocol.note import split_note
from wayseal_protocol.wire import CHAINS, Chain

__all__ = ["Transition", "Transitions", "Trust"]

Transitions = dict[Chain, list[Transition]]
"""For each chain, every change of its node set since genesis."""


class Trust:
    def __init__(self, genesis: SignedCharter) -> None:
        self.genesis = genesis
        self.network = genesis.digest
        self.eras = {chain: [Era(self.network, chain, NodeSet.first(genesis, chain), 0)] for chain in CHAINS}
        self.transitions: Transitions = {chain: [] for chain in CHAINS}
        self.version = 0
        """Grows with each transition that is adopted."""

    def extend(self, chain: Chain, transitions: Sequence[Transition]) -> None:
        """Verify and adopt those of a chain's transitions that are new."""
        known, eras = self.transitions[chain], self.eras[chain]
        for index, transition in enumerate(transitions):
            if index >= len(known) or self._abandons(chain, transition):
                eras[index + 1 :], known[index:] = [eras[index].followed_by(transition)], [transition]
                self.version += 1

    def _abandons(self, chain: Chain, transition: Transition) -> bool:
        """A recovery may go back behind changes that are known here, but only by the word of the newest charter."""
        newest = self.eras[chain][-1].nodes
        if not isinstance(transition, Recovery) or transition.point(chain).epoch <= newest.epoch:
            return False
        return any(each.charter.previous == newest.charter.digest for each in transition.charters)

    def learn(self, transitions: Transitions) -> None:
        for chain, steps in transitions.items():
            self.extend(chain, steps)

    @property
    def signed_charter(self) -> SignedCharter:
        """The newest charter that either chain is known to have adopted."""
        return max((eras[-1] for eras in self.eras.values()), key=lambda era: era.charter.number).nodes.charter

    @property
    def charter(self) -> Charter:
        return self.signed_charter.charter

    def entries(self, node: str) -> list[Node]:
        """What the chains' present charters say of a node. They differ only while a change is on its way."""
        return [entry for eras in self.eras.values() if (entry := eras[-1].charter.node(node))]

    def era_of(self, chain: Chain, note: bytes) -> Era:
        """The only era that may have signed a checkpoint of that size."""
        eras = self.eras[chain]
        if len(eras) == 1:
            return eras[0]
        size = split_note(note)[0].size
        return next((era for era in reversed(eras) if era.start < size), eras[0])

    def check_proof(self, chain: Chain, proof: Proof) -> Proved:
        return self.era_of(chain, proof.checkpoint).check_proof(proof)
