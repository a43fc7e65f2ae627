import shutil

import pytest

PATIENCE_MS = 180_000
"""Only a guard against a hang."""


@pytest.fixture
async def page():
    """In headless Chromium. An error in the console's script, or a breach of its own policy, fails the test."""
    playwright = pytest.importorskip("playwright.async_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium)
        tab, errors = await browser.new_page(), []
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", errors.append)
        tab.on("console", lambda line: errors.append(line.text) if "Content Security Policy" in line.text else None)
        tab.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else errors.append(dialog.message))
        yield tab
        await browser.close()
    assert errors == []
