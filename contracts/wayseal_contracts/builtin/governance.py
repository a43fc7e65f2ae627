"""Changing the charter, and promoting the nodes that it adds.

A proposal is the whole next charter, and an approval is an admin's signature of it. So the signatures that pass it
are also what convinces any client, who needs nothing but the charter before.
"""

from typing import Annotated

from msgspec import Meta

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import nodes, register
from wayseal_contracts.call import Call
from wayseal_contracts.storage import Table
from wayseal_protocol.charter import Charter, SignedCharter
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import Signature
from wayseal_protocol.limits import MAX_CHARTER_BYTES
from wayseal_protocol.wire import CHAINS, Count, Id

contract = Contract("governance")

_MAX_OPEN_PROPOSALS = 16
"""For each organisation."""

_proposals = Table("governance", "proposal", SignedCharter)
"""By the number that the charter would have, and its id."""
_proposed = Table("governance", "proposed", int)
"""By that number and organisation: how many it has proposed."""


def _check_change(call: Call, old: Charter, new: Charter) -> None:
    if new.name != old.name or new.rules < old.rules or new.recovery:
        raise Refused("bad-charter", "a proposal cannot rename the network, lower its rules or recover it")
    nodes.require_fresh(call.state, old, new)
    for chain in CHAINS:
        before, after = set(old.voting(chain)), set(new.voting(chain))
        if len(before - after) > 1 or not before & after:
            raise Refused(
                "too-many-changes",
                f"a charter takes the vote on the {chain} chain from one node at most, and keeps one",
            )
        for node in old.hosts(chain):
            if (kept := new.node(node.name)) and chain not in kept.seats:
                raise Refused("bad-charter", f"{node.name} cannot give up a chain; make it an archive, or replace it")


def _sign(call: Call, proposal: SignedCharter, signature: bytes) -> bool:
    """Returns whether the charter has passed."""
    call.signer.require_role("vote on the charter", "admin")
    current = nodes.current_era(call.state, call.block).nodes.charter
    if proposal.charter.previous != current.digest or proposal.charter.number != current.charter.number + 1:
        raise Refused("stale-proposal", "the charter has changed since this was proposed; propose it again")
    _check_change(call, current.charter, proposal.charter)
    proposal = proposal.with_signature(call.signer.organisation, signature)
    approvers = proposal.approvers(current.charter)
    if call.signer.organisation not in approvers:
        raise Refused("bad-signature", "the signature is not the admin's, of this charter")
    _proposals.set(call.state, (proposal.charter.number, proposal.id), proposal)
    if passed := len(approvers) >= current.charter.majority():
        nodes.announce(call, proposal)
    return passed


@contract.export("key")
def propose(call: Call, text: Annotated[bytes, Meta(max_length=MAX_CHARTER_BYTES)], signature: Signature) -> bool:
    """Counts as an approval."""
    draft = SignedCharter(text)
    slot = (draft.charter.number, call.signer.organisation)
    count = _proposed.get(call.state, *slot) or 0
    if count >= _MAX_OPEN_PROPOSALS:
        raise Refused("too-many", f"an organisation can have {_MAX_OPEN_PROPOSALS} open proposals")
    _proposed.set(call.state, slot, count + 1)
    return _sign(call, _proposals.get(call.state, draft.charter.number, draft.id) or draft, signature)


@contract.export("key")
def approve(call: Call, number: Count, id: Id, signature: Signature) -> bool:
    return _sign(call, register.require(_proposals.get(call.state, number, id), "proposal", id), signature)


@contract.view("key")
def proposals(call: Call, number: Count) -> list[SignedCharter]:
    """Those for the charter of that number."""
    call.signer.require_role("read proposals", "admin")
    return [proposal for _, proposal in _proposals.scan(call.state, (number,), b"", 1024)]


@contract.export("key", "notary")
def ready(call: Call) -> None:
    """A learner's statement that it holds the chain's blocks and payloads, on which it gets the vote its seat has."""
    name, era = nodes.signing_host(call), nodes.current_era(call.state, call.block)
    if name in era.nodes.voters or name not in era.charter.voting(call.block.chain):
        raise Refused("not-joining", f"{name} is not waiting for a vote on the {call.block.chain} chain")
    nodes.announce(call, era.nodes.charter, (name,))
