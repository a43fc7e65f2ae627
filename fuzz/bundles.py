"""A bundle from a temporary cluster, changed as a ZIP file or in one member. What still verifies must be unchanged."""

import asyncio
import shutil
from contextlib import suppress

from tests.bundle.tampering import members_of, pack, reindexed
from wayseal import verify_bundle
from wayseal_lab.cluster import temporary_cluster
from wayseal_protocol.errors import WaysealError


async def _export(bundle, genesis):
    async with temporary_cluster(nodes=1, vehicles=1) as cluster:
        order = await cluster.open_order("vehicle-1")
        async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
            await vehicle.submit_many(order, [b'{"lat": 52.5, "lon": 13.4, "speed_mps": 9}', b"\xff synthetic"])
            await vehicle.submit(order, b"synthetic footage", "video", name="clip.mp4")
            await platform.bundles.export(bundle, order=order)
        shutil.copy(cluster.genesis_file, genesis)


def prepare(folder):
    true, changed, genesis, report = (folder / name for name in ("true.zip", "new.zip", "genesis.json", "report.html"))
    asyncio.run(_export(true, genesis))
    members, records = members_of(true), list(verify_bundle(true, genesis).records())
    names = [name for name in members if not name.endswith(".html")]

    def check(data):
        """A ZIP file, or else a byte that picks a member and then its new contents."""
        if data.startswith(b"PK") or not data:
            changed.write_bytes(data)
        else:
            edited = members | {names[data[0] // 2 % len(names)]: data[1:]}
            pack(changed, reindexed(edited) if data[0] % 2 else edited)
        with suppress(WaysealError):
            assert list(verify_bundle(changed, genesis, report).records()) == records

    return [true.read_bytes(), *(bytes([2 * at]) + members[name] for at, name in enumerate(names))], check
