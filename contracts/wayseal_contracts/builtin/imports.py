"""The notary chain's import of the key chain's facts: strictly in order, each with its receipt."""

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import nodes, recovery, register, topics
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.era import Era
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import fact_of
from wayseal_protocol.leaf import FACTS_TOPIC, Proof
from wayseal_protocol.note import split_note
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import Count

contract = Contract("imports")

_MAX_RECOVERIES = 64

_previous_tenure = Table("imports", "previous-tenure", nodes.Tenure)
"""Facts that follow an announcement within its block are still signed by the outgoing node set."""
_authors = Table("imports", "author", bytes)
"""By the fact's number: the key that signed its transaction on the key chain."""


def _key_era(call: Call, proof: Proof) -> tuple[nodes.Tenure, Era]:
    tenure = register.require(nodes.tenures.get(call.state, "key"), "chain", "key")
    checkpoint = split_note(proof.checkpoint)[0]
    if checkpoint.origin != nodes.era_of(call.block.network, "key", tenure).origin:
        later = recovery.key_tenures.scan(call.state, (), encode_key((tenure.nodes.epoch + 1,)), _MAX_RECOVERIES)
        for _, each in later:
            if checkpoint.origin == nodes.era_of(call.block.network, "key", each).origin:
                nodes.tenures.set(call.state, ("key",), tenure := each)
    elif checkpoint.size <= tenure.start:
        tenure = _previous_tenure.get(call.state) or tenure
    return tenure, nodes.era_of(call.block.network, "key", tenure)


@contract.export("notary")
def relay(call: Call, proof: Proof) -> None:
    tenure, era = _key_era(call, proof)
    leaf = era.check_proof(proof).leaf
    link, wanted = leaf.outcome.link(FACTS_TOPIC), topics.next_link(call.state, FACTS_TOPIC).count
    if link is None or link.count != wanted:
        raise Refused("out-of-order", f"the notary chain is waiting for fact {wanted}")
    call.link(FACTS_TOPIC)
    _authors.set(call.state, (wanted,), read_header(leaf.header).signer)
    if fact := fact_of(leaf.outcome):
        register.apply(call, fact)
        return
    successor = era.successor(proof)
    _previous_tenure.set(call.state, (), tenure)
    nodes.tenures.set(call.state, ("key",), nodes.Tenure(successor.nodes, successor.start))
    if successor.charter.number > nodes.current_era(call.state, call.block).charter.number:
        nodes.announce(call, successor.nodes.charter)


@contract.view("notary")
def of_fact(call: Call, number: Count) -> Page:
    """The leaf that imported a fact, if there is one yet. It is for the fact's author."""
    author = _authors.get(call.state, number)
    if author is None:
        return Page([])
    if author != call.signer.key:
        raise Refused("no-access", f"fact {number} is another member's")
    return Page([register.require(topics.positions.get(call.state, FACTS_TOPIC, number), "fact", str(number))])
