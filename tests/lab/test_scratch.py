import asyncio
import os
import sys

from tests.clusters import eventually
from wayseal_lab.cluster import Cluster

HOLDER = """
import asyncio
from wayseal_lab.cluster import temporary_cluster

async def hold():
    async with temporary_cluster(2, 0) as cluster:
        print(cluster.path, flush=True)
        await asyncio.Event().wait()

asyncio.run(hold())
"""


async def test_a_temporary_cluster_goes_when_its_process_is_killed(tmp_path):
    holder = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLDER, stdout=asyncio.subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    nodes = [node.find() for node in Cluster((await holder.stdout.readline()).decode().strip()).nodes]
    assert len(nodes) == 2 and all(nodes)
    holder.kill()
    await holder.wait()
    await eventually(lambda: not any(tmp_path.iterdir()))
    assert not any(node.is_running() and node.status() != "zombie" for node in nodes)
