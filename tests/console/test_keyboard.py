"""Each person's work, with no mouse."""

import re

from playwright.async_api import expect

import wayseal
from tests.clusters import eventually
from tests.console.running import console_of, press, type_in

COUNTER = "from wayseal_contracts import export\n\n\n@export\ndef one() -> int:\n    return 1\n"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


async def test_from_an_order_to_a_verified_bundle(new_cluster, page):
    cluster = await new_cluster()
    async with console_of(cluster, "enterprise", "platform", "regulator") as console:
        await console.open_in(page)
        await expect(page.get_by_text("No orders")).to_be_visible()
        await type_in(page, page.get_by_label("Terms"), "Munich to Vienna")
        await press(page, button(page, "Request"))
        await expect(page.get_by_text("The order awaits platform.")).to_be_visible()
        order = page.url.rpartition("/")[2]

        await press(page, link(page, "platform"))
        await press(page, link(page, f"Order {order[:8]}"))
        await expect(page.get_by_text("Munich to Vienna")).to_be_visible()
        await type_in(page, vehicles := page.get_by_label("Vehicles to assign"), "vehicle-9\n")
        await expect(page.get_by_role("alert")).to_contain_text("vehicle-9")
        await expect(vehicles).to_have_value("vehicle-9")
        await page.keyboard.press("Backspace")
        await page.keyboard.type("1\n")
        await expect(page.get_by_text("The order is open.")).to_be_visible()

        await expect(page.get_by_text("Nothing has been recorded yet")).to_be_visible()
        async with cluster.connect("vehicle-1") as vehicle:
            await vehicle.submit(order, b"one", "file", name="first.txt")
            await link(page, "first.txt").focus()
            await vehicle.submit(order, b"two", "event", name="second.txt")
        await expect(page.locator("#feed tbody a")).to_have_text(["second.txt", "first.txt"])
        await expect(link(page, "first.txt")).to_be_focused()

        await press(page, link(page, "regulator"))
        await expect(page.get_by_text("No accidents")).to_be_visible()
        async with cluster.connect("insurer") as insurer, cluster.connect("regulator") as regulator:
            unwanted = await insurer.access.request(order, "Curious")
            await press(page, link(page, "Access"))
            await type_in(page, page.get_by_label("Order", exact=True), order)
            await type_in(page, page.get_by_label("Reason"), "Inquiry\n")
            await expect(page.get_by_text("The request awaits")).to_be_visible()
            await expect(page.get_by_text("Curious")).to_have_count(0)
            (wanted,) = await regulator.access.of_order(order)

            await page.goto(f"{console.root}/platform/access")
            await expect(page.locator("blockquote")).to_have_text(["Inquiry", "Curious"])
            await type_in(page, page.locator(f"#query-{unwanted.id}").get_by_label("Why it is refused"), "No claim\n")
            await expect(page.get_by_text("The request of insurer is refused.")).to_be_visible()
            await press(page, button(page.locator(f"#query-{wanted.id}"), "Grant"))
            await expect(page.get_by_text("Granted to regulator: everything.")).to_be_visible()
            assert (await insurer.access.get(unwanted.id)).answer == "No claim"

        await page.goto(f"{console.root}/regulator/search?order={order}")
        await page.keyboard.press("/")
        await page.keyboard.type("vehicle-1")
        await type_in(page, page.get_by_label("Kind"), "file\n")
        await page.wait_for_url(re.compile("vehicle=vehicle-1&kind=file"))
        await expect(page.locator("tbody tr")).to_have_text([re.compile(r"first\.txt.*intact", re.DOTALL)])
        async with page.expect_download() as saving:
            await press(page, button(page, "Export bundle"))
        findings = wayseal.verify_bundle(await (await saving.value).path(), cluster.genesis_file)
        assert [(each.status, each.name) for each in findings.records()] == [
            ("intact", "first.txt"),
            ("withheld", None),
        ]


