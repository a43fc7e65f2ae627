"""`wayseal demo --console`, with the producers and without."""

import re

import pytest
from playwright.async_api import expect

from tests.console.running import running

HEAVY = ("av", "numpy", "torch", "scipy", "sklearn")


async def test_a_plain_install_shows_the_accident_says_what_it_left_out_and_leaves_nothing(tmp_path):
    (absent := tmp_path / "absent").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    for name in HEAVY:
        (absent / f"{name}.py").write_text(f"raise ModuleNotFoundError('not installed', name={name!r})")
    (file := tmp_path / "my notes.txt").write_text("mine")
    async with running("demo", "--console", file, env={"PYTHONPATH": str(absent), "TMPDIR": str(scratch)}) as console:
        extras = {name: why.split("`")[1] for name, why in console.said["left_out"].items()}
        assert extras == {"dashcam": "video", "cabin": "vision", "voice": "speech"}
        await console.enter()
        accident = f"incidents/{console.said['accident']}"
        shown = await console.text(f"regulator/{accident}")
        for words in (
            "vehicle-1: speeding",
            "vehicle-2: within-limit",
            "vehicle-2 signed up to 50 records",
            "No video",
        ):
            assert words in shown
        assert "No voice command" in shown
        assert "No cabin event" in shown
        assert shown.count('aria-label="Speed against time"') == shown.count('aria-label="Track"') == 2
        assert "my notes.txt" in await console.text("enterprise/search?kind=file")
        assert "Ask for access" in await console.text(f"insurer/{accident}", 403)
    assert list(scratch.iterdir()) == []


async def test_the_video_plays_and_seeks_and_nothing_is_loaded_from_elsewhere(page):
    pytest.importorskip("av")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    async with running("demo", "--console", env={"HF_HUB_OFFLINE": "1"}) as console:
        await console.open_in(page)
        await expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("^Accident"))
        video = page.locator("video").first
        await video.focus()
        await page.keyboard.press("Space")
        await video.evaluate(
            "video => new Promise(done => video.ontimeupdate = () => video.currentTime > 0.2 && done())"
        )
        seek = "video => new Promise(done => { video.pause(); video.onseeked = done; video.currentTime = 6 })"
        await video.evaluate(seek)
        assert await video.evaluate("video => [video.currentTime, video.videoWidth]") == [6, 480]
        # A producer's output is there exactly if the demo ran it.
        for producer, part, words in (("cabin", "#cabin", "unusual"), ("voice", "#speakers", "synthetic driver")):
            assert (words in await page.inner_text(part)) == (producer not in console.said["left_out"])
    assert {url for url in asked if not url.startswith((console.origin + "/", "data:"))} == set()
