"""Accidents through the SDK and the command line, on a real cluster."""

import asyncio
import struct
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

import wayseal
from tests.clusters import in_the_past
from wayseal import Refused, Unproved
from wayseal.accidents import Measurement, cell_at
from wayseal_lab.cluster import Cluster
from wayseal_protocol.accident import Ballot
from wayseal_protocol.measurement import Claim, seal_measurement


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    cluster = asyncio.run(Cluster.up(tmp_path_factory.mktemp("road"), nodes=3, vehicles=6))
    yield cluster
    asyncio.run(cluster.down(kill=True))


@pytest.fixture
async def accidents(road):
    names = ["regulator", "insurer", "platform", *(f"vehicle-{number}" for number in range(1, 7))]
    async with AsyncExitStack() as stack:
        yield {name: (await stack.enter_async_context(road.connect(name))).accidents for name in names}


def seen(lat, lon, distance_m=25.0, speed_mps=21.125):
    relative = {"vehicle-1": (speed_mps - 10, 0), "vehicle-2": (-10, 8)}
    return Measurement(lat=lat, lon=lon, distance_m=distance_m, velocity=(10, 0), relative=relative, note="skid marks")


async def test_from_two_reports_to_a_grant(road, accidents):
    lat, lon = 52.520123, 13.404987
    order = await road.open_order("vehicle-1")
    waiting = asyncio.ensure_future(anext(accidents["vehicle-3"].subscribe(cell_at(lat, lon))))
    first, second = await asyncio.gather(
        accidents["vehicle-1"].report(lat, lon, 50, others=["vehicle-2"], speed_mps=12.375),
        accidents["vehicle-2"].report(lat, lon, 50, others=["vehicle-1"]),
    )
    id = first.id
    assert id == second.id == (await waiting).id
    for name in ("vehicle-3", "vehicle-4", "vehicle-5"):
        await accidents[name].vote(id, seen(lat, lon))
    for name, awaited in (("vehicle-3", []), ("vehicle-6", [id])):
        assert [each.id async for each in accidents[name].subscribe(cell_at(lat, lon), follow=False)] == awaited
    with pytest.raises(Refused, match="no party"):
        await accidents["insurer"].get(id)
    with pytest.raises(Refused, match="has no grant"):
        await accidents["platform"].measurements(id)
    with pytest.raises(Refused, match="only regulator"):
        await accidents["platform"].grant(id, "platform", "curiosity")

    await accidents["regulator"].grant(id, "insurer", "claim 7")
    await accidents["vehicle-6"].vote(id, seen(lat, lon, 120, 10))
    testimonies = {each.vehicle: each for each in await accidents["insurer"].measurements(id)}
    assert testimonies["vehicle-1"].speeds_mps == {"vehicle-1": 12.375}
    assert testimonies["vehicle-3"].measurement == seen(lat, lon)
    assert (testimonies["vehicle-6"].status, testimonies["vehicle-6"].measurement) == ("not-granted", None)
    await accidents["regulator"].grant(id, "insurer", "claim 7")
    assert [each.status for each in await accidents["insurer"].measurements(id)] == ["consistent"] * 6

    closed = await accidents["regulator"].close(id, early=True)
    assert order in closed.orders
    assert {each.vehicle: each.outcome for each in closed.findings} == {
        "vehicle-1": "speeding",
        "vehicle-2": "within-limit",
    }
    assert [each.finding for each in await accidents["insurer"].explain(id)] == [*closed.findings]
    assert await accidents["insurer"].query(vehicle="vehicle-2", cell=closed.cell) == [closed]

    claims = {c.vehicle: c for leaf in await accidents["insurer"].leaves(id) if (c := Claim.of(leaf))}
    assert claims["vehicle-3"].open(testimonies["vehicle-3"].salted) == seen(lat, lon)
    with pytest.raises(Unproved):
        claims["vehicle-4"].open(testimonies["vehicle-3"].salted)

    kept = b"".join(file.read_bytes() for file in (road.path / "nodes").rglob("*") if file.is_file())
    assert closed.cell.encode() in kept
    for secret in (b"skid marks", b"52.52012", *(struct.pack(">d", value) for value in (lat, lon, 12.375, 11.125))):
        assert secret not in kept


async def test_the_regulator_sees_a_vote_that_its_measurement_contradicts_or_that_does_not_open(road, accidents):
    accident = await accidents["vehicle-1"].report(48.1, 11.5, 50, others=["vehicle-2"])
    for name in ("vehicle-3", "vehicle-4"):
        async with road.connect(name) as client:
            ledger, key = client.ledger, (await client.members.get("regulator")).sealing_key
            honest = seen(48.1, 11.5, distance_m=250)
            commitment, payload = seal_measurement(ledger.network, client.profile.signer.public_key, key, honest)
            ballot = Ballot(accident.id, accident.cell, 10, honest.verdicts(50), commitment)
            payload = payload if name == "vehicle-3" else b"noise"
            await ledger.submit("notary", ledger.sign("notary", "accidents", "vote", ballot, payload=payload))
    await accidents["regulator"].grant(accident.id, "insurer", "claim")
    for reader in ("regulator", "insurer"):
        statuses = [each.status for each in await accidents[reader].measurements(accident.id)]
        assert statuses == ["consistent", "contradicts", "unreadable"]


