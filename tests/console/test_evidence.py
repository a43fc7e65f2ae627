"""Evidence is shown with its true state, and nothing in it runs."""

import os
import re

from playwright.async_api import expect

from tests.clusters import erase, stream_of
from tests.console.running import console_of
from wayseal import kinds
from wayseal.inputs import from_ms
from wayseal_protocol.batch import record_id
from wayseal_protocol.payload import PayloadRef

SCRIPT = "<script>alert(1)</script>"
MARKUP = f'"><img src=x onerror=alert(2)>{SCRIPT}'
DOCUMENTS = {
    "page.html": f"<!doctype html>{SCRIPT}",
    "picture.svg": f'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(3)">{SCRIPT}</svg>',
    "picture.png": f'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(4)">{SCRIPT}</svg>',
    f"../../{MARKUP}\r\nSet-Cookie: a=b\N{RIGHT-TO-LEFT OVERRIDE}gnp.exe": f"</pre>{MARKUP}",
}


async def test_names_documents_and_typed_text_stay_inert(cluster, page):
    order = await cluster.open_order("vehicle-1", terms=MARKUP)
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("insurer") as insurer:
        records = {
            (await vehicle.submit(order, text.encode(), "file", name=name)).record: text
            for name, text in DOCUMENTS.items()
        }
        cited = kinds.Source("0" * 64, "../../access?" + MARKUP)
        for typed in (
            kinds.Event("collision", from_ms(0), detail=MARKUP),
            kinds.VoiceCommand(from_ms(0), MARKUP, command=MARKUP, audio=cited),
        ):
            await vehicle.submit(order, typed.encode(), typed.kind)
        await insurer.access.request(order, MARKUP)
    async with console_of(cluster, "platform") as console:
        await console.open_in(page)
        for path in (f"orders/{order}", f"search?order={order}", f"timeline?order={order}", "access"):
            await page.goto(f"{console.root}/platform/{path}")
            text = await page.inner_text("main")
            assert MARKUP in text
            assert "\N{RIGHT-TO-LEFT OVERRIDE}" not in text
            assert await page.locator("main script, main img").count() == 0
        for record, text in records.items():
            await page.goto(f"{console.root}/platform/records/{record}")
            shown = page.locator("main pre, main p.warn:not([id])")
            await expect(shown).to_have_text(re.compile(f"{re.escape(text)}|cannot show the record"))
            async with page.expect_download() as saving:
                await page.get_by_role("link", name="Download").click()
            download = await saving.value
            assert re.fullmatch(r"[\w.-]+", download.suggested_filename, re.ASCII)
            assert (await download.path()).read_text() == text
            headers = (await page.request.get(f"{console.root}/platform/records/{record}/bytes")).headers
            assert headers["content-type"] in ("application/octet-stream", "image/png")
            assert headers["x-content-type-options"] == "nosniff"
            assert "sandbox" in headers["content-security-policy"]


async def test_a_large_record_is_served_in_ranges_and_leaves_no_named_file(cluster, order, tmp_path):
    data = os.urandom(3 << 20)
    async with cluster.connect("vehicle-1") as vehicle:
        record, empty = [(await vehicle.submit(order, each, "video")).record for each in (data, b"")]
    async with console_of(cluster, "enterprise", env={"TMPDIR": str(tmp_path)}) as console:
        await console.enter()
        assert ">stored<" in await console.text(f"enterprise/records/{record}")
        path, size = f"enterprise/records/{record}/bytes", len(data)
        assert (await console.get(path))[1] == data
        for asked, start, stop in (
            ("0-0", 0, 1),
            ("700000-", 700_000, size),
            ("-5", size - 5, size),
            ("9-9999999", 9, size),
        ):
            headers, body = await console.get(path, 206, headers={"Range": f"bytes={asked}"})
            assert (headers["Content-Range"], body) == (f"bytes {start}-{stop - 1}/{size}", data[start:stop])
        await console.get(path, 416, headers={"Range": f"bytes={size}-"})
        assert (await console.get(path, headers={"Range": "lines=1"}))[1] == data
        assert (await console.get(f"enterprise/records/{empty}/bytes"))[1] == b""
        assert [each for each in tmp_path.rglob("*") if each.is_file()] == []


def states(html):
    return re.findall(r'class="badge \w+"[^>]*>([^<]+)<', html)


async def test_each_state_is_told_and_a_grant_or_an_erasure_shows_at_once(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("vehicle-2") as other:
        sound = (await vehicle.submit(order, b"sound", at=from_ms(1))).record
        secret = (await other.submit(order, b"secret", at=from_ms(2))).record
        # The vehicle signs for other bytes than it seals.
        stream = await stream_of(vehicle, order)
        key = stream.new_key()
        stream.new_key = lambda: key
        signed, sealed = (stream.seal([(b"first", 3, ""), (last, 3, "")]) for last in (b"truth", b"false"))
        front = 4 + int.from_bytes(signed.payload[:4])
        lying = signed._replace(
            payload=signed.payload[:front] + sealed.payload[4 + int.from_bytes(sealed.payload[:4]) :]
        )
        id, transaction = stream.sign(lying, "telemetry", vehicle.ledger.anchor)
        await vehicle.ledger.submit("notary", transaction)
        unsent = stream.seal([(b"never sent", 4, "")])._replace(payload=PayloadRef(bytes(32), 5000, inline=False))
        await vehicle.ledger.submit("notary", stream.sign(unsent, "video", vehicle.ledger.anchor)[1])
    async with (
        console_of(cluster, "insurer") as console,
        cluster.connect("insurer") as insurer,
        cluster.connect("platform") as platform,
    ):
        await console.enter()
        search = f"insurer/search?order={order}"
        assert "has no grant" in await console.text(search, 400)
        await platform.access.grant((await insurer.access.request(order, "claim")).id, vehicle="vehicle-1")
        assert states(await console.text(search)) == ["intact", "withheld", "1 intact", "1 unreadable", "withheld"]
        assert states(await console.text(f"insurer/batches/{id.hex()}")) == ["intact", "unreadable"]
        await console.get(f"insurer/records/{secret}/bytes", 403)
        await console.get(f"insurer/records/{record_id(id, 1)}/bytes", 400)
        assert await console.text(f"insurer/records/{sound}/bytes") == "sound"
        await platform.access.grant((await insurer.access.request(order, "the rest")).id)
        await erase(cluster, order, sound)
        assert states(await console.text(search)) == ["erased", "intact", "1 intact", "1 unreadable", "pending"]
        assert "erased" in await console.text(f"insurer/records/{sound}/bytes", 400)
