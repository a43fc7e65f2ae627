"""A chain's own node set, and the two steps by which it changes.

First a transaction announces the next set. The present set then signs nothing past that block. Once it has signed
that block, a node records the receipt with `hand_over`, and the next set takes over both Raft and the signing.
The recorded receipts are all that a client needs to follow the changes from genesis.
"""

from functools import lru_cache

from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import register
from wayseal_contracts.call import Block, Call
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.charter import Charter, SignedCharter
from wayseal_protocol.era import Era, Handover, NodeSet, Transition
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.facts import Identity
from wayseal_protocol.leaf import FACTS_TOPIC, Proof
from wayseal_protocol.wire import Chain, Wire

contract = Contract("nodes")


class Tenure(Wire, frozen=True):
    """A node set, and the tree size after which it signs."""

    nodes: NodeSet
    start: int


class Announcement(Wire, frozen=True):
    position: int
    height: int


tenures = Table("nodes", "tenure", Tenure)
"""By chain. The notary chain also keeps the key chain's, to check what it imports."""
announcement = Table("nodes", "announcement", Announcement)
transitions: Table[Transition] = Table("nodes", "transition", Transition)  # type: ignore[arg-type]
"""By the number of the node set that each one starts."""
_names = Table("nodes", "name", bool)
"""Of every node that there has been."""


@lru_cache(maxsize=16)
def era_of(network: bytes, chain: Chain, tenure: Tenure) -> Era:
    return Era(network, chain, tenure.nodes, tenure.start)


def current_era(state: State, block: Block) -> Era:
    return era_of(block.network, block.chain, register.require(tenures.get(state, block.chain), "chain", block.chain))


def _officers(charter: Charter) -> list[Identity]:
    admins = [Identity(f"admin@{each.name}", each.name, "admin", each.admin_key) for each in charter.organisations]
    return admins + [Identity(f"node@{node.name}", node.organisation, "node", node.key) for node in charter.nodes]


def _enrol_officers(state: State, old: Charter | None, new: Charter) -> None:
    for officer in _officers(old) if old else []:
        register.identities.set(state, (officer.key,), replace(officer, revoked=True))
    for officer in _officers(new):
        register.identities.set(state, (officer.key,), officer)
    for organisation in old.organisations if old else ():
        if new.organisation(organisation.name) is None:
            register.departed.set(state, (organisation.name,), True)
    for node in new.nodes:
        _names.set(state, (node.name,), True)


def require_fresh(state: State, old: Charter, new: Charter) -> None:
    """A node that has lost its votes must not come back under its old name, nor a retired key into use."""
    for node in new.nodes:
        if old.node(node.name) is None and _names.get(state, node.name):
            raise Refused("name-taken", f"a node has been called {node.name} before; names are never used again")
    for organisation in new.organisations:
        if register.departed.get(state, organisation.name):
            raise Refused("name-taken", f"{organisation.name} has left the network; names are never used again")
    present = set(_officers(old))
    for officer in (each for each in _officers(new) if each not in present):
        if register.identities.get(state, officer.key):
            raise Refused("key-taken", f"the key given for {officer.name} has been used before")


def install_genesis(state: State, genesis: SignedCharter, chain: Chain) -> None:
    known: tuple[Chain, ...] = ("key", chain)
    for each in known:
        tenures.set(state, (each,), Tenure(NodeSet.first(genesis, each), 0))
    _enrol_officers(state, None, genesis.charter)


def signing_host(call: Call) -> str:
    """The name of the node that signed, which must host this chain."""
    call.signer.require_role("speak for a node", "node")
    name = call.signer.name.removeprefix("node@")
    if all(node.name != name for node in current_era(call.state, call.block).charter.hosts(call.block.chain)):
        raise Refused("not-allowed", f"{name} does not host the {call.block.chain} chain")
    return name


def announce(call: Call, charter: SignedCharter, promoted: tuple[str, ...] = ()) -> None:
    """Announce the node set under `charter`: the present voters that it keeps, and any that are promoted."""
    if announcement.get(call.state):
        raise Unavailable("handover-pending", "the node set is changing; try again in a moment")
    old = current_era(call.state, call.block).nodes
    voters = tuple(name for name in charter.charter.voting(call.block.chain) if name in old.voters + promoted)
    # Raft is safe only if any majority of one set meets any majority of the next.
    if not voters or len(set(voters) ^ set(old.voters)) > 1:
        raise Refused("too-many-changes", f"the {call.block.chain} chain changes one voter at a time, and keeps one")
    announcement.set(call.state, (), Announcement(call.position, call.block.height))
    call.emit("nodes", "announced", NodeSet(old.number + 1, old.epoch, charter, voters))
    if call.block.chain == "key":
        call.link(FACTS_TOPIC)


@contract.export("key", "notary")
def hand_over(call: Call, proof: Proof) -> None:
    call.signer.require_role("hand over", "node")
    state, pending = call.state, announcement.get(call.state)
    if pending is None or pending.position != proof.position:
        raise Refused("not-announced", "no such change of the node set is waiting")
    old = current_era(state, call.block)
    new = old.successor(proof)
    change(state, old, new, Handover(proof))
    call.emit("nodes", "changed", new.nodes.number)


def change(state: State, old: Era, new: Era, transition: Transition) -> None:
    announcement.delete(state)
    tenures.set(state, (new.chain,), Tenure(new.nodes, new.start))
    transitions.set(state, (new.nodes.number,), transition)
    _enrol_officers(state, old.charter, new.charter)