async def test_an_operator_reads_blocks_and_approves_a_proposal_in_either_theme(new_cluster, page):
    cluster = await new_cluster()
    order = await cluster.open_order("vehicle-1")
    async with cluster.connect("regulator-admin") as admin, cluster.connect("insurer-admin") as other:
        await other.governance.approve((await admin.governance.propose(limits={"requests_per_s": 12_345})).id)
    async with console_of(cluster, "platform-admin") as console, cluster.connect("vehicle-1") as vehicle:
        await console.open_in(page)
        receipt = await vehicle.submit(order, b"data")

        async def has_caught_up():
            height, leader = [await page.inner_text(f"#notary .{figure}") for figure in ("height", "leader")]
            return height.isdigit() and int(height) >= receipt.height and leader == (await cluster.leader()).name

        await eventually(has_caught_up)
        await press(page, link(page, "Blocks"))
        await press(page, link(page, receipt.record[:8]))
        await expect(page.get_by_text("1 record of kind telemetry from vehicle-1")).to_be_visible()
        await press(page, link(page, "Proposals"))
        await expect(page.get_by_text("set requests_per_s to 12,345")).to_be_visible()
        await press(page, button(page, "Approve"))
        await expect(page.get_by_text("has passed and is in force")).to_be_visible()
        await expect(page.get_by_text("No proposal is open")).to_be_visible()
        assert (await vehicle.governance.charter()).limits.requests_per_s == 12_345

        async def is_dark():
            colour = await page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
            return int(re.search(r"\d+", colour)[0]) < 128

        assert not await is_dark()
        await page.emulate_media(color_scheme="dark")
        assert await is_dark()
        await press(page, button(page, "Light / dark"))
        await page.reload()
        assert not await is_dark()


async def test_an_operator_reviews_a_contract_and_approves_it_and_an_erasure(new_cluster, page):
    cluster = await new_cluster()
    order, source = await cluster.open_order("vehicle-1"), COUNTER + "# <script>alert(1)</script>\n"
    async with cluster.connect("regulator-admin") as admin, cluster.connect("insurer-admin") as other:
        await other.contracts.approve("counter", (await admin.contracts.deploy("counter", source)).hash)
        async with cluster.connect("vehicle-1") as vehicle:
            record = (await vehicle.submit(order, b"private")).record
        erasure = await admin.retention.propose_erasure(order, "<b>Asked for</b>", batch=record)
        async with console_of(cluster, "platform-admin") as console:
            await console.open_in(page)
            await press(page, link(page, "Proposals"))
            await press(page, page.get_by_role("link", name="Review source"))
            assert await page.inner_text("pre") == source
            await press(page, button(page, "Approve"))
            await expect(page.get_by_text("Version 1 of counter is deployed.")).to_be_visible()

            await expect(page.get_by_text("<b>Asked for</b>")).to_be_visible()
            await press(page, button(page, "Approve"))
            await expect(page.get_by_text("That makes 2, which is not yet a majority.")).to_be_visible()
            await expect(page.get_by_text("you have approved")).to_be_visible()
            assert (await other.retention.approve_erasure(erasure.id)).status == "erased"
            await page.reload()
            await expect(page.get_by_text("No proposal is open")).to_be_visible()


async def test_a_researcher_stops_nodes_cuts_links_and_sees_each_election(new_cluster, page):
    cluster = await new_cluster()
    first = (await cluster.leader()).name
    leader = page.locator("#nodes tr", has=page.locator("td.notary .accent")).locator("th")

    async def elected_instead_of(name):
        await expect(leader).to_have_text(re.compile(f"^(?!{name})node"))

    async with console_of(cluster, "platform") as console:
        await console.open_in(page)
        await press(page, link(page, "Lab"))
        await press(page, button(page, f"Stop {first}"))
        await elected_instead_of(first)
        assert cluster.node(first).pid is None
        await expect(button(page, f"Start {first}")).to_be_focused()

        second = (await cluster.leader()).name
        await expect(page.locator("#elections [id^=election-notary]", has_text=second).first).to_be_visible()
        await press(page, button(page, f"Stop {second}"))
        await expect(button(page, f"Start {second}")).to_be_visible()
        await expect(leader).to_have_count(0)
        assert (await page.goto(f"{console.root}/platform/orders")).status == 503
        await press(page, link(page, "See the nodes"))
        await expect(page.locator("#notary .leader")).to_have_text("none")

        await press(page, link(page, "Lab"))
        await press(page, button(page, "Heal all"))
        await expect(leader).to_have_count(1)
        await press(page, button(page, "Cut"))
        await expect(page.locator(".link.cut")).to_have_count(2)
        await elected_instead_of(cut_off := (await page.inner_text("#faults code")).split()[1])
        await press(page, button(page, "Heal"))
        await expect(page.locator(f"#lab-{cut_off} td.notary")).to_contain_text(re.compile(r"(follower|leader)\s+term"))
        await expect(page.locator(".link.cut")).to_have_count(0)
    await expect(page.get_by_role("status")).to_contain_text("the console has stopped")
