"""Requests for an order's evidence, and the grants or refusals of those who hold its key."""

from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import payloads, register
from wayseal_contracts.builtin.orders import new_id
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import decode_key
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Access, Reason, Scope
from wayseal_protocol.limits import PAGE_ROWS
from wayseal_protocol.wire import Id

contract = Contract("access")

MAX_PARCELS = 1000

_full_grants = Table("access", "full", bool)
"""By order and member."""
_concerning = Table("access", "concerning", str)
"""By party and the request's position, negated so that the newest comes first: its id."""


def _load_to_decide(call: Call, id: str) -> Access:
    access = register.require(register.accesses.get(call.state, id), "query", id)
    order = register.require(register.orders.get(call.state, access.order), "order", access.order)
    signer = call.signer
    # A colleague who was granted the key can carry on when the first holder has left. An outsider cannot pass it on.
    colleague = signer.organisation in order.organisations and _full_grants.get(call.state, order.id, signer.name)
    if signer.name not in order.holders and not colleague:
        raise Refused("not-allowed", f"only a holder of the order's key can decide, and {signer.name} is not one")
    if access.requester == signer.name:
        raise Refused("not-allowed", "nobody decides their own request")
    return access


@contract.export("key")
def request(call: Call, order: Id, reason: Reason, scope: Scope | None) -> str:
    call.signer.require_role("request access", "regulator", "insurer", "platform", "enterprise")
    row = register.require(register.orders.get(call.state, order), "order", order)
    if not row.public_key:
        raise Refused("no-key", f"order {order} was never accepted, so it has no evidence")
    if not reason.strip(" \t\r\n"):
        raise Refused("no-reason", "a request for access needs a reason")
    if scope and scope.since_ms > scope.until_ms:
        raise Refused("bad-scope", "the time window ends before it starts")
    id = new_id(call)
    if register.accesses.get(call.state, id):
        raise Refused("id-taken", f"query {id} exists")
    register.publish(call, Access(id, order, call.signer.name, reason, scope, "requested", "", "", ()))
    for party in (call.signer.name, *("@" + organisation for organisation in row.organisations)):
        _concerning.set(call.state, (party, -call.position), id)
    return id


@contract.export("key", payload="inline")
def grant(call: Call, id: Id, scope: Scope | None) -> None:
    """The payload holds the order's key or, with a `scope`, batches' keys. Granting that scope again adds more."""
    access = _load_to_decide(call, id)
    if access.status != "requested" and not (access.status == "granted" and scope and scope == access.scope):
        raise Refused("already-decided", f"query {id} has already been {access.status}")
    if access.scope and not (scope and scope.within(access.scope)):
        raise Refused("bad-scope", "a grant cannot cover more than was asked for")
    if scope and scope.since_ms > scope.until_ms:
        raise Refused("bad-scope", "the time window ends before it starts")
    payloads.expect(call, access.order)
    if len(access.parcels) >= MAX_PARCELS:
        raise Refused("too-large", f"a grant can have {MAX_PARCELS:,} parts; ask for a new request")
    if register.require(register.members.get(call.state, access.requester), "member", id).identity.revoked:
        raise Refused("revoked", f"{access.requester} has been revoked")
    if scope is None:
        _full_grants.set(call.state, (access.order, access.requester), True)
    parcels = (*access.parcels, call.transaction)
    register.publish(call, replace(access, scope=scope, status="granted", decided_by=call.signer.name, parcels=parcels))


@contract.export("key")
def refuse(call: Call, id: Id, answer: Reason) -> None:
    access = _load_to_decide(call, id)
    if access.status != "requested":
        raise Refused("already-decided", f"query {id} has already been {access.status}")
    register.publish(call, replace(access, status="refused", decided_by=call.signer.name, answer=answer))


@contract.view("key")
def get(call: Call, id: Id) -> Page:
    access = register.require(register.accesses.get(call.state, id), "query", id)
    if access.requester != call.signer.name:
        register.require_party(call.state, call.signer, access.order)
    return register.page_of(call.state, "access", [id])


@contract.view("key")
def of_order(call: Call, order: Id, cursor: bytes) -> Page:
    """A party sees every request for the order, and anyone else their own."""
    register.require(register.positions.get(call.state, "order", order), "order", order)
    sees_all = register.is_party(call.state, call.signer, order)
    rows = register.order_accesses.scan(call.state, (order,), cursor, PAGE_ROWS)
    ids = [str(decode_key(key)[0]) for key, requester in rows if sees_all or requester == call.signer.name]
    return register.page_of(call.state, "access", ids, register.next_cursor(rows))


@contract.view("key")
def mine(call: Call, cursor: bytes) -> Page:
    """The caller's own requests and those for its organisation's orders, newest first."""
    scans = (_concerning.scan(call.state, (party,), cursor, PAGE_ROWS) for party in register.party_names(call.signer))
    rows = sorted({row for scan in scans for row in scan})[:PAGE_ROWS]
    return register.page_of(call.state, "access", [id for _, id in rows], register.next_cursor(rows))
