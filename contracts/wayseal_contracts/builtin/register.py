"""The register of members, orders and access, which both chains hold.

The key chain decides each fact and `publish`es it. The notary chain imports the facts in order, and both write
them to the same tables with `apply`.
"""

from typing import TypeVar

from wayseal_contracts.call import Call
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Access, Erasure, Fact, Hold, Identity, Member, Order
from wayseal_protocol.leaf import FACTS_TOPIC, order_topic
from wayseal_protocol.limits import PAGE_ROWS

T = TypeVar("T")

identities = Table("register", "identity", Identity)
"""By signing key. Rows are never deleted, so a key is never used by two identities."""
departed = Table("register", "departed", bool)
"""By organisation."""
members = Table("register", "member", Member)
orders = Table("register", "order", Order)
accesses = Table("register", "access", Access)
positions = Table("register", "position", int)
"""By kind of fact and id: the leaf that last wrote the row."""
writers = Table("register", "writer", bool)
"""By order and vehicle, for every vehicle ever assigned: whether it may write now."""
parties = Table("register", "party", bool)
"""By party and order. A party is a member's name, or `@` and an organisation's."""
order_accesses = Table("register", "order-access", str)
"""By order and access id: who asked."""
erasures = Table("register", "erasure", Erasure)
holds = Table("register", "hold", Hold)
"""By order and organisation."""
_erased = Table("register", "erased", bool)
"""By order and batch id, which is empty for the whole order. By order alone: whether it has any such row."""


def identify(state: State, key: bytes) -> Identity:
    identity = identities.get(state, key)
    if identity is None:
        raise Refused("not-enrolled", f"the key {key.hex()} is not enrolled in this network")
    if identity.revoked:
        raise Refused("revoked", f"{identity.name} has been revoked")
    if departed.get(state, identity.organisation):
        raise Refused("revoked", f"{identity.organisation} has left the network")
    return identity


def require(row: T | None, kind: str, id: str) -> T:
    if row is None:
        raise Refused(f"unknown-{kind}", f"there is no {kind} {id}")
    return row


def is_erased(state: State, order: str, transaction: bytes) -> bool:
    return bool(
        _erased.get(state, order) and (_erased.get(state, order, b"") or _erased.get(state, order, transaction))
    )


def party_names(identity: Identity) -> list[str]:
    """Staff of the two organisations see all of their orders. Anyone else sees only those that name them."""
    staff = identity.role in ("platform", "enterprise")
    return [identity.name, "@" + identity.organisation] if staff else [identity.name]


def is_party(state: State, identity: Identity, order: str) -> bool:
    return identity.role == "node" or any(parties.get(state, name, order) for name in party_names(identity))


def require_party(state: State, identity: Identity, order: str) -> None:
    if not is_party(state, identity, order):
        require(positions.get(state, "order", order), "order", order)
        raise Refused("no-access", f"{identity.name} is not a party to order {order} and has no grant for it")


def page_of(state: State, kind: str, ids: list[str], cursor: bytes | None = None) -> Page:
    """The leaves that prove these rows."""
    return Page([require(positions.get(state, kind, id), kind, id) for id in ids], cursor)


def next_cursor(rows: list[tuple[bytes, T]]) -> bytes | None:
    """Where to go on after a scan for one page."""
    return rows[-1][0] + b"\x00" if len(rows) == PAGE_ROWS else None


def publish(call: Call, fact: Fact) -> None:
    call.emit("register", "fact", fact)
    call.link(FACTS_TOPIC)
    apply(call, fact)


def apply(call: Call, fact: Fact) -> None:
    state = call.state
    row: tuple[str, ...]
    match fact:
        case Member(identity):
            row = ("member", identity.name)
            members.set(state, (identity.name,), fact)
            identities.set(state, (identity.key,), identity)
        case Order():
            row = ("order", fact.id)
            _apply_order(state, fact)
            call.link(order_topic(fact.id))
        case Access():
            row = ("access", fact.id)
            accesses.set(state, (fact.id,), fact)
            order_accesses.set(state, (fact.order, fact.id), fact.requester)
            if fact.status == "granted":
                parties.set(state, (fact.requester, fact.order), True)
            call.link(order_topic(fact.order))
        case Erasure():
            row = ("retention", fact.order, "erasure", fact.id)
            erasures.set(state, (fact.id,), fact)
            if fact.status == "erased":
                _erased.set(state, (fact.order,), True)
                _erased.set(state, (fact.order, fact.batch), True)
                call.emit("payloads", "erased", (fact.order, fact.batch))
            call.link(order_topic(fact.order))
        case Hold():
            row = ("retention", fact.order, "hold", fact.organisation)
            holds.set(state, (fact.order, fact.organisation), fact)
            call.link(order_topic(fact.order))
    positions.set(state, row, call.position)


def _writing(order: Order | None) -> set[str]:
    return set(order.vehicles) if order and order.status == "open" else set()


def _apply_order(state: State, order: Order) -> None:
    before, now = _writing(orders.get(state, order.id)), _writing(order)
    orders.set(state, (order.id,), order)
    for organisation in order.organisations:
        parties.set(state, ("@" + organisation, order.id), True)
    for vehicle in sorted(before ^ now):
        writers.set(state, (order.id, vehicle), vehicle in now)
        parties.set(state, (vehicle, order.id), True)
