"""What members' contracts may ask of the built-ins.

Each only reads, and only what the signer could read for itself. No built-in that writes is here, so none can be
made to act in a signer's name.
"""

from typing import Annotated

from msgspec import Meta

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import members, payloads, register
from wayseal_contracts.call import Call
from wayseal_protocol.api import Text
from wayseal_protocol.batch import Notarised, Opening, parse_record_id
from wayseal_protocol.errors import Refused
from wayseal_protocol.leaf import read_leaf
from wayseal_protocol.merkle import check_inclusion
from wayseal_protocol.wire import Hash, Id, Name, decode

_evidence, _orders, _members = Contract("evidence"), Contract("orders"), Contract("members")
LOOKUPS = {contract.name: contract for contract in (_evidence, _orders, _members)}


def _cited(call: Call, record: str) -> tuple[Notarised, int, dict[str, object]]:
    id, index = parse_record_id(record)
    leaf = read_leaf(register.require(call.block.earlier_leaf(id), "record", record))
    call.gas += len(leaf.header) // 8
    notarised = Notarised.read(leaf)
    batch, upload = notarised.batch, payloads.uploads.get(call.state, id)
    register.require_party(call.state, call.signer, batch.order)
    if index >= batch.count:
        raise Refused("unknown-record", f"there is no record {record}")
    facts: dict[str, object] = {
        "record": f"{id.hex()}-{index}",
        "order": batch.order,
        "vehicle": notarised.accepted.vehicle,
        "kind": batch.kind,
        "start_ms": batch.start_ms,
        "end_ms": batch.end_ms,
        "notarised_ms": leaf.time_ms,
        "conflicts": bool(notarised.accepted.conflicts_with),
        "stored": (upload is None or upload.stored_at is not None)
        and not register.is_erased(call.state, batch.order, id),
    }
    return notarised, index, facts


@_evidence.view("notary")
def batch(call: Call, record: Text) -> dict[str, object]:
    """What the chain says of the batch that holds a record."""
    return _cited(call, record)[2]


@_evidence.view("notary")
def record(call: Call, record: Text, disclosure: Annotated[bytes, Meta(max_length=2048)]) -> dict[str, object]:
    """The same, with what the record's own opening proves."""
    notarised, index, facts = _cited(call, record)
    opening, path = decode(disclosure, tuple[Opening, list[Hash]], "disclosure")
    check_inclusion(opening.commitment(), index, notarised.batch.count, path, notarised.batch.root)
    return facts | {"sha256": opening.sha256, "size": opening.size, "time_ms": opening.time_ms, "name": opening.name}


@_orders.view("notary")
def order(call: Call, id: Id) -> dict[str, object]:
    register.require_party(call.state, call.signer, id)
    row = register.require(register.orders.get(call.state, id), "order", id)
    return {field: getattr(row, field) for field in ("enterprise", "platform", "organisations", "status", "vehicles")}


@_members.view("notary")
def member(call: Call, name: Name) -> dict[str, object]:
    members.get(call, name)
    identity = register.require(register.members.get(call.state, name), "member", name).identity
    return {field: getattr(identity, field) for field in ("organisation", "role", "key", "revoked")}
