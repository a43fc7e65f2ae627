"""Who may do what, as the chains themselves enforce it."""

import secrets

import pytest
from msgspec.structs import replace

from tests.chains import SEALING_KEY
from wayseal_protocol.batch import Accepted, Batch
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.facts import Scope
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.merkle import leaf_hash
from wayseal_protocol.transaction import transaction_id
from wayseal_protocol.wire import decode

STREAM = bytes(16)


def refusal(action, *arguments, **options):
    with pytest.raises(WaysealError) as raised:
        action(*arguments, **options)
    return raised.value.code


def signed_batch(chains, order, vehicle="vehicle-1", first=0, count=1, previous=b"", stream=None, anchor=(0, b"")):
    batch = Batch(
        order, "telemetry", bytes(32), count, 5, 5, stream or secrets.token_bytes(16), first, previous, *anchor
    )
    return chains.sign(vehicle, "notary", "evidence.submit", batch, payload=b"sealed")


def submit(chains, *arguments, **options):
    return chains.record("notary", signed_batch(chains, *arguments, **options))


def accepted(recorded):
    return decode(recorded.outcome.result, Accepted, "result")


def test_only_an_assigned_vehicle_writes_and_only_while_the_order_is_open(chains):
    order = chains.open_order(["vehicle-1"])
    assert accepted(submit(chains, order)).vehicle == "vehicle-1"
    assert refusal(submit, chains, order, "vehicle-2") == "not-assigned"
    assert refusal(submit, chains, order, "platform") == "not-allowed"
    assert refusal(submit, chains, order, "stranger") == "not-enrolled"
    assert refusal(submit, chains, "0" * 32) == "unknown-order"
    chains.call("platform", "key", "orders.assign", order, ["vehicle-2"], ["vehicle-1"])
    assert refusal(submit, chains, order) == "not-assigned"
    submit(chains, order, "vehicle-2")
    chains.call("enterprise", "key", "orders.close", order)
    assert refusal(submit, chains, order, "vehicle-2") == "order-closed"


def test_a_revoked_vehicle_cannot_write_even_if_a_leader_lets_it_into_a_block(chains):
    order = chains.open_order()
    chains.call("platform", "key", "members.revoke", "vehicle-1")
    assert refusal(submit, chains, order) == "revoked"
    (recorded,) = chains.block("notary", [signed_batch(chains, order)]).transactions
    assert (recorded.outcome.error, recorded.outcome.links) == ("revoked", ())


def test_a_transaction_that_two_leaders_proposed_is_recorded_once(chains):
    transaction = signed_batch(chains, chains.open_order())
    assert len(chains.block("notary", [transaction, transaction]).transactions) == 1
    assert chains.block("notary", [transaction]).transactions == []


@pytest.mark.parametrize(
    ("who", "name", "role", "vin", "code"),
    [
        ("enterprise", "new", "enterprise", "", "not-allowed"),
        ("admin@enterprise", "new", "regulator", "", "not-allowed"),
        ("admin@insurer", "new", "vehicle", "TEST0000000000099", "not-allowed"),
        ("vehicle-1", "new", "vehicle", "TEST0000000000099", "not-allowed"),
        ("platform", "vehicle-1", "vehicle", "TEST0000000000099", "name-taken"),
        ("platform", "new", "vehicle", "TEST0000000000005", "vin-taken"),
        ("platform", "new", "vehicle", "short", "bad-vin"),
    ],
)
def test_enrolment_is_refused(chains, who, name, role, vin, code):
    assert refusal(chains.call, who, "key", "members.enrol", chains.card(name), role, vin, vin and "P") == code


def test_nobody_enrols_a_key_that_is_not_theirs_or_revokes_another_organisations_member(chains):
    stolen = replace(chains.card("victim"), name="thief")
    assert refusal(chains.call, "admin@insurer", "key", "members.enrol", stolen, "insurer", "", "") == "bad-card"
    assert refusal(chains.call, "admin@insurer", "key", "members.revoke", "regulator") == "not-allowed"
    assert refusal(chains.view, "insurer", "key", "members.get", "vehicle-1") == "no-access"


