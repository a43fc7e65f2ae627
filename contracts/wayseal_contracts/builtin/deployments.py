"""Deploying and upgrading members' contracts, by approval of a majority of organisations.

A proposal, and every approval of it, names the contract, the version that it would become and the source's hash.
So no approval counts for other code, or after an upgrade that its signer did not know of.
"""

from dataclasses import replace as replace_fields
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from wayseal_contracts import builtin
from wayseal_contracts.abi import Contract, Function
from wayseal_contracts.builtin import hosting, nodes, register, topics, votes
from wayseal_contracts.call import Call
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_contracts.vm.program import Program
from wayseal_protocol.api import Text
from wayseal_protocol.deployment import Deployment, EntryPoint, Trial, clean_source, contract_topic, source_hash
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Identity
from wayseal_protocol.gas import NEWEST_SCHEDULE
from wayseal_protocol.limits import MAX_ORGANISATIONS
from wayseal_protocol.wire import Count, Name

contract = Contract("deployments")

MAX_CONTRACTS = 256
MAX_OPEN_PROPOSALS = 16
"""For each organisation."""

SourceHash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]

_proposals = Table("deployments", "proposal", Deployment)
"""By name and hash. All are for the next version, and all go when one passes."""
_drafts = Table("deployments", "draft", tuple[Identity, str])
"""By name and hash: the proposer and the source."""
_open = Table("deployments", "open", int)
"""By organisation: how many of the proposals are its own."""
_count = Table("deployments", "count", int)

topics.READERS["contract"] = lambda state, reader, name: None


def _call_gas(call: Call) -> int:
    limits = nodes.current_era(call.state, call.block).charter.limits
    # A new schedule comes with new rules, so every node that runs these rules refuses alike.
    if limits.gas_schedule != NEWEST_SCHEDULE:
        raise Refused("unknown-gas-schedule", f"the charter's rules have no gas schedule {limits.gas_schedule}")
    return limits.call_gas


def find_function(state: State, name: str, function: str) -> Function | None:
    """An entry point of a member's contract, in the form that built-ins have."""
    program = hosting.find_program(state, name)
    if program is None or function not in program.entries:
        return None
    return Function(
        lambda call, arguments: hosting.run(call, _call_gas(call), name, program, function, arguments),
        program.entries[function][0].is_view,
    )


def _require_next(state: State, name: str, version: int) -> None:
    current = hosting.deployed.get(state, name)
    if version != (expected := current.version + 1 if current else 1):
        raise Refused("stale-proposal", f"the next version of {name} is {expected}, not {version}")


def _proposal(state: State, name: str, version: int, hash: str) -> Deployment:
    _require_next(state, name, version)
    return register.require(_proposals.get(state, name, hash), "proposal", f"of {name} with the hash {hash}")


def _all_proposals(state: State, *name: str) -> list[Deployment]:
    return [row for _, row in _proposals.scan(state, name, b"", 4 * MAX_ORGANISATIONS * MAX_OPEN_PROPOSALS)]


def _drop(state: State, proposal: Deployment) -> None:
    _proposals.delete(state, proposal.name, proposal.hash)
    _drafts.delete(state, proposal.name, proposal.hash)
    _open.set(state, (proposal.organisation,), (_open.get(state, proposal.organisation) or 0) - 1)


def _approve(call: Call, proposal: Deployment, program: Program | None) -> Deployment:
    state, name = call.state, proposal.name
    approvals, passed = votes.add_approval(call, proposal.approvals)
    proposal = replace(proposal, approvals=approvals, status="deployed" if passed else "proposed")
    _proposals.set(state, (name, proposal.hash), proposal)
    if not passed:
        return proposal
    count = (_count.get(state) or 0) + (proposal.version == 1)
    if count > MAX_CONTRACTS:
        raise Refused("too-many", f"a network has at most {MAX_CONTRACTS} contracts")
    _count.set(state, (), count)
    proposer, source = register.require(_drafts.get(state, name, proposal.hash), "proposal", proposal.hash)
    program = program or hosting.examine(call, _call_gas(call), name, source)
    for each in _all_proposals(state, name):
        _drop(state, each)
    call.emit("deployments", "deployed", proposal)
    call.link(contract_topic(name))
    migration = replace_fields(call, signer=proposer)
    try:
        hosting.install(migration, _call_gas(call), proposal, source, program)
    finally:
        call.gas = migration.gas
    return proposal


