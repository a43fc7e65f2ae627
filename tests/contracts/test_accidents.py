"""The accidents contract, on real ledgers whose block time the tests set."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from tests.accident_calls import CELL, close, report, vote
from wayseal_protocol.accident import MAX_ORGANISATION_VOTES, accident_in, explain, replay
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.geohash import around
from wayseal_protocol.leaf import Event, read_leaf
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.wire import encode

FAST, SLOW = {"vehicle-1": "speeding"}, {"vehicle-1": "within-limit"}
FAR = "9q8yy"


@contextmanager
def refused(code):
    with pytest.raises(Refused) as raised:
        yield
    assert raised.value.code == code


@pytest.fixture
def road(chains):
    for number in range(3, 7):
        chains.enrol(f"vehicle-{number}", "vehicle")
    return chains


def leaves(road, who, function, *arguments):
    return [read_leaf(road.ledgers["notary"].leaf(at)) for at in road.view(who, "notary", function, *arguments)[0]]


def query(road, who, vehicle=None, cell=None, since_ms=0, until_ms=MAX_TIME_MS):
    return [
        accident_in(leaf).id for leaf in leaves(road, who, "accidents.query", vehicle, cell, since_ms, until_ms, b"")
    ]


def test_a_near_witness_outweighs_two_far_ones_and_parties_weigh_nothing(road):
    accident = report(road, "vehicle-1", "vehicle-2")
    vote(road, "vehicle-1", accident, 10, SLOW)
    vote(road, "vehicle-2", accident, 10, SLOW)
    report(road, "vehicle-2", "vehicle-1")
    vote(road, "vehicle-3", accident, 20, FAST)
    vote(road, "vehicle-4", accident, 100, SLOW)
    vote(road, "vehicle-5", accident, 100, SLOW | {"vehicle-2": "speeding"})
    road.time_ms += 60_001
    first, second = close(road, "vehicle-2", accident).findings
    assert (first.outcome, first.speeding, first.within_limit, first.witnesses) == ("speeding", 150_000, 60_000, 3)
    assert (second.outcome, second.reason) == ("inconclusive", "no-quorum")


def test_the_deadline_is_in_block_time_and_includes_its_last_millisecond(road):
    accident = report(road, "vehicle-1", time_ms=road.time_ms - 3_600_000)
    road.time_ms += 60_000
    vote(road, "vehicle-3", accident, 20, FAST)
    with refused("voting-open"):
        close(road, "vehicle-1", accident)
    road.time_ms += 1
    with refused("voting-over"):
        vote(road, "vehicle-4", accident, 20, FAST)
    assert not close(road, "vehicle-1", accident).closed_early
    with refused("already-closed"):
        close(road, "regulator", accident)


def test_only_the_regulator_ends_the_voting_early_and_only_on_purpose(road):
    accident = report(road, "vehicle-1")
    for who, early in (("vehicle-1", True), ("platform", True), ("regulator", False)):
        with refused("voting-open"):
            close(road, who, accident, early)
    assert close(road, "regulator", accident, early=True).closed_early
    with refused("voting-over"):
        vote(road, "vehicle-3", accident, 20, FAST)


def test_votes_that_are_refused(road):
    accident = report(road, "vehicle-1")
    vote(road, "vehicle-3", accident, 20, FAST, cell=around(CELL)[-1])
    for code, who, band_m, verdicts, cell in (
        ("already-voted", "vehicle-3", 10, SLOW, CELL),
        ("not-allowed", "platform", 10, FAST, CELL),
        ("wrong-cell", "vehicle-4", 10, FAST, FAR),
        ("not-a-party", "vehicle-4", 10, {"vehicle-5": "speeding"}, CELL),
        ("malformed", "vehicle-4", 0, FAST, CELL),
        ("malformed", "vehicle-4", 10, {"vehicle-1": "liable"}, CELL),
    ):
        with refused(code):
            vote(road, who, accident, band_m, verdicts, cell)


def test_one_fleet_has_a_bounded_number_of_votes(chains):
    accident = report(chains, "vehicle-1")
    for number in range(MAX_ORGANISATION_VOTES):
        chains.enrol(f"witness-{number}", "vehicle")
        vote(chains, f"witness-{number}", accident, 10, FAST)
    with refused("too-many"):
        vote(chains, "vehicle-2", accident, 10, FAST)
    (finding,) = close(chains, "regulator", accident, early=True).findings
    assert (finding.witnesses, finding.speeding) == (MAX_ORGANISATION_VOTES, 300_000)


def test_reports_that_are_refused(road):
    order = road.open_order(["vehicle-2"])
    for code, others, options in (
        ("not-allowed", (), {"by": "vehicle-2"}),
        ("not-allowed", (), {"by": "insurer"}),
        ("bad-party", ("vehicle-1",), {}),
        ("not-a-vehicle", ("insurer",), {}),
        ("unknown-vehicle", ("nobody",), {}),
        ("not-assigned", (), {"orders": (order,)}),
        ("not-a-regulator", (), {"regulator": "platform"}),
        ("malformed", (), {"cell": "u33dbfcyegc"}),
    ):
        with refused(code):
            report(road, "vehicle-1", *others, **options)
    assert query(road, "regulator") == []


@pytest.mark.parametrize(
    ("first_names", "second_names", "cell", "skew_ms"),
    [
        (["vehicle-2"], ["vehicle-1"], CELL, 0),
        (["vehicle-2"], [], around(CELL)[4], -200_000),
        ([], ["vehicle-1"], CELL, 20_000),
        ([], [], around(CELL)[1], 2_000),
        (["vehicle-2"], [], CELL, -3_600_000),
        ([], ["vehicle-1"], CELL, -1_800_000_000_000),
    ],
    ids=["each names the other", "across a border", "named later", "strangers", "an hour slow", "a clock at 1970"],
)
def test_both_reports_of_one_crash_make_one_accident(road, first_names, second_names, cell, skew_ms):
    orders = [road.open_order([vehicle]) for vehicle in ("vehicle-1", "vehicle-2")]
    first = report(road, "vehicle-1", *first_names, orders=orders[:1])
    second = report(road, "vehicle-2", *second_names, orders=orders[1:], cell=cell, time_ms=road.time_ms + skew_ms)
    assert query(road, "regulator") == [first.id] == [second.id]
    assert [(party.vehicle, party.orders) for party in second.judged] == [
        ("vehicle-1", (orders[0],)),
        ("vehicle-2", (orders[1],)),
    ]
    assert accident_in(leaves(road, "enterprise", "topics.after", f"order:{orders[1]}", 0)[-1]) == second
    with refused("already-reported"):
        report(road, "vehicle-1", *first_names)


def test_other_crashes_stay_apart(road):
    ids = [report(road, "vehicle-1", "vehicle-2").id, report(road, "vehicle-3", "vehicle-4").id]
    ids += [report(road, "vehicle-2", "vehicle-1", cell=FAR).id, report(road, "vehicle-1", "vehicle-5").id]
    road.time_ms += 10_000
    ids.append(report(road, "vehicle-6").id)
    road.time_ms += 600_000
    ids.append(report(road, "vehicle-1", "vehicle-2").id)
    assert len(set(ids)) == 6


def test_a_platform_reports_hours_later_for_a_wrecked_vehicle_and_the_finding_stands(road):
    order, crash_ms = road.open_order(), road.time_ms
    accident = report(road, "vehicle-1")
    for number in (2, 3, 4):
        vote(road, f"vehicle-{number}", accident, 30, FAST)
    road.time_ms += 6 * 3_600_000
    closed = close(road, "platform", accident)
    joined = report(road, "vehicle-2", "vehicle-1", by="platform", orders=(order,), time_ms=crash_ms, limit_kmh=30)
    assert (joined.id, joined.orders, joined.limit_kmh, joined.findings) == (accident.id, [order], 50, closed.findings)
    assert (joined.party("vehicle-2").late, joined.party("vehicle-2").limit_kmh) == (True, 30)
    history = replay(leaves(road, "regulator", "topics.after", f"accident:{accident.id}", 0))
    assert history.accident.findings[0].outcome == "speeding"


def test_naming_a_witness_as_a_party_does_not_strike_out_its_vote(road):
    accident = report(road, "vehicle-2", "vehicle-1")
    for number in (3, 4, 5):
        vote(road, f"vehicle-{number}", accident, 30, FAST)
    report(road, "vehicle-1", "vehicle-2", "vehicle-3", "vehicle-4")
    assert [(each.vehicle, each.outcome) for each in close(road, "regulator", accident, True).findings] == [
        ("vehicle-2", "inconclusive"),
        ("vehicle-1", "speeding"),
    ]


def test_naming_bystanders_before_they_vote_does_not_silence_them(road):
    crash_ms, accident = road.time_ms, report(road, "vehicle-1", "vehicle-3", "vehicle-4")
    for number in (3, 4, 5):
        vote(road, f"vehicle-{number}", accident, 30, FAST | {"vehicle-3": "within-limit"})
    first, named, _ = close(road, "regulator", accident, early=True).findings
    assert [(each.outcome, each.witnesses) for each in (first, named)] == [("speeding", 3), ("inconclusive", 2)]
    assert report(road, "vehicle-3", "vehicle-1", time_ms=crash_ms).id == accident.id
    history = replay(leaves(road, "regulator", "topics.after", f"accident:{accident.id}", 0))
    assert [each.is_named for each in explain(history.accident, history.votes)[0].votes] == [True, True, False]


def test_a_finding_that_does_not_follow_from_the_votes_is_caught(road):
    accident = report(road, "vehicle-1")
    for number in (3, 4, 5):
        vote(road, f"vehicle-{number}", accident, 30, FAST)
    closed = close(road, "regulator", accident, early=True)
    *before, last = leaves(road, "regulator", "topics.after", f"accident:{accident.id}", 0)
    assert [leaf.outcome.links[0].count for leaf in (*before, last)] == [1, 2, 3, 4, 5]
    assert replay([*before, last]).accident == closed
    cleared = replace(closed, findings=(replace(closed.findings[0], outcome="within-limit"),))
    forged = replace(last, outcome=replace(last.outcome, events=(Event("accidents", "accident", encode(cleared)),)))
    for altered in ([*before, forged], [*before[:-1], last]):
        with pytest.raises(Unproved, match="do not follow"):
            replay(altered)


def test_who_may_read(road):
    accident = report(road, "vehicle-1", "vehicle-2", orders=(road.open_order(["vehicle-1", "vehicle-4"]),))
    vote(road, "vehicle-3", accident, 30, FAST)
    close(road, "regulator", accident, early=True)
    topic = f"accident:{accident.id}"
    for who in ("vehicle-1", "vehicle-2", "platform", "enterprise", "regulator"):
        assert len(leaves(road, who, "topics.after", topic, 0)) == 3
    for who in ("vehicle-3", "vehicle-4", "insurer"):
        assert query(road, who) == []
        with refused("no-access"):
            leaves(road, who, "topics.after", topic, 0)
        with refused("no-access"):
            leaves(road, who, "accidents.get", accident.id)
    assert accident_in(leaves(road, "vehicle-3", "accidents.request", accident.id)[0]) == accident
    with refused("not-allowed"):
        leaves(road, "insurer", "topics.after", f"cell:{CELL}", 0)
    with refused("not-allowed"):
        road.call("platform", "notary", "accidents.grant", accident.id, "insurer", "claim", payload=b"parcel")
    road.call("regulator", "notary", "accidents.grant", accident.id, "insurer", "claim", payload=b"parcel")
    assert query(road, "insurer") == [accident.id]


def test_a_listener_hears_of_nearby_cells_and_skips_what_has_expired(road):
    report(road, "vehicle-1")
    road.time_ms += 60_001
    accident = report(road, "vehicle-2")
    for cell, expected in ((CELL, [accident]), (around(CELL)[5], [accident]), (FAR, [])):
        skipped = road.view("vehicle-3", "notary", "accidents.listen_from", cell)
        assert [*map(accident_in, leaves(road, "vehicle-3", "topics.after", f"cell:{cell}", skipped))] == expected


def test_query_by_time_vehicle_and_cell(road):
    start_ms = road.time_ms
    first = report(road, "vehicle-1", "vehicle-2").id
    road.time_ms += 86_400_000
    second = report(road, "vehicle-2", "vehicle-3", cell=FAR, time_ms=0).id
    assert query(road, "regulator", vehicle="vehicle-2") == [first, second]
    assert query(road, "regulator", vehicle="vehicle-2", cell=FAR) == [second]
    assert query(road, "regulator", cell=CELL) == query(road, "regulator", until_ms=start_ms) == [first]
    assert query(road, "regulator", since_ms=road.time_ms) == query(road, "vehicle-3") == [second]


def test_gas_follows_the_work(road):
    def gas_of_closing(cell, witnesses):
        accident = report(road, "vehicle-1", "vehicle-2", cell=cell)
        for number in range(witnesses):
            vote(road, f"vehicle-{number + 3}", accident, 30, FAST, cell)
        close(road, "regulator", accident, early=True)
        return [leaf.outcome.gas for leaf in leaves(road, "regulator", "topics.after", f"accident:{accident.id}", 0)]

    few, many = gas_of_closing(CELL, 1), gas_of_closing(FAR, 4)
    assert few[1] == many[1] > 0
    assert many[-1] > few[-1] + 3 * 80
