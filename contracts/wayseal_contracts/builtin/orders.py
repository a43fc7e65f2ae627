"""Orders: an enterprise asks, a platform accepts and assigns vehicles, and either closes."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import register
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import decode_key
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Order
from wayseal_protocol.limits import MAX_ORDER_VEHICLES, PAGE_ROWS
from wayseal_protocol.sealing import SealingKey
from wayseal_protocol.wire import Id, Name

contract = Contract("orders")

Vehicles = Annotated[tuple[Name, ...], Meta(max_length=MAX_ORDER_VEHICLES)]


def new_id(call: Call) -> str:
    return call.transaction[:16].hex()


def _load(call: Call, id: str, *statuses: str) -> Order:
    register.require_party(call.state, call.signer, id)
    order = register.require(register.orders.get(call.state, id), "order", id)
    if order.status not in statuses:
        raise Refused(f"order-{order.status}", f"order {id} is {order.status}, not {' or '.join(statuses)}")
    return order


def _with_vehicles(call: Call, order: Order, add: tuple[str, ...], remove: tuple[str, ...]) -> Order:
    if call.signer.organisation != order.organisations[1]:
        raise Refused("not-allowed", f"only {order.organisations[1]} assigns vehicles to order {order.id}")
    for name in add:
        identity = register.require(register.members.get(call.state, name), "vehicle", name).identity
        if identity.role != "vehicle" or identity.organisation != call.signer.organisation:
            raise Refused("not-allowed", f"{name} is not a vehicle of {call.signer.organisation}")
        if identity.revoked:
            raise Refused("revoked", f"{name} has been revoked")
    if strangers := set(remove) - set(order.vehicles):
        raise Refused("not-assigned", f"{min(strangers)} is not assigned to order {order.id}")
    vehicles = {*order.vehicles, *add} - set(remove)
    if len(vehicles) > MAX_ORDER_VEHICLES:
        raise Refused("too-large", f"an order can have {MAX_ORDER_VEHICLES:,} vehicles")
    return replace(order, vehicles=tuple(sorted(vehicles)))


@contract.export("key", payload="inline")
def request(call: Call, platform: Name, own_key: SealingKey | None) -> str:
    """The payload holds the terms for both sides and, with `own_key`, the order's key for the enterprise alone."""
    call.signer.require_role("request an order", "enterprise")
    carrier = register.require(register.members.get(call.state, platform), "member", platform).identity
    if carrier.role != "platform" or carrier.revoked:
        raise Refused("not-a-platform", f"{platform} is not an active member of a platform")
    id, signer = new_id(call), call.signer
    if register.orders.get(call.state, id):
        raise Refused("id-taken", f"order {id} exists")
    organisations = (signer.organisation, carrier.organisation)
    order = Order(id, signer.name, platform, organisations, "requested", (), b"", (), call.transaction, b"")
    if own_key:
        order = replace(order, public_key=own_key, holders=(signer.name,), key_parcel=call.transaction)
    register.publish(call, order)
    return id


@contract.export("key", payload="inline")
def accept(call: Call, id: Id, key: SealingKey | None, vehicles: Vehicles) -> None:
    """The payload holds the order's new `key` for both sides, or nothing if the enterprise brought its own."""
    call.signer.require_role("accept an order", "platform")
    order = _with_vehicles(call, _load(call, id, "requested"), vehicles, ())
    if bool(key) == bool(order.public_key):
        raise Refused("bad-key", "an order has one key: the enterprise's own, or else the platform's")
    if key:
        order = replace(
            order, public_key=key, holders=(order.enterprise, call.signer.name), key_parcel=call.transaction
        )
    register.publish(call, replace(order, status="open"))


@contract.export("key", payload="inline")
def open_standing(call: Call, key: SealingKey, vehicles: Vehicles) -> str:
    """An order of a platform to itself, for its vehicles between orders. The payload holds its key."""
    call.signer.require_role("open a standing order", "platform")
    id, name, parcel = new_id(call), call.signer.name, call.transaction
    if register.orders.get(call.state, id):
        raise Refused("id-taken", f"order {id} exists")
    organisations = (call.signer.organisation, call.signer.organisation)
    order = Order(id, name, name, organisations, "open", (), key, (name,), parcel, parcel)
    register.publish(call, _with_vehicles(call, order, vehicles, ()))
    return id


@contract.export("key")
def assign(call: Call, id: Id, add: Vehicles, remove: Vehicles) -> None:
    call.signer.require_role("assign vehicles", "platform")
    register.publish(call, _with_vehicles(call, _load(call, id, "open"), add, remove))


@contract.export("key")
def close(call: Call, id: Id) -> None:
    call.signer.require_role("close an order", "platform", "enterprise")
    order = _load(call, id, "requested", "open")
    if call.signer.organisation not in order.organisations:
        raise Refused("not-allowed", f"only {' or '.join(order.organisations)} can close order {id}")
    register.publish(call, replace(order, status="closed"))


@contract.view("key")
def get(call: Call, id: Id) -> Page:
    register.require_party(call.state, call.signer, id)
    return register.page_of(call.state, "order", [id])


@contract.view("key")
def assigned(call: Call, cursor: bytes) -> Page:
    """The orders that the calling vehicle may write to now."""
    name = call.signer.name
    rows = register.parties.scan(call.state, (name,), cursor, PAGE_ROWS)
    ids = [id for key, _ in rows if register.writers.get(call.state, id := str(decode_key(key)[0]), name)]
    return register.page_of(call.state, "order", ids, register.next_cursor(rows))


@contract.view("key")
def mine(call: Call, cursor: bytes) -> Page:
    rows = sorted(
        {
            row
            for party in register.party_names(call.signer)
            for row in register.parties.scan(call.state, (party,), cursor, PAGE_ROWS)
        }
    )[:PAGE_ROWS]
    return register.page_of(
        call.state, "order", [str(decode_key(key)[0]) for key, _ in rows], register.next_cursor(rows)
    )
