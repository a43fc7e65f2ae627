"""An accident's bundle: its votes, the measurements granted, and its parties' records around the crash."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.bundle.tampering import assert_every_change_fails, failure, members_of, reindexed, statuses, without
from wayseal.accidents import Measurement
from wayseal.bundle.verify import verify_bundle
from wayseal_lab.cluster import Cluster

CRASH = datetime(2026, 3, 1, 12, tzinfo=UTC)
PLACE = {"lat": 52.52, "lon": 13.405}


async def stage(cluster, folder):
    """Vehicles 1 and 2 collide, each on its own order. The insurer is granted the first order alone."""
    ours, theirs = await cluster.open_order("vehicle-1", "vehicle-3"), await cluster.open_order("vehicle-2")
    async with cluster.connect("platform") as platform, cluster.connect("vehicle-3") as third:
        (standing,) = await platform.orders.standing()
        bystanders = [await third.submit(order, b"no party", at=CRASH) for order in (ours, standing.id)]
    async with cluster.connect("vehicle-1") as first, cluster.connect("vehicle-2") as second:
        trip = await first.submit(ours, b"ours", at=CRASH - timedelta(hours=5))
        early, near = [await first.submit(standing.id, b"idle", at=CRASH - timedelta(minutes=n)) for n in (31, 29)]
        await second.submit(theirs, b"the other party's record", at=CRASH)
        accident = await first.accidents.report(**PLACE, limit_kmh=50, others=["vehicle-2"], at=CRASH, note="braked")
        await second.accidents.report(**PLACE, limit_kmh=70, others=["vehicle-1", "vehicle-5"], at=CRASH)
    for number, distance_m, speed_mps in [(3, 10, 20), (4, 100, 10), (5, 100, 10), (6, 100, 20)]:
        async with cluster.connect(f"vehicle-{number}") as witness:
            seen = Measurement(**PLACE, distance_m=distance_m, speeds_mps={"vehicle-1": speed_mps})
            await witness.accidents.vote(accident.id, seen)
    async with (
        cluster.connect("insurer") as insurer,
        cluster.connect("platform") as platform,
        cluster.connect("regulator") as regulator,
    ):
        await regulator.accidents.close(accident.id, early=True)
        await platform.access.grant((await insurer.access.request(ours, "claim 12")).id)
        await insurer.bundles.export(folder / "ungranted.zip", accident=accident.id)
        await regulator.accidents.grant(accident.id, "insurer", "claim 12")
        await insurer.bundles.export(folder / "accident.zip", accident=accident.id)
        await insurer.bundles.export(folder / "order.zip", order=ours)
        await insurer.bundles.export(folder / "before.zip", order=ours, until=CRASH - timedelta(minutes=1))
        await platform.bundles.export(folder / "platform.zip", accident=accident.id)
        custody = await insurer.bundles.custody(accident=accident.id)
    return SimpleNamespace(id=accident.id, trip=trip, early=early, near=near, bystanders=bystanders, custody=custody)


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crash")
    cluster = asyncio.run(Cluster.up(folder / "cluster", nodes=1, vehicles=6))
    try:
        staged = asyncio.run(stage(cluster, folder))
    finally:
        asyncio.run(cluster.down(kill=True))
    staged.folder, staged.genesis = folder, cluster.genesis_file
    staged.verify = lambda name: verify_bundle(folder / f"{name}.zip", cluster.genesis_file)
    return staged


def test_it_has_the_votes_recounted_and_the_records_that_the_exporter_may_read(crash):
    findings, members = crash.verify("accident"), members_of(crash.folder / "accident.zip")
    assert statuses(findings) == {crash.trip.record: "intact", crash.bystanders[0].record: "withheld"}
    outcomes = [each.outcome for each in findings.listings[0].history.accident.findings]
    assert outcomes == ["speeding", "inconclusive", "inconclusive"]
    assert findings.warnings() == [
        f"Left out: no record is disclosed of vehicle-{n}, a party to accident {crash.id}" for n in (2, 5)
    ]
    assert {f"vehicle-{n}" for n in range(1, 7)} <= set(findings.signers.members)
    assert not any(b"other party's record" in data for data in members.values())


def test_the_report_shows_what_each_vote_decides_and_what_is_disputed(crash):
    page = members_of(crash.folder / "accident.zip")["report.html"].decode()
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    for expected in (
        "vehicle-3 platform 10 m speeding 300,000 within-limit within-limit decisive",
        "vehicle-5 (named as a party) platform 100 m within-limit 30,000 the same the same",
        "vehicle-5 of platform was only named",
        "vehicle-2 of platform reported it. It disputes the limit, and says 70 km/h",
        "early, by regulator",
    ):
        assert expected in text


def test_a_standing_order_gives_only_the_parties_minutes_around_the_crash(crash):
    found = statuses(crash.verify("platform"))
    assert [found[each.record] for each in (crash.near, crash.early, *crash.bystanders)] == [
        "intact",
        *["withheld"] * 3,
    ]


def test_measurements_are_disclosed_only_when_granted_and_chosen(crash):
    measured = crash.verify("accident").measurements[crash.id]
    assert measured[0].measurement.note == "braked"
    assert [each.speeds_mps["vehicle-1"] for each in measured[2:]] == [20, 10, 10, 20]
    assert {each.state.status for each in crash.verify("ungranted").measurements[crash.id]} == {"withheld"}
    for name in ("ungranted", "order"):
        assert not any(b"braked" in data for data in members_of(crash.folder / f"{name}.zip").values())


def test_an_orders_bundle_has_its_accidents_or_says_that_it_left_them_out(crash):
    assert [each.selection.id for each in crash.verify("order").listings][1:] == [crash.id]
    (warning,) = crash.verify("before").warnings()
    assert warning.startswith(f"Left out: accident {crash.id}")


def test_no_vote_or_measurement_can_be_changed_or_dropped(crash, tmp_path):
    assert_every_change_fails(crash.folder / "accident.zip", crash.genesis, tmp_path)
    members, decisive = members_of(crash.folder / "accident.zip"), crash.verify("accident").measurements[crash.id][2]
    for part in (decisive.transaction, f"measurements/{decisive.transaction}"):
        findings = failure(tmp_path / "changed.zip", reindexed(without(members, part)), crash.genesis)
        assert any(decisive.transaction in problem.message for problem in findings.problems)


def test_the_custody_log_of_an_accident_has_the_regulators_grant(crash):
    assert [(entry.who, entry.action) for entry in crash.custody][:6] == [
        ("vehicle-1", "reported"),
        ("vehicle-2", "reported"),
        ("regulator", "closed voting"),
        ("insurer", "exported"),
        ("insurer", "sealed bundle"),
        ("regulator", "granted"),
    ]
