"""A cluster that is ready for training: running, and with its servers and vehicles enrolled."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from wayseal import Profile
from wayseal.profile import load_genesis
from wayseal_lab.bvib.crew import warm_up
from wayseal_lab.cluster import Cluster
from wayseal_lab.scratch import scratch_folder
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MAX_SERVERS, MAX_VEHICLES


def names(role: str, count: int) -> list[str]:
    most = MAX_SERVERS if role == "server" else MAX_VEHICLES
    if not 1 <= count <= most:
        raise Refused("bad-count", f"a run has 1 to {most} {role}s, not {count}")
    return [f"{role}-{number}" for number in range(1, count + 1)]


async def enrol_servers(cluster: Cluster, servers: list[str]) -> None:
    genesis = load_genesis(cluster.genesis_file)
    async with cluster.connect("platform-admin") as admin:
        known = {member.identity.name for member in await admin.members.with_role("server")}
        folders = {name: cluster.profile(name) for name in servers if name not in known}
        profiles = [Profile(at) if at.exists() else Profile.create(at, name, genesis) for name, at in folders.items()]
        await asyncio.gather(*(admin.members.enrol(profile.card(), "server") for profile in profiles))


@asynccontextmanager
async def site(folder: Path | None, nodes: int | None, servers: int, vehicles: int) -> AsyncIterator[Cluster]:
    """In `folder`, or in a temporary one. A cluster that was running is left running, and any other is stopped."""
    server_names, _ = names("server", servers), names("vehicle", vehicles)
    warm_up()
    with ExitStack() as stack:
        folder = folder or stack.enter_context(scratch_folder())
        (folder / "bvib").mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            fcntl.flock(stack.enter_context((folder / "bvib" / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("busy", f"another training is running in {folder}") from None
        was_running = (folder / "genesis.json").exists() and any(node.pid for node in Cluster(folder).nodes)
        cluster = await Cluster.up(folder, nodes, vehicles)
        try:
            await enrol_servers(cluster, server_names)
            yield cluster
        finally:
            if not was_running:
                await cluster.down()