@contract.export("notary")
def propose(call: Call, name: Name, version: Count, source: str) -> Deployment:
    """An admin's proposal is also its approval, whether or not the same has been proposed already."""
    call.signer.require_role("propose a contract", "admin", "platform", "enterprise", "regulator", "insurer")
    if name in builtin.BUILT_IN or name == "register":
        raise Refused("name-taken", f"{name} is the name of a built-in contract")
    state, signer, source, program = call.state, call.signer, clean_source(source), None
    _require_next(state, name, version)
    proposal = _proposals.get(state, name, hash := source_hash(source))
    if proposal is None:
        if (count := _open.get(state, signer.organisation) or 0) >= MAX_OPEN_PROPOSALS:
            raise Refused("too-many", f"an organisation can have {MAX_OPEN_PROPOSALS} open proposals; withdraw one")
        program = hosting.examine(call, _call_gas(call), name, source)
        proposal = Deployment(name, version, hash, signer.name, signer.organisation, (), "proposed")
        _proposals.set(state, (name, hash), proposal)
        _drafts.set(state, (name, hash), (signer, source))
        _open.set(state, (signer.organisation,), count + 1)
    return _approve(call, proposal, program) if signer.role == "admin" else proposal


@contract.export("notary")
def approve(call: Call, name: Name, version: Count, hash: SourceHash) -> Deployment:
    return _approve(call, _proposal(call.state, name, version, hash), None)


@contract.export("notary")
def withdraw(call: Call, name: Name, version: Count, hash: SourceHash) -> None:
    """The proposer or its admin takes back the proposal. Any other admin takes back its approval."""
    proposal, signer = _proposal(call.state, name, version, hash), call.signer
    is_admin = signer.role == "admin"
    if signer.name == proposal.proposer or (is_admin and signer.organisation == proposal.organisation):
        _drop(call.state, proposal)
    elif is_admin and signer.organisation in proposal.approvals:
        approvals = tuple(each for each in proposal.approvals if each != signer.organisation)
        _proposals.set(call.state, (name, hash), replace(proposal, approvals=approvals))
    else:
        raise Refused("not-allowed", f"{signer.name} has neither made nor approved this proposal")


@contract.view("notary")
def current(call: Call, name: Name) -> Deployment | None:
    return hosting.deployed.get(call.state, name)


@contract.view("notary")
def listing(call: Call) -> list[Deployment]:
    """The contracts in force, then the open proposals."""
    return [row for _, row in hosting.deployed.scan(call.state, (), b"", MAX_CONTRACTS)] + _all_proposals(call.state)


@contract.view("notary")
def source(call: Call, name: Name, hash: SourceHash) -> str:
    """Of the version in force, or of a proposal."""
    row = hosting.deployed.get(call.state, name)
    if row and row.hash == hash:
        return register.require(hosting.sources.get(call.state, name, row.version), "contract", name)
    return register.require(_drafts.get(call.state, name, hash), "proposal", f"of {name} with the hash {hash}")[1]


@contract.view("notary")
def interface(call: Call, name: Name) -> list[EntryPoint]:
    return hosting.require_program(call.state, name).interface


@contract.view("notary")
def dry_run(call: Call, name: Name, function: Text, arguments: bytes) -> Trial:
    program = hosting.require_program(call.state, name)
    savepoint = call.state.savepoint()
    try:
        result = hosting.run(call, _call_gas(call), name, program, function, arguments)
    finally:
        call.state.roll_back(savepoint)
    return Trial(result, tuple(call.events), call.gas)
