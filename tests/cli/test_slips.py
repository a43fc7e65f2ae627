"""Slips of a user or an operator that must lose nothing."""

import asyncio
import os
import shutil
from io import BufferedReader, FileIO

import pytest

from tests.clusters import eventually
from wayseal.files import write_public
from wayseal_node.control import ask_node
from wayseal_node.enlist import add_keys, init_node
from wayseal_node.home import Home
from wayseal_protocol import keyfile
from wayseal_protocol.errors import Refused, Unavailable


def new_node(path, address="127.0.0.1:7400"):
    return Home(init_node(path, "n", "platform", address, address, {"key": True}).parent)


def test_no_output_replaces_what_cannot_be_made_again(cluster, tmp_path):
    profile, node = shutil.copytree(cluster.profile("enterprise"), tmp_path / "profile"), new_node(tmp_path / "n").path
    (tmp_path / "link").symlink_to(profile / "identity.key")
    kept = [profile / name for name in ("identity.key", "profile.toml", "genesis.json")]
    kept += [node / name for name in ("node.toml", "keys/0001.key", "key/pledges")]
    kept += [shutil.copy(kept[0], tmp_path / "spare"), shutil.copy(kept[2], tmp_path / "network"), tmp_path / "link"]
    for path in kept:
        before = path.read_bytes()
        with pytest.raises(Refused, match="will not write over"):
            write_public(path, b"output")
        assert path.read_bytes() == before
    for contents in (b"first", b"second"):
        write_public(profile / "output", contents)


async def test_a_receipt_does_not_replace_its_record(cli, cluster, order, tmp_path):
    (clip := tmp_path / "clip").write_bytes(b"evidence")
    async with cluster.connect("vehicle-1") as vehicle:
        record = (await vehicle.submit_file(order, clip)).record
    failure = cli("receipt", record, "-o", clip, "--as", cluster.profile("vehicle-1"), fails=True)
    assert "the record itself" in failure["error"]["message"] and clip.read_bytes() == b"evidence"


@pytest.mark.parametrize("size", [10, 2 << 20])
async def test_cancelling_stops_the_reading_of_a_silent_pipe(cluster, order, size):
    class Pipe(BufferedReader):
        count = 0

        def read1(self, size):
            data = super().read1(size)
            self.count += len(data)
            return data

    out, into = os.pipe()
    with Pipe(FileIO(out)) as source, os.fdopen(into, "wb") as sink:
        async with cluster.connect("vehicle-1") as vehicle:
            submitting = asyncio.create_task(vehicle.submit_file(order, source))
            await asyncio.to_thread(lambda: (sink.write(bytes(size)), sink.flush()))
            await eventually(lambda: source.count == size)
            submitting.cancel()
            await asyncio.wait([submitting])
        # As at the end of a command. It waits for every thread.
        await asyncio.get_running_loop().shutdown_default_executor()


@pytest.mark.parametrize("name", [b"a b+c%41&d#e", b"caf\xe9", "café".encode()])
async def test_a_backup_goes_exactly_where_it_is_told(cluster, tmp_path, name):
    target = tmp_path / os.fsdecode(name)
    await ask_node(cluster.nodes[0].folder, "POST", "/v1/operator/backup", to=str(target))
    assert (target / "backup.json").is_file() and any((target / "key" / "ledger").iterdir())
    assert [*tmp_path.iterdir()] == [target]
    with pytest.raises(Refused, match="exists"):
        await ask_node(cluster.nodes[0].folder, "POST", "/v1/operator/backup", to=str(target))


async def test_an_operators_wrong_requests_are_refused(cli, cluster):
    folder = cluster.nodes[0].folder
    for route, to, cause in [("backup", str(folder / "b"), "outside"), ("step-down", "nobody", "not another node")]:
        with pytest.raises(Refused, match=cause):
            await ask_node(folder, "POST", f"/v1/operator/{route}", to=to)
    failure = cli("governance", "propose", "--limit", "\udcff=1", "--as", cluster.profile("platform-admin"), fails=True)
    assert "there are cosigners" in failure["error"]["message"]


@pytest.mark.parametrize("port", [0, 65536, 99999])
def test_a_port_that_does_not_exist_gets_into_no_entry(tmp_path, port):
    with pytest.raises(Refused, match="65535"):
        new_node(tmp_path / "n", f"127.0.0.1:{port}")
    new_node(tmp_path / "n", "127.0.0.1:65535")


async def test_edited_files_of_a_node_are_named(tmp_path):
    home = new_node(tmp_path / "n")
    (key,) = home.key_files()
    shutil.copy(key, key.with_name("0001 copy.key"))
    add_keys(home.path, None)
    assert [path.name for path in home.key_files()] == ["0001.key", "0002.key"]
    key.write_bytes(key.read_bytes()[:20])
    with pytest.raises(Refused, match=r"0001\.key"):
        home.keyring(None)
    settings = home.config_file.read_text()
    home.config_file.write_text(settings.replace("127.0.0.1", "my host"))
    with pytest.raises(Refused, match=r"node\.toml: Expected HOST:PORT.*listen"):
        home.config()
    home.config_file.write_text(settings)
    for name in ("certificate.pem", "operator.token"):
        (home.path / name).write_bytes(b"\xff\n")
    with pytest.raises(Refused, match=r"certificate\.pem is damaged"):
        await ask_node(home.path, "GET", "/v1/ready")
    assert len(home.token("operator", create=True)) == 64


async def test_a_node_with_other_keys_than_the_charters_says_so(new_cluster):
    node = (await new_cluster(nodes=1, vehicles=0)).nodes[0]
    await node.stop()
    (key,) = Home(node.folder).key_files()
    key.rename(retired := key.with_suffix(".retired"))
    key.write_bytes(keyfile.lock(bytes(32), None))
    node.start()

    async def failure():
        with pytest.raises(Unavailable) as caught:
            await ask_node(node.folder, "GET", "/v1/ready")
        return caught.value.code != "not-running" and caught.value.code

    assert await eventually(failure) == "wrong-keys"
    assert not retired.exists()