def test_the_command_line_and_the_blocking_client(road, cli):
    def run(who, *arguments, fails=False):
        return cli("--as", road.profile(who), "accident", *arguments, fails=fails)

    place = ("--lat", "-33.9", "--lon", "-70.6")
    reported = run(
        "vehicle-1", "report", *place, "--limit-kmh", 60, "--other", "vehicle-2", "--at", "2026-03-01T23:30Z"
    )
    id, cell = reported["accident"], cli("accident", "cell", *place)["cell"]
    assert run("vehicle-3", "watch", "--cell", cell, "--count", 1) == {"accidents": [reported]}
    voted = run("vehicle-3", "vote", id, *place, "--distance", 8, "--velocity", "-20,0", "--relative", "vehicle-1=0,0")
    assert (voted["band_m"], voted["verdicts"]) == (10, {"vehicle-1": "speeding"})
    run("vehicle-4", "vote", id, *place, "--distance", 90, "--speed-kmh", "vehicle-1=60")
    with wayseal.connect_blocking(road.profile("vehicle-5")) as client:
        (request,) = client.accidents.subscribe(cell, follow=False)
        client.accidents.vote(request.id, seen(-33.9, -70.6, 90, 15))
    assert run("vehicle-1", "close", id, fails=True)["error"]["code"] == "voting-open"
    assert run("regulator", "close", id, "--early")["findings"][0]["outcome"] == "speeding"
    run("regulator", "grant", id, "--to", "insurer", "--reason", "claim")
    votes = run("insurer", "explain", id)["explanations"][0]["votes"]
    assert [(vote["vehicle"], vote["weight"]) for vote in votes] == [
        ("vehicle-3", 300_000),
        ("vehicle-4", 30_000),
        ("vehicle-5", 30_000),
    ]
    assert run("insurer", "measurements", id)["measurements"][1]["speeds_mps"] == {"vehicle-1": 20}
    assert [each["accident"] for each in run("insurer", "query", "--date", "2026-03-01")["accidents"]] == [id]
    assert run("insurer", "query", "--date", "2026-03-02") == {"accidents": []}


def test_the_simulation_finds_the_truth_with_honest_witnesses_and_is_fooled_by_liars(cli, tmp_path):
    plot = tmp_path / "scene.svg"
    honest = cli("accident", "simulate", "--witnesses", "2..3", "--nodes", 1, "--plot", plot)
    assert honest["findings"] == {"right": 6, "wrong": 0, "inconclusive": 6}
    assert [(run["limit_kmh"], run["witnesses"]) for run in honest["runs"]] == [
        (limit, count) for limit in (30, 60, 80) for count in (2, 3)
    ]
    assert all(run["latency_ms"].keys() == {"report", "request", "vote", "close", "query"} for run in honest["runs"])
    assert honest["runs"][1]["gas"]["close"] > honest["runs"][0]["gas"]["close"]
    assert "Highway, 80 km/h, 3 witnesses" in ElementTree.parse(plot).getroot().itertext()
    lying = cli("accident", "simulate", "--witnesses", 3, "--liars", 3, "--limit-kmh", 60, "--nodes", 1, "--plot", plot)
    assert lying["findings"] == {"right": 0, "wrong": 2, "inconclusive": 0}


async def test_whoever_asks_after_the_deadline_gets_the_findings(new_cluster, cli, tmp_path):
    with in_the_past(datetime.now(UTC) - timedelta(hours=1)):
        road = await new_cluster(nodes=1, vehicles=1)
        async with road.connect("vehicle-1") as client:
            shown, explained, queried, exported = [await client.accidents.report(n, 100, 50) for n in (10, 20, 30, 40)]
        platform = ("--as", road.profile("platform"))
        assert cli("accident", "show", shown.id, *platform)["status"] == "open"
        await road.down()
    await Cluster.up(road.path)
    assert cli("accident", "show", shown.id, *platform)["status"] == "closed"
    explanation = cli("accident", "explain", explained.id, *platform)
    (listed,) = cli("accident", "query", "--cell", queried.cell, *platform)["accidents"]
    for each in (explanation, listed):
        assert (each["closed_early"], each["findings"][0]["outcome"]) == (False, "inconclusive")
    cli("bundle", "export", "--accident", exported.id, "-o", tmp_path / "a.zip", *platform)
    assert wayseal.verify_bundle(tmp_path / "a.zip", road.genesis_file).listings[0].history.accident.findings
