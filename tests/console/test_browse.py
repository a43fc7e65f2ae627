"""Pages add up to the whole, cost the same however much there is, and show only real gaps."""

import asyncio

import pytest

from tests.clusters import stream_of
from wayseal import Refused
from wayseal.browse import blocks, evidence
from wayseal.browse import incident as incidents
from wayseal.browse.evidence import PAGE_BATCHES, Wanted, latest, search
from wayseal.browse.examining import Examiner
from wayseal.browse.health import transactions_of
from wayseal.browse.incident import incident
from wayseal.browse.paging import mine
from wayseal.inputs import from_ms
from wayseal_protocol.facts import Access
from wayseal_protocol.limits import PAGE_ROWS


async def write(vehicle, order, batches, withheld=()):
    """Each is a kind and a time. Returns the ids of all, in order."""
    stream = await stream_of(vehicle, order)
    signed = [stream.sign(stream.seal([(b"{}", ms, "")]), kind, vehicle.ledger.anchor) for kind, ms in batches]
    sent = [transaction for at, (_, transaction) in enumerate(signed) if at not in withheld]
    for at in range(0, len(sent), 64):
        await asyncio.gather(*(vehicle.ledger.submit("notary", each) for each in sent[at : at + 64]))
    return [id for id, _ in signed]


async def every_page(get):
    pages = [await get("")]
    while pages[-1].following:
        pages.append(await get(pages[-1].following))
    return [row for page in pages for row in page.rows]


def ids(rows):
    return [notarised.id for _, notarised in rows]


async def test_pages_skip_and_repeat_nothing_and_none_reads_more_than_a_page(new_cluster, monkeypatch):
    cluster = await new_cluster(nodes=1)
    orders = sorted([await cluster.open_order("vehicle-1") for _ in range(2)])
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        # Hundreds claim one time, so that a time alone cannot say where a page ends.
        many = await write(vehicle, orders[0], [("ab"[n % 2], 1000 * (n // 300)) for n in range(3 * PAGE_ROWS + 9)])
        few = await write(vehicle, orders[1], [("a", n) for n in range(30)])
        parts, find, read = platform.parts, platform.ledger.find, []

        async def counted(*arguments, **options):
            leaves, cursor = await find(*arguments, **options)
            read[-1] += len(leaves)
            return leaves, cursor

        def counting(get):
            return lambda cursor: read.append(0) or get(cursor)

        monkeypatch.setattr(platform.ledger, "find", counted)
        found = ids(await every_page(counting(lambda cursor: search(parts, Wanted(), cursor))))
        assert (sorted(found[: len(many)]), found[len(many) :]) == (sorted(many), few)
        newest = await every_page(counting(lambda cursor: latest(parts, orders[0], cursor)))
        assert sorted(ids(newest)) == sorted(many)
        assert (positions := [proved.proof.position for proved, _ in newest]) == sorted(positions, reverse=True)
        wanted = Wanted(orders[0], "vehicle-1", "b", 1000, 1000)
        narrowed = ids(await every_page(counting(lambda cursor: search(parts, wanted, cursor))))
        assert sorted(narrowed) == sorted(many[301:600:2])
        assert max(read) <= 2 * PAGE_ROWS + 3 < len(many)

        first = await search(parts, Wanted(orders[1]))
        await write(vehicle, orders[1], [("a", 0)] * 3)
        assert ids((await search(parts, Wanted(orders[1]), first.following)).rows) == few[PAGE_BATCHES:]
        with pytest.raises(Refused, match="takes admin"):
            await blocks.transactions(platform.ledger, "notary")
    async with cluster.connect("platform-admin") as admin:
        listed = await every_page(lambda cursor: blocks.transactions(admin.ledger, "notary", cursor))
        assert {id.hex() for id in many + few} < {each.id for each in listed}
        assert len(listed) == transactions_of(await admin.ledger.status("notary", "node-1"))


async def test_a_search_that_runs_out_of_time_goes_on_through_more_than_a_page_of_orders(new_cluster, monkeypatch):
    monkeypatch.setattr(evidence, "_SEARCH_S", 0)
    cluster = await new_cluster(nodes=1)
    async with (
        cluster.connect("enterprise") as enterprise,
        cluster.connect("platform") as platform,
        cluster.connect("vehicle-1") as vehicle,
    ):
        asked = await asyncio.gather(*(enterprise.orders.request(platform="platform") for _ in range(PAGE_ROWS + 3)))
        orders, written = sorted(each.id for each in asked), []
        for at in (0, 31, 32, PAGE_ROWS - 1, PAGE_ROWS, -1):
            await platform.orders.accept(orders[at], ["vehicle-1"])
            written += await write(vehicle, orders[at], [("a", 0)])
        assert ids((await search(enterprise.parts, Wanted())).rows) == written[:2]
        assert ids(await every_page(lambda cursor: search(enterprise.parts, Wanted(), cursor))) == written


async def test_requests_are_listed_newest_first_to_their_asker_and_the_orders_staff_alone(cluster, order):
    async def listed(name):
        async with cluster.connect(name) as client:
            every = await every_page(lambda cursor: mine(client.ledger, "access", Access, cursor))
        return [each.id for each in every if each.order == order]

    async with cluster.connect("insurer") as insurer, cluster.connect("regulator") as regulator:
        asked = [(await each.access.request(order, "why")).id for each in (insurer, regulator, insurer)]
    assert await listed("platform") == await listed("enterprise") == asked[::-1]
    assert await listed("insurer") == [asked[2], asked[0]]
    assert await listed("vehicle-1") == []


WINDOW_MS = (10_000, 20_000)
BEATS = [("heartbeat", 1000 * second) for second in range(0, 30, 3)]
END = [("end-of-trip", 30_000)]


@pytest.mark.parametrize(
    ("batches", "withheld", "gaps"),
    [
        pytest.param(BEATS + END, (), [], id="the window's edges are no gaps"),
        pytest.param([*BEATS[:5], ("file", 0), *BEATS[5:], *END], (), [], id="nor is a batch dated outside it"),
        pytest.param(BEATS + END, (1, 9), [], id="gaps far outside it are left out"),
        pytest.param(BEATS + END, (5,), [5], id="one inside it"),
        pytest.param(BEATS + END, (3,), [3], id="one across its start"),
        pytest.param(BEATS + END, (6, 7), [7], id="one across its end"),
        pytest.param(BEATS[:6], (), [None], id="a trip that stops in it"),
        pytest.param(BEATS, (), [], id="a trip that goes on after it"),
    ],
)
async def test_an_incident_shows_the_gaps_that_are_real(cluster, order, batches, withheld, gaps):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        signed = await write(vehicle, order, batches, withheld)
        found = await incident(platform.parts, Examiner(platform.parts), [Wanted(order, "vehicle-1", None, *WINDOW_MS)])
    assert [gap.batch for gap in found.gaps] == [at and signed[at].hex() for at in gaps]


async def test_an_incident_past_its_limit_says_so_and_invents_no_gap(cluster, order, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_RECORDS", 250)
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        await vehicle.submit_many(order, [b"x"] * 600, at=[from_ms(1000 * second) for second in range(600)])
        found = await incident(platform.parts, Examiner(platform.parts), [Wanted(order)])
    assert (found.is_cut, found.gaps) == (True, [])
    assert 0 < sum(len(batch.states) for batch in found.batches) <= 250
