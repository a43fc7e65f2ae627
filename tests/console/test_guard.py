"""Only the browser that opened the link, on the console's own pages, gets anything."""

import socket
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from tests.console.running import console_of


async def status(http, method, url, **options):
    async with http.request(method, url, allow_redirects=False, **options) as response:
        return response.status


async def test_the_link_works_once_and_a_session_takes_both_the_cookie_and_the_path(cluster):
    async with console_of(cluster, "platform") as console, aiohttp.ClientSession() as stranger:
        for guess in ("/", "/enter/" + "0" * 64, "/enter/%C3%A9", "/x/platform/orders"):
            assert await status(stranger, "GET", console.origin + guess) == 403
        assert await status(stranger, "HEAD", console.link) == 403
        assert await status(stranger, "GET", console.link, headers={"Sec-Purpose": "prefetch"}) == 403
        await console.enter()
        assert await status(stranger, "GET", console.link) == 403
        (cookie,) = console.http.cookie_jar
        assert (cookie["httponly"], cookie["samesite"]) == (True, "Strict")
        with_cookie, secret = {"Cookie": f"{cookie.key}={cookie.value}"}, console.root.rpartition("/")[2]
        assert await status(stranger, "GET", f"{console.root}/platform/orders", headers=with_cookie) == 200
        assert await status(stranger, "GET", f"{console.root}/platform/orders") == 403
        async with stranger.get(f"{console.origin}/{'0' * 32}/platform/orders", headers=with_cookie) as response:
            assert response.status == 403
            assert secret not in await response.text()


async def test_another_host_or_origin_is_refused_and_changes_nothing(cluster, order):
    async with console_of(cluster, "platform") as console, cluster.connect("platform") as platform:
        renamed = {"Host": console.origin.replace("http://127.0.0.1", "localhost")}
        assert await status(console.http, "GET", console.link, headers=renamed) == 403
        await console.enter()
        headers, _ = await console.get("platform/orders")
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"
        for wrong in (renamed, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}):
            await console.get("platform/orders", 403, headers=wrong)
        close = f"{console.root}/platform/orders/{order}/close"
        for wrong in ({}, {"Origin": "null"}, {"Origin": console.origin + "0"}):
            assert await status(console.http, "POST", close, headers=wrong) == 403
        assert await status(console.http, "GET", close) == 404
        assert (await platform.orders.get(order)).status == "open"
        assert await status(console.http, "POST", close, headers={"Origin": console.origin}) == 200
        assert (await platform.orders.get(order)).status == "closed"


@asynccontextmanager
async def neighbour(html, cookies):
    """A server of the test's own, on another loopback port."""

    async def answer(request):
        cookies.update(request.cookies)
        return web.Response(text=html, content_type="text/html")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            await runner.cleanup()


async def test_a_page_on_another_port_gets_no_cookie_and_cannot_act_even_if_it_knows_the_path(
    cluster, order, page, tmp_path
):
    async with console_of(cluster, "platform") as console, cluster.connect("platform") as platform:
        # As a desktop's browser is sent there.
        (file := tmp_path / "open.html").write_text(f'<meta http-equiv="refresh" content="0; url={console.link}">')
        await console.open_in(page, file.as_uri())
        close, cookies = f"{console.root}/platform/orders/{order}/close", {}
        async with neighbour(f'<form method="post" action="{close}"><button>Go</button></form>', cookies) as address:
            await page.goto(address)
            assert (await page.evaluate("document.cookie"), cookies) == ("", {})
            async with page.expect_response(close) as answered:
                await page.click("button")
        assert (await answered.value).status == 403
        assert (await platform.orders.get(order)).status == "open"


async def test_bad_input_gets_its_cause_and_no_traceback(cluster, order):
    cases = {
        "orders/nonsense": (400, "32 hex digits"),
        "orders/" + "0" * 32: (404, "no order"),
        "orders?cursor=%25%C3%A9": (400, "not a place in this list"),
        f"orders/{order}?cursor=_w&path=x&self=y": (400, "not a place in this list"),
        "search?since=yesterday": (400, "is not a time"),
        "search?since=0001-01-01T00:00%2B05:00": (400, "1970"),
        "search?since=2027-01-02&until=2027-01-01": (400, "ends before it starts"),
        "search?vehicle=%3Cb%3E": (400, "&lt;b&gt;"),
        "records/1-2": (400, "not a record id"),
        f"records/{'0' * 64}-0/bytes": (404, "no transaction"),
        "incidents/x?minutes=-1": (400, "whole number"),
        "timeline": (400, "name it"),
        "blocks": (403, "takes admin"),
        "proposals": (403, "takes admin"),
        "bundles/7": (404, "export it again"),
        "nowhere": (404, "no such page"),
    }
    async with console_of(cluster, "platform") as console:
        await console.enter()
        for path, (code, words) in cases.items():
            assert words in await console.text(f"platform/{path}", code), path
        await console.get("regulator/orders", 403)


def test_a_port_in_use_and_a_folder_with_no_cluster_are_named(cluster, cli, tmp_path):
    acting = ("console", "--as", cluster.profile("platform"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert cli(*acting, "--port", taken.getsockname()[1], fails=True)["error"]["code"] == "bad-port"
    assert cli(*acting, "--dir", tmp_path, fails=True)["error"]["code"] == "not-a-cluster"
