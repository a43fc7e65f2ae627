"""A cluster with something to look at on every page of the console. All that the vehicles record is synthetic."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from threading import Event

from wayseal import Client, Recorder, kinds
from wayseal.inputs import to_ms
from wayseal.stream import Stream
from wayseal_lab.accidents.scene import Scene, measure
from wayseal_lab.cluster import Cluster, temporary_cluster
from wayseal_lab.demo.flow import Say
from wayseal_lab.demo.producers import produce
from wayseal_lab.demo.route import DRIVE_S, LIMIT_KMH, REST_S, STEPS_A_SECOND, Route, crossroads
from wayseal_protocol.errors import Refused, Unavailable

PROFILES = ("regulator", "platform", "enterprise", "insurer", "platform-admin")
_WITNESSES = 4
_NOISE_MPS = 0.3
_BATCH_SAMPLES = 10 * STEPS_A_SECOND
_WITHHELD_S = -40
_SYNC_S, _END_S = 600, 30
_TRAFFIC_S = 3600


@dataclass(frozen=True)
class Trip:
    cluster: Cluster
    order: str
    accident: str
    left_out: dict[str, str]
    """By producer: why it was not run."""


def _record(cluster: Cluster, order: str, route: Route, file: Path | None, stop: Event) -> dict[str, str]:
    """As the first party does, with the recorder and the producers."""
    (folder := cluster.path / "synthetic").mkdir()
    samples = route.samples()
    rows = (f"{each.time and each.time.isoformat()},{each.lat},{each.lon},{each.speed_mps}\n" for each in samples)
    (log := folder / "synthetic-drive.csv").write_text("time,lat,lon,speed_mps\n" + "".join(rows))
    events: dict[kinds.EventName, int] = {"automation-on": -170, "takeover-request": -14, "collision": 0}
    with Recorder(cluster.profile(route.car.name), order) as recorder:
        recorder.record_file(log, at=route.time(-DRIVE_S))
        for name, second in events.items():
            then = samples[(DRIVE_S + second) * STEPS_A_SECOND]
            recorder.event(name, at=then.time, lat=then.lat, lon=then.lon, speed_mps=then.speed_mps, detail="synthetic")
        if file:
            recorder.record_file(file, at=route.crash)
        left_out = produce(recorder, route, folder, stop)
        deadline = time.monotonic() + _SYNC_S
        while not (stop.is_set() or recorder.flush(0.1)):
            if time.monotonic() > deadline:
                raise Unavailable("timed-out", f"the trip did not reach the nodes in {_SYNC_S} s")
        recorder.close(0 if stop.is_set() else _END_S)
    return left_out


async def _record_in_thread(cluster: Cluster, order: str, route: Route, file: Path | None) -> dict[str, str]:
    """On Ctrl-C the thread ends before the folder that it writes to is removed."""
    recording = asyncio.create_task(asyncio.to_thread(_record, cluster, order, route, file, stop := Event()))
    try:
        return await asyncio.shield(recording)
    finally:
        stop.set()
        await asyncio.wait([recording])


async def _record_with_a_gap(vehicle: Client, order: str, route: Route) -> None:
    """The other party signs all of its batches, and keeps one back."""
    ledger, samples = vehicle.ledger, route.samples()
    stream = Stream(ledger.network, vehicle.profile.signer, order, (await vehicle.orders.get(order)).public_key)
    await ledger.refresh_anchor()
    for at in range(0, len(samples), _BATCH_SAMPLES):
        items = [(each.encode(), to_ms(each.time or route.crash), "") for each in samples[at : at + _BATCH_SAMPLES]]
        _, transaction = stream.sign(stream.seal(items), kinds.SAMPLE, ledger.anchor)
        if at != (DRIVE_S + _WITHHELD_S) * STEPS_A_SECOND:
            await ledger.submit("notary", transaction)


async def _vote(clients: dict[str, Client], orders: list[str], scene: Scene, crash: datetime, random: Random) -> str:
    for car, other, order in zip(scene.parties, reversed(scene.parties), orders, strict=True):
        accident = await clients[car.name].accidents.report(
            scene.lat, scene.lon, LIMIT_KMH, others=[other.name], orders=[order], at=crash, note="synthetic"
        )
    for car in scene.witnesses:
        await clients[car.name].accidents.vote(accident.id, measure(random, scene, car, _NOISE_MPS))
    return (await clients["regulator"].accidents.close(accident.id, early=True)).id


async def _leave_things_to_decide(clients: dict[str, Client], orders: list[str]) -> None:
    for order in orders:
        query = await clients["regulator"].access.request(order, "Inquiry into the collision at the crossroads")
        await clients["platform"].access.grant(query.id)
    await clients["insurer"].access.request(orders[0], "A claim for the cargo that was damaged in the collision")
    await clients["enterprise"].orders.request("Synthetic: spare parts, Linz to Munich, by Friday")
    await clients["regulator-admin"].governance.propose(limits={"requests_per_s": 30_000})


async def _keep_reporting(vehicle: Client, order: str, scene: Scene) -> None:
    """A witness that has stopped at the scene, so that the feed and the throughput have something to show."""
    lat, lon = scene.position(scene.witnesses[0])
    deadline = time.monotonic() + _TRAFFIC_S
    while time.monotonic() < deadline:
        # The user may close the order, or stop the nodes.
        with suppress(Refused, Unavailable):
            await vehicle.submit(order, kinds.Sample(datetime.now(UTC), lat, lon, 0.0).encode(), kinds.SAMPLE)
        await asyncio.sleep(2)


@asynccontextmanager
async def staged_trip(file: Path | None, say: Say) -> AsyncIterator[Trip]:
    if file and not file.is_file():
        raise Refused("bad-path", f"{file} is not a file")
    scene = crossroads(random := Random(3), _WITNESSES)
    first, second, *others = (car.name for car in scene.cars)
    say("Starting four nodes, and staging a synthetic trip that ends in an accident", True)
    async with temporary_cluster(vehicles=len(scene.cars)) as cluster, AsyncExitStack() as stack:
        names = (*PROFILES, "regulator-admin", first, second, *others)
        clients = {name: await stack.enter_async_context(cluster.connect(name)) for name in names}
        orders = [
            await cluster.open_order(first, others[0], terms="Synthetic: vaccines, Munich to Vienna, 2 to 8 °C"),
            await cluster.open_order(second, terms="Synthetic: parcels, Erding to Munich"),
        ]
        crash = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=REST_S)
        await clients[first].orders.get(orders[0])
        await _record_with_a_gap(clients[second], orders[1], Route(scene, scene.parties[1], crash))
        say(f"{second} has recorded its drive, and keeps ten seconds of it back.", False)
        accident = await _vote(clients, orders, scene, crash, random)
        say(f"Both parties have reported the crash, and {_WITNESSES} witnesses have voted.", False)
        say(f"{first} records its drive, and runs the producers that are installed on synthetic input.", False)
        left_out = await _record_in_thread(cluster, orders[0], Route(scene, scene.parties[0], crash), file)
        if left_out:
            say("Left out: " + "; ".join(f"{name} ({why})" for name, why in left_out.items()) + ".", False)
        await _leave_things_to_decide(clients, orders)
        say("The regulator has been granted both orders. The insurer's request, an order and a proposal wait.", False)
        async with asyncio.TaskGroup() as group:
            reporting = group.create_task(_keep_reporting(clients[others[0]], orders[0], scene))
            yield Trip(cluster, orders[0], accident, left_out)
            reporting.cancel()
