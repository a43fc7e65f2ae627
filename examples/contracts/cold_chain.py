"""A penalty for each minute in which a load was too warm, worked out from readings that the chain has notarised.

The customer offers terms for an order and the carrier agrees to them. The customer then discloses any readings that
it chooses. Each must be, byte for byte, a record of the order's kind `temperature`: tenths of a degree Celsius, as
ASCII digits. Amounts are in cents.
"""

from wayseal_contracts import Map, call_contract, context, emit, export, sha256, view

MINUTE_MS = 60_000

Terms = tuple[int, int, int]
"""The warmest reading allowed, the penalty for a minute, and the most that the penalty can come to."""

offered = Map[str, Terms]()
agreed = Map[str, Terms]()
warm_minutes = Map[tuple[str, int], int]()
"""By order and minute: the reading that was disclosed for it."""
penalties = Map[str, int]()


def require_side(order: str, side: int) -> None:
    assert context.caller == context.signer, "another contract cannot do this in a member's name"
    organisations = call_contract("orders", "order", order)["organisations"]
    role = ("enterprise", "platform")[side]
    assert (context.organisation, context.role) == (organisations[side], role), f"this is for the order's {role}"


@export
def offer(order: str, terms: Terms) -> None:
    require_side(order, 0)
    assert order not in agreed, "the order already has terms"
    assert 0 < terms[1] <= terms[2], "the penalty for a minute is positive, and no more than the cap"
    offered[order] = terms


@export
def agree(order: str, terms: Terms) -> None:
    require_side(order, 1)
    assert offered.get(order) == terms, "those are not the terms on offer"
    agreed[order] = terms
    del offered[order]


@export
def report(record: str, disclosure: bytes, reading: bytes) -> int:
    proved = call_contract("evidence", "record", record, disclosure)
    order = proved["order"]
    require_side(order, 0)
    assert order in agreed, "the order has no agreed terms"
    assert proved["kind"] == "temperature", "the record is not a temperature"
    assert sha256(reading) == proved["sha256"], "that is not the reading that was notarised"
    warmest, rate, cap = agreed[order]
    tenths, minute = int(reading.decode()), proved["time_ms"] // MINUTE_MS
    assert tenths > warmest, f"{tenths} is within the limit of {warmest}"
    if (order, minute) not in warm_minutes:
        warm_minutes[order, minute] = tenths
        penalties[order] = min(cap, penalties.get(order, 0) + rate)
        emit("too-warm", record)
    return penalties[order]


@view
def penalty(order: str) -> int:
    # This fails unless the reader may see the order.
    call_contract("orders", "order", order)
    return penalties.get(order, 0)


@view
def minutes(order: str, after: int = 0) -> list[tuple[int, int]]:
    call_contract("orders", "order", order)
    return [(key[1], tenths) for key, tenths in warm_minutes.scan(100, prefix=(order,), after=(order, after))]