def test_an_order_has_one_key_and_is_accepted_once(chains):
    order = chains.call("enterprise", "key", "orders.request", "platform", SEALING_KEY, payload=b"terms")
    assert refusal(chains.call, "platform", "key", "orders.accept", order, SEALING_KEY, [], payload=b"k") == "bad-key"
    chains.call("platform", "key", "orders.accept", order, None, [], payload=b"k")
    assert refusal(chains.call, "platform", "key", "orders.accept", order, None, [], payload=b"k") == "order-open"
    query = chains.call("regulator", "key", "access.request", order, "inquiry", None)
    assert refusal(chains.call, "platform", "key", "access.grant", query, None, payload=b"k") == "not-allowed"


def test_only_a_holder_grants_no_more_than_was_asked_and_a_grantee_cannot_pass_it_on(chains):
    order, scope = chains.open_order(), Scope("vehicle-1", 10, 20)
    query = chains.call("regulator", "key", "access.request", order, "inquiry", scope)

    def grant(who, query, scope):
        return chains.call(who, "key", "access.grant", query, scope, payload=b"keys")

    assert refusal(grant, "regulator", query, scope) == "not-allowed"
    for wider in (None, Scope(None, 10, 20), Scope("vehicle-1", 9, 20)):
        assert refusal(grant, "platform", query, wider) == "bad-scope"
    assert refusal(chains.view, "regulator", "notary", "topics.after", order_topic(order), 0) == "no-access"
    grant("enterprise", chains.call("regulator", "key", "access.request", order, "all of it", None), None)
    assert chains.view("regulator", "notary", "topics.after", order_topic(order), 0)[0]
    theirs = chains.call("insurer", "key", "access.request", order, "claim", None)
    assert refusal(grant, "regulator", theirs, None) == "not-allowed"
    chains.call("platform", "key", "access.refuse", theirs, "no")
    assert refusal(grant, "platform", theirs, None) == "already-decided"


def test_facts_are_imported_only_in_order_and_only_with_a_receipt(chains):
    calls = [chains.sign("enterprise", "key", "orders.request", "platform", None, payload=b"t") for _ in range(2)]
    first, second = (chains.proof("key", each.position) for each in chains.block("key", calls).transactions)

    def relay(proof):
        return chains.call("insurer", "notary", "imports.relay", proof)

    assert refusal(relay, second) == "out-of-order"
    assert refusal(relay, replace(first, leaf=first.leaf.replace(b"enterprise", b"enterprize"))) == "bad-proof"
    relay(first)
    assert refusal(relay, first) == "out-of-order"


def test_an_orders_leaves_are_chained_past_other_orders(chains):
    order, other = chains.open_order(), chains.open_order()
    first, _, second = submit(chains, order), submit(chains, other), submit(chains, order)
    link = second.outcome.link(order_topic(order))
    assert (link.count, link.previous) == (first.outcome.link(order_topic(order)).count + 1, leaf_hash(first.leaf))


def test_batches_may_come_out_of_order_and_rivals_are_kept_and_flagged(chains):
    order = chains.open_order()
    first = signed_batch(chains, order, stream=STREAM, count=2)
    second = submit(chains, order, stream=STREAM, first=2, count=3, previous=transaction_id(first.header))
    assert accepted(second).conflicts_with == accepted(chains.record("notary", first)).conflicts_with == b""
    assert accepted(submit(chains, order, stream=STREAM, first=4, count=2)).conflicts_with == second.id
    assert accepted(submit(chains, order, stream=STREAM, first=5, previous=b"x" * 32)).conflicts_with == second.id
    assert accepted(submit(chains, order, "vehicle-2", stream=STREAM, first=2)).conflicts_with == b""


def test_only_a_real_checkpoint_dates_a_batch(chains):
    order = chains.open_order()
    tip = chains.ledgers["notary"].tip
    assert accepted(submit(chains, order, anchor=(tip.size, tip.root))).after_ms == tip.time_ms
    assert accepted(submit(chains, order, anchor=(tip.size, bytes(32)))).after_ms == 0
