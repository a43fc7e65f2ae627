"""Insurance claims that cite notarised evidence.

The insurer covers an order up to a limit. The order's customer files a claim that names records, and the chain
confirms that each was notarised for that order, before the claim, and is still stored. The insurer then settles it.
Amounts are in cents.
"""

from wayseal_contracts import Map, Var, call_contract, context, emit, export, view

MAX_RECORDS = 50

Cover = tuple[str, int]
"""The insurer's organisation, and what is left of the limit."""
Claim = tuple[str, str, int, list[str], int | None]
"""The order, the claimant's organisation, the amount, the records, and what was paid once it is settled."""

covers = Map[str, Cover]()
claims = Map[int, Claim]()
last_claim = Var[int](0)


def require_member(role: str) -> None:
    assert context.caller == context.signer, "another contract cannot do this in a member's name"
    assert context.role == role, f"this takes the role {role}"


@export
def cover(order: str, limit: int) -> None:
    require_member("insurer")
    # This fails unless the insurer has been granted access to the order.
    call_contract("orders", "order", order)
    assert order not in covers, "the order is already covered"
    assert limit > 0, "the limit must be positive"
    covers[order] = (context.organisation, limit)


@export
def file(order: str, amount: int, records: list[str]) -> int:
    require_member("enterprise")
    assert order in covers, "the order is not covered"
    assert amount > 0, "the amount must be positive"
    assert 0 < len(records) <= MAX_RECORDS, f"a claim cites 1 to {MAX_RECORDS} records"
    for record in records:
        batch = call_contract("evidence", "batch", record)
        assert batch["order"] == order, f"{record} is evidence of another order"
        assert batch["stored"], f"{record} has not been uploaded, or has been erased"
    number = last_claim.get() + 1
    last_claim.set(number)
    claims[number] = (order, context.organisation, amount, records, None)
    emit("filed", number)
    return number


@export
def settle(number: int, pay: int) -> None:
    require_member("insurer")
    order, claimant, amount, records, paid = claims[number]
    insurer, left = covers[order]
    assert insurer == context.organisation, "another insurer covers the order"
    assert paid is None, "the claim is settled"
    assert 0 <= pay <= min(amount, left), f"pay from 0 to {min(amount, left)}"
    covers[order] = (insurer, left - pay)
    claims[number] = (order, claimant, amount, records, pay)
    emit("settled", number)


@view
def claim(number: int) -> Claim:
    found = claims[number]
    assert context.organisation in (found[1], covers[found[0]][0]), "only the claimant and the insurer see a claim"
    return found
