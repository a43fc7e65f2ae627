"""A console as a real process, and what a person does to its pages."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import aiohttp


class Console:
    def __init__(self, said, http, pid):
        self.pid = pid
        self.said, self.link, self.http = said, said["url"], http
        self.origin = f"http://{urlsplit(self.link).netloc}"
        self.root = None

    async def enter(self):
        """As a plain HTTP client."""
        async with self.http.get(self.link) as response:
            self.root = self.origin + re.search(r'href="(/[0-9a-f]{32})/', await response.text())[1]
        return self

    async def open_in(self, page, by_way_of=None):
        await page.goto(by_way_of or self.link)
        await page.wait_for_selector("aside")
        self.root = "/".join(page.url.split("/")[:4])
        return self

    async def get(self, path, status=200, **options):
        async with self.http.get(f"{self.root}/{path}", **options) as response:
            body = await response.read()
            assert response.status == status, body
            return response.headers, body

    async def text(self, path, status=200, **options):
        return (await self.get(path, status, **options))[1].decode()


@asynccontextmanager
async def running(*arguments, env=None):
    """It must stop cleanly on SIGTERM, with one JSON document printed and no traceback."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "wayseal_cli", *map(str, arguments), "--json"),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | (env or {}),
    )
    complaints = asyncio.create_task(process.stderr.read())
    try:
        said = json.loads(await process.stdout.readline() or b"{}")
        assert "url" in said, (said, (await complaints).decode())
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
            yield Console(said, http, process.pid)
    finally:
        if process.returncode is None:
            process.terminate()
        rest, stderr = await process.stdout.read(), (await complaints).decode()
        await process.wait()
        assert "Traceback" not in stderr, stderr
    assert (process.returncode, rest) == (0, b"")


def console_of(cluster, first, *others, env=None):
    also = [part for name in others for part in ("--also", cluster.profile(name))]
    return running("console", "--as", cluster.profile(first), *also, env=env)


async def tab_to(page, target):
    """With the Tab key alone."""
    await target.wait_for()
    for _ in range(400):
        if await target.evaluate("element => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard never reaches {target}")


async def press(page, target):
    await tab_to(page, target)
    await page.keyboard.press("Enter")


async def type_in(page, target, text):
    await tab_to(page, target)
    await page.keyboard.type(text)
