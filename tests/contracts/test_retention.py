import pytest

from wayseal_contracts.builtin import register
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import fact_of

BATCH = bytes(range(32))


def propose(chains, order, batch=None):
    transaction = chains.sign("admin@platform", "key", "retention.propose_erasure", order, batch, "retention is over")
    return fact_of(chains.record("key", transaction).outcome).id


def approve(chains, id, *organisations):
    for organisation in organisations:
        chains.call(f"admin@{organisation}", "key", "retention.approve_erasure", id)


def erased(chains, order, batch=BATCH):
    return [register.is_erased(ledger.state(), order, batch) for ledger in chains.ledgers.values()]


def test_erasure_takes_a_majority_and_one_organisation_counts_once(chains):
    order = chains.open_order()
    id = propose(chains, order, BATCH)
    approve(chains, id, "platform", "enterprise", "enterprise")
    assert erased(chains, order) == [False, False]
    approve(chains, id, "insurer")
    assert erased(chains, order) == [True, True]
    assert erased(chains, order, bytes(32)) == [False, False]


def test_a_hold_placed_after_the_proposal_blocks_it_until_its_own_organisation_lifts_it(chains):
    order = chains.open_order()
    id = propose(chains, order, BATCH)
    approve(chains, id, "enterprise")
    chains.call("regulator", "key", "retention.hold", order, "inquiry", True)
    with pytest.raises(Refused, match="regulator has a legal hold"):
        approve(chains, id, "insurer")
    with pytest.raises(Refused, match="platform has no legal hold"):
        chains.call("admin@platform", "key", "retention.hold", order, "", False)
    chains.call("admin@regulator", "key", "retention.hold", order, "", False)
    approve(chains, id, "insurer")
    assert erased(chains, order) == [True, True]


def test_naming_a_batch_under_another_order_does_not_get_round_a_hold(chains):
    held, other = chains.open_order(), chains.open_order()
    chains.call("regulator", "key", "retention.hold", held, "inquiry", True)
    approve(chains, propose(chains, other, BATCH), "enterprise", "insurer")
    assert erased(chains, held) == [False, False]


def test_only_admins_vote_and_only_a_closed_order_is_erased_whole(chains):
    order = chains.open_order()
    with pytest.raises(Refused, match="close order"):
        propose(chains, order)
    chains.call("enterprise", "key", "orders.close", order)
    with pytest.raises(Refused, match="takes admin"):
        chains.call("enterprise", "key", "retention.approve_erasure", propose(chains, order))


def test_an_admin_lists_the_erasures_that_would_still_erase_something(chains):
    def listed():
        positions, _ = chains.view("admin@insurer", "key", "retention.proposed", b"")
        return {fact_of(chains.ledgers["key"].transaction(each).outcome).id for each in positions}

    first, second = chains.open_order(), chains.open_order()
    passing, twin, other = (propose(chains, order, BATCH) for order in (first, first, second))
    assert listed() == {passing, twin, other}
    approve(chains, passing, "enterprise", "insurer")
    assert listed() == {other}
    with pytest.raises(Refused, match="takes admin"):
        chains.view("regulator", "key", "retention.proposed", b"")
