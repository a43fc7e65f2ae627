"""Enrolment and revocation. An organisation's admin manages its members, and a platform its own vehicles too."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import nodes, register
from wayseal_contracts.call import Call
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Card, Identity, Member, MemberRole
from wayseal_protocol.fleet import check_vehicle
from wayseal_protocol.limits import PAGE_ROWS
from wayseal_protocol.wire import Name

contract = Contract("members")

_by_role = Table("members", "role", str)
"""By role and name: the name."""
_vins = Table("members", "vin", str)
"""By organisation and VIN: the vehicle, until it is revoked."""

Label = Annotated[str, Meta(max_length=32)]


def _require_manager(call: Call, role: str, action: str) -> None:
    if role == "vehicle":
        call.signer.require_role(f"{action} a vehicle", "admin", "platform")
    else:
        call.signer.require_role(f"{action} a member", "admin")


@contract.export("key")
def enrol(call: Call, card: Card, role: MemberRole, vin: Label, plate: Label) -> None:
    _require_manager(call, role, "enrol")
    state, name = call.state, call.signer.organisation
    organisation = register.require(
        nodes.current_era(state, call.block).charter.organisation(name), "organisation", name
    )
    if organisation.role != ("platform" if role in ("vehicle", "server") else role):
        raise Refused("not-allowed", f"{name} joined as {organisation.role}, so it cannot enrol the role {role}")
    if not card.is_signed(call.block.network):
        raise Refused("bad-card", f"the card of {card.name} is not signed by its own key for this network")
    if register.members.get(state, card.name):
        raise Refused("name-taken", f"the name {card.name} is taken; names are never used again")
    if owner := register.identities.get(state, card.key):
        raise Refused("key-taken", f"the key already belongs to {owner.name}")
    if role == "vehicle":
        _claim_vin(call, card.name, vin, plate)
    elif vin or plate:
        raise Refused("not-a-vehicle", "only a vehicle has a VIN and a plate")
    _by_role.set(state, (role, card.name), card.name)
    register.publish(call, Member(Identity(card.name, name, role, card.key), card.sealing_key, vin, plate))


def _claim_vin(call: Call, vehicle: str, vin: str, plate: str) -> None:
    check_vehicle(vin, plate)
    if holder := _vins.get(call.state, call.signer.organisation, vin):
        raise Refused("vin-taken", f"{holder} has the VIN {vin}; revoke it first")
    _vins.set(call.state, (call.signer.organisation, vin), vehicle)


@contract.export("key")
def revoke(call: Call, name: Name) -> None:
    member = register.require(register.members.get(call.state, name), "member", name)
    identity = member.identity
    _require_manager(call, identity.role, "revoke")
    if identity.organisation != call.signer.organisation:
        raise Refused("not-allowed", f"{name} belongs to {identity.organisation}, which alone can revoke it")
    if identity.revoked:
        raise Refused("already-revoked", f"{name} has already been revoked")
    if member.vin:
        _vins.delete(call.state, identity.organisation, member.vin)
    register.publish(call, replace(member, identity=replace(identity, revoked=True)))


def may_see(call: Call, name: str) -> bool:
    """A fleet is its owner's and the regulator's business. Other members are a directory for all."""
    identity = register.require(register.members.get(call.state, name), "member", name).identity
    reader = call.signer
    if identity.role != "vehicle" or reader.role == "regulator":
        return True
    return reader.name == name if reader.role == "vehicle" else reader.organisation == identity.organisation


@contract.view("key")
def get(call: Call, name: Name) -> Page:
    if not may_see(call, name):
        raise Refused("no-access", f"{name} is another organisation's vehicle")
    return register.page_of(call.state, "member", [name])


@contract.view("key")
def with_role(call: Call, role: MemberRole, cursor: bytes) -> Page:
    rows = _by_role.scan(call.state, (role,), cursor, PAGE_ROWS)
    names = [name for _, name in rows if may_see(call, name)]
    return register.page_of(call.state, "member", names, register.next_cursor(rows))


@contract.view("key", "notary")
def me(call: Call) -> Identity:
    return call.signer
