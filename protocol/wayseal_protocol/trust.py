"""Everything that a verifier believes, grown from the genesis file alone."""

from collections.abc import Sequence

from wayseal_protocol.charter import Charter, Node, SignedCharter
from wayseal_protocol.era import Era, NodeSet, Proved
from wayseal_protocol.leaf import Proof
from wayseal_protocol.note import split_note
from wayseal_protocol.wire import CHAINS, Chain, Wire


class Handover(Wire, frozen=True, tag=1):
    """A node set's receipt for the leaf that announces the next."""

    proof: Proof


Transition = Handover
Transitions = dict[Chain, list[Transition]]
"""For each chain, every change of its node set since genesis."""


class Trust:
    def __init__(self, genesis: SignedCharter) -> None:
        self.genesis = genesis
        self.network = genesis.digest
        self.eras = {chain: [Era(self.network, chain, NodeSet.first(genesis, chain), 0)] for chain in CHAINS}
        self.transitions: Transitions = {chain: [] for chain in CHAINS}

    def extend(self, chain: Chain, transitions: Sequence[Handover]) -> bool:
        """Verify and adopt those of a chain's transitions that are new. Returns whether any was."""
        known, eras = self.transitions[chain], self.eras[chain]
        new = transitions[len(known) :]
        for transition in new:
            eras.append(eras[-1].successor(transition.proof))
            known.append(transition)
        return bool(new)

    @property
    def length(self) -> int:
        return sum(map(len, self.transitions.values()))

    def learn(self, transitions: Transitions) -> bool:
        return sum(self.extend(chain, steps) for chain, steps in transitions.items()) > 0

    @property
    def charter(self) -> Charter:
        """The newest charter that either chain is known to have adopted."""
        return max((eras[-1].charter for eras in self.eras.values()), key=lambda charter: charter.number)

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
