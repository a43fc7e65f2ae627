"""`python -m tests.console.measure [RECORDS]` times the console's pages on a small order, and again once it is large.

It starts a cluster of its own, and fills one order with synthetic samples, ten a second, in batches of a minute.
"""

import asyncio
import html
import re
import sys
import time
from statistics import median

import psutil

from tests.console.running import console_of
from wayseal import kinds
from wayseal.inputs import from_ms
from wayseal_lab.cluster import temporary_cluster

SMALL, START_MS, STEP_MS, AT_ONCE = 20_000, 1_700_000_000_000, 100, 10_000


async def fill(vehicle, order, start, stop):
    for at in range(start, stop, AT_ONCE):
        numbers = range(at, min(at + AT_ONCE, stop))
        times = [from_ms(START_MS + STEP_MS * n) for n in numbers]
        samples = [
            kinds.Sample(t, 48 + n / 1e6, 11.0, n % 300 / 10).encode() for n, t in zip(numbers, times, strict=True)
        ]
        receipts = await vehicle.submit_many(order, samples, kinds.SAMPLE, at=times)
    return receipts[-1].record


async def measure(cluster, order, records, record):
    def moment(number):
        return from_ms(START_MS + STEP_MS * number).isoformat()[:19]

    middle = f"order={order}&vehicle=vehicle-1&since={moment(records // 2 - 2100)}"
    pages = {
        "feed": f"platform/orders/{order}",
        "search": "platform/search",
        "search, next page": None,
        "search from the middle": f"platform/search?{middle}&kind=sample",
        "search for a kind that is absent": "platform/search?vehicle=vehicle-1&kind=video",
        "batch": f"platform/batches/{record[:64]}",
        "record": f"platform/records/{record}",
        "timeline of 7 minutes": f"platform/timeline?{middle}&until={moment(records // 2 + 2100)}",
        "timeline of everything": f"platform/timeline?order={order}",
        "blocks": "admin@platform/blocks",
        "network": "admin@platform/network",
    }
    async with console_of(cluster, "platform", "platform-admin") as console:
        process, shown = psutil.Process(console.pid), ""
        await console.enter()
        await console.text("platform/orders")
        for name, path in pages.items():
            path = path or "platform/" + html.unescape(re.search(r'rel="next" href="[^"]*/(search[^"]+)', shown)[1])
            cpu_s, times_ms = [sum(process.cpu_times()[:2])], []
            for _ in range(4):
                start = time.perf_counter()
                shown = await console.text(path)
                times_ms.append(1000 * (time.perf_counter() - start))
                cpu_s.append(sum(process.cpu_times()[:2]))
            first_cpu_ms = 1000 * (cpu_s[1] - cpu_s[0])
            print(
                f"{records:>9,} records  {name:<33} first {times_ms[0]:5.0f} ms ({first_cpu_ms:4.0f} of CPU), "
                f"then {median(times_ms[1:]):5.0f} ms, {len(shown) / 1000:3.0f} kB, "
                f"{process.memory_info().rss >> 20} MiB",
                flush=True,
            )


async def main(large):
    async with temporary_cluster(nodes=3, vehicles=1) as cluster, cluster.connect("vehicle-1") as vehicle:
        order = await cluster.open_order("vehicle-1")
        for start, stop in ((0, SMALL), (SMALL, large)):
            await measure(cluster, order, stop, await fill(vehicle, order, start, stop))


if __name__ == "__main__":
    asyncio.run(main(min(max(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, 2 * SMALL), 10_000_000)))
