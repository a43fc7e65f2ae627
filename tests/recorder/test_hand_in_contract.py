"""Hand-ins and the fleet's status, as the contracts see them."""

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.chains import SEALING_KEY, signer
from wayseal.stream import Stream
from wayseal_protocol.batch import Notarised
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.fleet import HeardPage
from wayseal_protocol.leaf import read_leaf
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.payload import PayloadRef
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import encode


def batches(chains, order, kinds=("telemetry",), vehicle="vehicle-1", large=False):
    stream = Stream(chains.network, signer(vehicle), order, SEALING_KEY)
    signed = []
    for kind in kinds:
        sealed = stream.seal([(b"one", 1, ""), (b"two", 2, "")])
        if large:
            sealed = sealed._replace(payload=PayloadRef(bytes(32), 1 << 30, inline=False))
        signed.append(stream.sign(sealed, kind, Checkpoint("", 0, b""))[1])
    return signed


def leaf_of(chains, transaction):
    return read_leaf(chains.ledgers["notary"].leaf(chains.record("notary", transaction).position))


def hand_in(chains, who, batch, **changes):
    parts = {"signature": batch.signature, "payload": batch.payload or read_header(batch.header).payload} | changes
    return leaf_of(
        chains,
        chains.sign(who, "notary", "evidence.hand_in", batch.header, parts["signature"], payload=parts["payload"]),
    )


def refusal(action, *arguments, **options):
    with pytest.raises(Refused) as caught:
        action(*arguments, **options)
    return caught.value.code


def heard(chains, who="platform"):
    return msgspec.convert(chains.view(who, "notary", "fleet.status", b""), HeardPage).vehicles


@pytest.mark.parametrize("reason", ["order-closed", "unassigned", "revoked", "recovered"])
def test_a_hand_in_is_marked_late_and_keeps_its_place_in_the_stream(chains, reason):
    order = chains.open_order()
    first, second = batches(chains, order, ["telemetry"] * 2)
    on_time = Notarised.verify(leaf_of(chains, first), chains.network)
    if reason == "order-closed":
        chains.call("platform", "key", "orders.close", order)
    elif reason == "unassigned":
        chains.call("platform", "key", "orders.assign", order, (), ("vehicle-1",))
    elif reason == "revoked":
        chains.call("platform", "key", "members.revoke", "vehicle-1")
    late = Notarised.verify(hand_in(chains, "enterprise", second), chains.network)
    assert on_time.late is None
    assert (late.late.reason, late.late.handed_in_by, late.accepted.vehicle) == (reason, "enterprise", "vehicle-1")
    assert late.header.signer == signer("vehicle-1").public_key
    assert (late.batch.previous, late.accepted.conflicts_with) == (on_time.signed_id, b"")


def test_only_a_party_hands_in_and_only_what_an_assigned_vehicle_signed(chains):
    order = chains.open_order(("vehicle-1",))
    (batch,) = batches(chains, order)
    assert refusal(hand_in, chains, "insurer", batch) == "no-access"
    assert refusal(hand_in, chains, "platform", batch, signature=bytes(64)) == "bad-signature"
    assert refusal(hand_in, chains, "platform", batch, payload=b"other") == "bad-payload"
    for stranger in ("vehicle-2", "platform"):
        assert refusal(hand_in, chains, "platform", *batches(chains, order, vehicle=stranger)) == "not-assigned"
    assert refusal(hand_in, chains, "platform", *batches(chains, order, vehicle="nobody")) == "unknown-vehicle"


def test_a_batch_is_recorded_once_whichever_way_comes_first(chains):
    submitted, handed = batches(chains, chains.open_order(), ["telemetry"] * 2)
    chains.record("notary", submitted)
    hand_in(chains, "platform", handed)
    assert refusal(hand_in, chains, "enterprise", submitted) == "already-notarised"
    assert refusal(hand_in, chains, "enterprise", handed) == "already-notarised"
    assert refusal(chains.record, "notary", handed) == "handed-in"


def test_a_party_that_never_uploads_does_not_keep_others_from_handing_in(chains):
    (video,) = batches(chains, chains.open_order(), large=True)
    original = Notarised.read(leaf_of(chains, video))
    hand_in(chains, "platform", video)
    assert refusal(hand_in, chains, "platform", video) == "handed-in"
    again = Notarised.read(hand_in(chains, "enterprise", video))
    assert (again.late.completes, again.accepted.conflicts_with) == (original.id, b"")
    assert [each.batch for each in heard(chains)[0].pending] == [again.id]


def test_an_erased_batch_cannot_be_brought_back_by_handing_it_in(chains):
    order = chains.open_order()
    (video,) = batches(chains, order, large=True)
    id = Notarised.read(leaf_of(chains, video)).id
    proposal = chains.sign("admin@platform", "key", "retention.propose_erasure", order, id, "privacy")
    erasure = msgspec.msgpack.decode(chains.record("key", proposal).outcome.events[0].data)[1]
    for admin in ("admin@enterprise", "admin@regulator"):
        chains.call(admin, "key", "retention.approve_erasure", erasure)
    assert refusal(hand_in, chains, "platform", video) == "erased"


def test_a_verifier_checks_the_vehicles_signature_itself_and_misses_no_late_mark(chains):
    (batch,) = batches(chains, chains.open_order())
    leaf = hand_in(chains, "platform", batch)
    forged = chains.sign("platform", "notary", "evidence.hand_in", batch.header, bytes(64), payload=batch.payload)
    forged_leaf = msgspec.structs.replace(leaf, header=forged.header, signature=forged.signature)
    assert refusal(Notarised.verify, forged_leaf, chains.network) == "bad-signature"
    unmarked = msgspec.structs.replace(leaf.outcome, result=encode(("vehicle-1", 0, b"", None)))
    with pytest.raises(Unproved):
        Notarised.read(msgspec.structs.replace(leaf, outcome=unmarked))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations(range(5)))
def test_gaps_and_open_trips_follow_batches_in_any_order(chains, arrival):
    trip = batches(chains, chains.open_order(), ["heartbeat", "event", "heartbeat", "event", "end-of-trip"])
    for count, at in enumerate(arrival, 1):
        chains.time_ms += 1000
        chains.record("notary", trip[at])
        arrived, status = set(arrival[:count]), heard(chains)[0]
        missing = 2 * (max(arrived) + 1 - count)
        assert [gap.records for gap in status.gaps] == ([missing] if missing else [])
        assert len(status.open_trips) == bool(arrived & {0, 2} and 4 not in arrived)
        assert status.seen_ms == chains.time_ms


def test_a_fleets_status_is_for_its_platform_the_regulator_and_each_vehicle(chains):
    for who, names in {
        "regulator": ["vehicle-1", "vehicle-2"],
        "vehicle-2": ["vehicle-2"],
        "admin@insurer": [],
    }.items():
        assert [each.vehicle for each in heard(chains, who)] == names
    assert refusal(heard, chains, "enterprise") == "not-allowed"
    assert (
        refusal(chains.call, "enterprise", "key", "orders.open_standing", SEALING_KEY, (), payload=b"x")
        == "not-allowed"
    )
