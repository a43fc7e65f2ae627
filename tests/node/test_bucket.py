"""A node that keeps its payloads in a real SeaweedFS."""

import json
import os
import shutil
import subprocess

import obstore
import pytest
from obstore.store import S3Store

from tests.clusters import assert_sound, ciphertext_sample, erase, eventually, files_holding, send
from wayseal_lab.founding import free_addresses
from wayseal_node.control import ask_node

KEYS = {"access_key_id": "wayseal-test", "secret_access_key": "not-a-secret"}
PORTS = ("master.port", "volume.port", "filer.port", "s3.port")


class Seaweed:
    def __init__(self, folder):
        ports = iter(address.rpartition(":")[2] for address in free_addresses(2 * len(PORTS)))
        options = {name + suffix: next(ports) for name in PORTS for suffix in ("", ".grpc")}
        credentials = [{"accessKey": KEYS["access_key_id"], "secretKey": KEYS["secret_access_key"]}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        # The store makes a bucket when an admin first writes to it.
        self.endpoint = f"http://127.0.0.1:{options['s3.port']}"
        self.store = S3Store(
            "evidence",
            endpoint=self.endpoint,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
            **KEYS,
        )
        options |= {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": folder / "s3.json"}
        options |= {"master.volumeSizeLimitMB": 64, "volume.max": 20, "s3.port.iceberg": 0, "master.telemetry": "false"}
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)

    def is_up(self):
        assert self.process.poll() is None
        try:
            self.store.put("probe", b"probe")
        except (obstore.exceptions.BaseError, OSError):
            return False
        return True

    def holding(self, needle):
        paths = [each["path"] for each in self.store.list().collect()]
        return [path for path in paths if needle in bytes(self.store.get(path).bytes())]


@pytest.fixture
async def seaweed(tmp_path):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (`weed`) is not on PATH")
    (tmp_path / "seaweed").mkdir()
    server = Seaweed(tmp_path / "seaweed")
    try:
        await eventually(server.is_up)
        yield server
    finally:
        server.process.kill()
        server.process.wait()


async def test_payloads_move_to_the_bucket_and_are_served_repaired_backed_up_and_erased_there(
    new_cluster, seaweed, cli, tmp_path
):
    cluster = await new_cluster()
    order, other, node = (
        await cluster.open_order("vehicle-1"),
        await cluster.open_order("vehicle-1"),
        cluster.node("node-1"),
    )
    await node.stop()
    local_config = (config := node.folder / "node.toml").read_text()
    table = {"endpoint": seaweed.endpoint, "bucket": "evidence", **KEYS}
    config.write_text(
        local_config + "segment_mib = 1\n[s3]\n" + "".join(f'{key} = "{value}"\n' for key, value in table.items())
    )
    await cluster.start(node.name)
    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("enterprise") as enterprise:
        kept = await vehicle.submit(other, b"in the same segment")
        receipts = [await vehicle.submit(order, os.urandom(size)) for size in (100, 9 << 20)]
        samples = [await ciphertext_sample(vehicle, each.record) for each in (*receipts, kept)]
        fillers = [await vehicle.submit(other, bytes(size)) for size in (1 << 20, 1 << 20, 10)]
        lost = await ciphertext_sample(vehicle, fillers[1].record)
        await cluster.agreed()
        await eventually(lambda: not any(files_holding(node.folder, sample) for sample in (*samples, lost)))
        assert all(seaweed.holding(sample) for sample in samples)
        for receipt, sample in zip(receipts, samples, strict=False):
            assert sample in await send(enterprise, node.name, "GET", f"notary/payloads/{receipt.batch.id.hex()}")

        seaweed.store.delete(seaweed.holding(samples[1]) + seaweed.holding(lost))
        await ask_node(node.folder, "POST", "/v1/operator/scrub")
        await eventually(lambda: seaweed.holding(samples[1]) and seaweed.holding(lost))
        cli("node", "backup", node.folder, "-o", tmp_path / "backup")
        assert all(files_holding(tmp_path / "backup", sample) for sample in samples)

        await enterprise.orders.close(order)
        await erase(cluster, order)
        await cluster.agreed()
        assert [bool(seaweed.holding(each) or files_holding(node.folder, each)) for each in samples] == [
            False,
            False,
            True,
        ]
    await assert_sound(cluster)

    seaweed.process.kill()
    await cluster.start(node.name)
    await cluster.start("node-2")
    async with cluster.connect("vehicle-1") as vehicle:
        assert node.name in (await vehicle.submit(other, bytes(3 << 20))).cosigners
    await node.stop()
    config.write_text(local_config)
    assert "no [s3] table" in cli("node", "run", node.folder, fails=True)["error"]["message"]
