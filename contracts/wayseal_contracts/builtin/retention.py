"""Erasure of payloads by a majority of organisations, and the legal holds that block it."""

from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import nodes, register
from wayseal_contracts.builtin.orders import new_id
from wayseal_contracts.builtin.votes import add_approval
from wayseal_contracts.call import Call
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Erasure, Hold, Reason
from wayseal_protocol.limits import PAGE_ROWS
from wayseal_protocol.wire import Hash, Id

contract = Contract("retention")


def _vote(call: Call, erasure: Erasure) -> None:
    approvals, passed = add_approval(call, erasure.approvals)
    order = register.require(register.orders.get(call.state, erasure.order), "order", erasure.order)
    if not erasure.batch and order.status != "closed":
        raise Refused("order-open", f"close order {order.id} before erasing all of it")
    if register.is_erased(call.state, order.id, erasure.batch):
        raise Refused("erased", "that has already been erased")
    for organisation in nodes.current_era(call.state, call.block).charter.organisations:
        if (hold := register.holds.get(call.state, order.id, organisation.name)) and hold.active:
            raise Refused("legal-hold", f"{hold.organisation} has a legal hold on order {order.id}: {hold.reason}")
    register.publish(call, replace(erasure, approvals=approvals, status="erased" if passed else "proposed"))


@contract.export("key")
def propose_erasure(call: Call, order: Id, batch: Hash | None, reason: Reason) -> None:
    """Of one batch's payload, or of all the order's, which include its terms and keys. Counts as an approval."""
    if register.erasures.get(call.state, id := new_id(call)):
        raise Refused("id-taken", f"erasure {id} exists")
    _vote(call, Erasure(id, order, batch or b"", reason, (), "proposed"))


@contract.export("key")
def approve_erasure(call: Call, id: Id) -> None:
    _vote(call, register.require(register.erasures.get(call.state, id), "erasure", id))


@contract.export("key")
def hold(call: Call, order: Id, reason: Reason, active: bool) -> None:
    """Each organisation has a hold of its own, which only it can lift."""
    call.signer.require_role("place or lift a legal hold", "admin", "regulator")
    register.require(register.positions.get(call.state, "order", order), "order", order)
    if active and register.is_erased(call.state, order, b""):
        raise Refused("erased", f"order {order} has already been erased")
    organisation = call.signer.organisation
    if not active and not ((held := register.holds.get(call.state, order, organisation)) and held.active):
        raise Refused("no-hold", f"{organisation} has no legal hold on order {order}")
    register.publish(call, Hold(order, organisation, reason, active))


@contract.view("key")
def proposed(call: Call, cursor: bytes) -> Page:
    """The erasures of any order that still lack a majority, and would still erase something."""
    call.signer.require_role("list proposed erasures", "admin")
    state, rows = call.state, register.erasures.scan(call.state, (), cursor, PAGE_ROWS)
    waiting = [each for _, each in rows if not register.is_erased(state, each.order, each.batch)]
    found = [register.positions.get(state, "retention", each.order, "erasure", each.id) for each in waiting]
    return Page([position for position in found if position is not None], register.next_cursor(rows))


@contract.view("key")
def of_order(call: Call, order: Id, cursor: bytes) -> Page:
    """The order's erasures and holds."""
    if call.signer.role not in ("admin", "regulator"):
        register.require_party(call.state, call.signer, order)
    register.require(register.positions.get(call.state, "order", order), "order", order)
    rows = register.positions.scan(call.state, ("retention", order), cursor, PAGE_ROWS)
    return Page([position for _, position in rows], register.next_cursor(rows))
