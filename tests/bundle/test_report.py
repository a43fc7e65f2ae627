"""The report shows what the records say, and whatever they say stays text."""

import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bundle.tampering import members_of, pack
from wayseal import kinds
from wayseal.bundle.findings import BundleFailed
from wayseal.bundle.verify import verify_bundle
from wayseal.report.axes import WIDTH, periods
from wayseal.report.observations import Fix
from wayseal.report.plots import drives

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOSTILE = '</td><script>alert(1)</script><img src="//x">{{ 7*7 }}\N{RIGHT-TO-LEFT OVERRIDE}\x1b[2J'
SHOWN = '</td><script>alert(1)</script><img src="//x">{{ 7*7 }}\\u202e\\x1b[2J'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
async def bundle(cluster, order, tmp_path):
    times = [START + timedelta(seconds=n) for n in range(50)]
    samples = [kinds.Sample(at, 52 + n / 5000, 13.4, 30.0 if n == 20 else 20.0) for n, at in enumerate(times)]
    typed = [
        kinds.Event("collision", times[40], detail=HOSTILE),
        kinds.VoiceCommand(times[5], HOSTILE, command=HOSTILE),
        kinds.CabinEvent(times[6], "behaviour", HOSTILE),
        kinds.Heartbeat(times[0], 0, 10, 0, refused=3),
    ]
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        await vehicle.submit_many(order, [each.encode() for each in samples], kinds.SAMPLE, at=times)
        await vehicle.submit_many(order, [b"\xff not JSON", b"[" * 50_000], kinds.SAMPLE)
        for each in typed:
            await vehicle.submit(order, each.encode(), each.kind, at=each.time)
        await vehicle.submit(order, b"footage", "video", name=HOSTILE)
        await platform.bundles.export(tmp_path / "bundle.zip", order=order, reason=HOSTILE)
    return tmp_path / "bundle.zip"


def test_the_report_is_self_contained_and_hostile_text_stays_text(bundle):
    html = members_of(bundle)["report.html"].decode()
    page = Page(html)
    assert not page.tags & {"script", "img", "link", "a", "iframe"} and not page.attributes & {"src", "href"}
    assert set(re.findall(r"url\((.)", html)) == {"#"}
    assert page.text.count(SHOWN) == 9
    assert "\N{RIGHT-TO-LEFT OVERRIDE}" not in html and "\x1b" not in html
    for fact in (
        "This page is the exporter's account, not proof",
        "Highest: 108.0 km/h at 2026-03-01 12:00:20.000",
        "2 intact records of kind sample are not of that type",
        "refused 3 records",
        "has no signed end",
    ):
        assert fact in page.text


def test_the_verifiers_report_is_drawn_only_from_records_that_hold(bundle, cluster, tmp_path):
    report = tmp_path / "mine.html"
    verify_bundle(bundle, cluster.genesis_file, report)
    assert "The bundle verified" in report.read_text() and "Highest: 108.0" in report.read_text()
    faster = {name: data.replace(b'"speed_mps":30.0', b'"speed_mps":50.0') for name, data in members_of(bundle).items()}
    with pytest.raises(BundleFailed) as failed:
        verify_bundle(pack(tmp_path / "faster.zip", faster), cluster.genesis_file, report)
    text = Page(report.read_text()).text
    assert "FAILED verification" in text and "Highest: 72.0" in text
    assert failed.value.findings.problems[0].records[0] in text


@given(
    st.lists(
        st.builds(
            Fix,
            st.floats(-6e13, 2.5e14) | st.floats(0, 1e5),
            st.none() | st.floats(-90, 90),
            st.none() | st.floats(-180, 180),
            st.none() | st.floats(-1e6, 1e6),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_any_samples_are_drawn_inside_their_charts(fixes):
    charts = [*drives("truck", fixes, [])]
    assert sum(drive.samples for drive in charts) == len(fixes)
    for chart in (each for drive in charts for each in (drive.speed, drive.track) if each):
        assert all(0 <= float(number) <= WIDTH for number in re.split("[MLh ]", chart.path) if number)


def test_a_long_drive_is_thinned_without_losing_its_peak_or_bridging_a_silence():
    fixes = [Fix(100 * n, None, None, 40 if n == 12_345 else 20) for n in range(30_000) if not 20_000 < n < 21_000]
    (drive,) = drives("truck", fixes, [])
    heights = {float(y) for y in re.findall(r" ([0-9.]+)", drive.speed.path)}
    assert len(heights) == 2 and drive.speed.path.count("M") == 2 and drive.speed.path.count("L") < WIDTH


def test_a_clock_at_1970_gets_a_chart_of_its_own():
    now_ms = START.timestamp() * 1000
    assert periods([(now_ms, now_ms + 5), (0, 10), (20, 30)]) == [(0, 30), (now_ms, now_ms + 5)]
