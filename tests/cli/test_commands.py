"""The command line, as a user types it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests import c2sp


def test_the_whole_flow_from_an_empty_folder(cli, tmp_path):
    folder, file, copy, proof = tmp_path / "c", tmp_path / "trip 1.bin", tmp_path / "copy", tmp_path / "r.tlog-proof"
    file.write_bytes(os.urandom(2000))

    def by(name, *arguments, **options):
        return cli(*arguments, "--as", folder / "profiles" / name, **options)

    up = cli("cluster", "up", "--dir", folder, "--vehicles", 2)
    try:
        assert up["tolerates"]["notary"] == {"crashes": 1, "liars": 1}
        assert [node["name"] for node in up["nodes"]] == ["node-1", "node-2", "node-3", "node-4"]
        order = by("enterprise", "order", "request", "--terms", "cold")["order"]
        accepted = by("platform", "order", "accept", order, "--vehicle", "vehicle-1", "vehicle-2")
        assert accepted["vehicles"] == ["vehicle-1", "vehicle-2"]
        cli("cluster", "stop", "--dir", folder, "node-2")
        record = by("vehicle-1", "submit", file, "--order", order)["record"]
        assert cli("cluster", "status", "--dir", folder)["nodes"][1]["chains"]["key"]["role"] == "stopped"
        cli("cluster", "start", "--dir", folder, "node-2")
        assert by("regulator", "fetch", record, "-o", copy, fails=True)["error"]["code"] == "no-access"
        assert not copy.exists()
        query = by("regulator", "access", "request", "--order", order, "--reason", "inquiry")["query"]
        by("regulator", "access", "grant", query, fails=True)
        cli("access", "grant", query, env={"WAYSEAL_PROFILE": str(folder / "profiles" / "platform")})
        by("regulator", "fetch", record, "-o", copy)
        assert copy.read_bytes() == file.read_bytes()
        assert [each["name"] for each in by("enterprise", "watch", "--order", order, "--count", 1)["records"]] == [
            file.name
        ]
        by("vehicle-1", "receipt", record, "-o", proof)
        by("insurer", "trust", "export", "--chain", "notary", "-o", tmp_path / "policy")
    finally:
        cli("cluster", "down", "--dir", folder)
    assert order.encode() in c2sp.verify(proof.read_text(), (tmp_path / "policy").read_text())
    verify = ("verify", proof, "--file", copy, "--genesis", folder / "genesis.json")
    assert cli(*verify)["record"] == record
    copy.write_bytes(file.read_bytes()[:-1])
    assert cli(*verify, fails=True)["error"]["code"] == "altered"
    assert cli("audit", up["nodes"][0]["dir"])["ok"]
    assert {path.stat().st_mode & 0o777 for path in folder.rglob("*.key")} == {0o600}
    try:
        cli("cluster", "up", "--dir", folder)
        by("enterprise", "fetch", record, "-o", copy)
        assert copy.read_bytes() == file.read_bytes()
    finally:
        cli("cluster", "down", "--dir", folder)


@pytest.mark.parametrize("as_json", [False, True])
async def test_watch_shows_records_live_keeps_names_inert_and_ends_cleanly(cluster, order, as_json):
    command = [sys.executable, "-m", "wayseal_cli", "--as", cluster.profile("enterprise"), "watch", "--order", order]
    with subprocess.Popen(command + ["--json"] * as_json, stdout=subprocess.PIPE) as watch:
        async with cluster.connect("vehicle-1") as vehicle:
            receipt = await vehicle.submit(order, b"data", name="\x1b[2J\n\u202e.mp4")
        shown = b"".join(watch.stdout.readline() for _ in range(1 + as_json))
        watch.send_signal(signal.SIGTERM)
        shown += watch.stdout.read()
    assert watch.returncode == 0 and receipt.record.encode() in shown
    assert shown.decode().replace("\n", "").isprintable()
    if as_json:
        assert json.loads(shown)["records"][0]["name"] == "\x1b[2J\n\u202e.mp4"
    else:
        assert shown.count(b"\n") == 1


async def test_a_pipe_is_submitted_by_a_vehicle_whose_key_has_a_passphrase(cli, cluster, tmp_path):
    van, secret, data = tmp_path / "van", {"WAYSEAL_PASSPHRASE": "first"}, os.urandom(2 << 20)
    card = cli("profile", "new", van, "--name", "van", "--genesis", cluster.genesis_file, "--passphrase", env=secret)[
        "card"
    ]
    labels = ("--vin", "TEST0000000000555", "--plate", "B 5")
    cli("member", "enrol", card, "--role", "vehicle", *labels, "--as", cluster.profile("platform"))
    submit = ("submit", "-", "--order", await cluster.open_order("van"), "--as", van)
    assert cli(*submit, fails=True)["error"]["code"] == "passphrase-needed"
    cli("profile", "passphrase", "--as", van, env=secret | {"WAYSEAL_NEW_PASSPHRASE": "second"})
    assert cli(*submit, env=secret, fails=True)["error"]["code"] == "wrong-passphrase"
    record = cli(*submit, env={"WAYSEAL_PASSPHRASE": "second"}, stdin=data)["record"]
    async with cluster.connect("enterprise") as enterprise:
        assert await enterprise.fetch(record) == data


def test_mistakes_get_a_message_that_names_the_cause(cli, cluster, tmp_path):
    junk, vehicle, order = tmp_path / "junk", ("--as", cluster.profile("vehicle-1")), ("--order", "0" * 32)
    junk.write_bytes(os.urandom(300))
    for arguments, cause in [
        (("order", "list"), "--as DIR"),
        (("order", "list", "--as", tmp_path), "not a profile"),
        (("order", "request", *vehicle), "has the role vehicle"),
        (("submit", tmp_path / "absent", *order, *vehicle), "No such file"),
        (("submit", tmp_path, *order, *vehicle), "Is a directory"),
        (("submit", junk, *order, *vehicle), "no order"),
        (("submit", junk, *order, "--at", "2027-01-01T10:00", *vehicle), "no time zone"),
        (("fetch", "abc", "-o", tmp_path / "out", *vehicle), "not a record id"),
        (("fetch", "abc", "-o", tmp_path / "no" / "out", *vehicle), "no folder"),
        (("verify", junk, "--genesis", cluster.genesis_file), "tlog-proof"),
        (("verify", junk, "--genesis", junk), "malformed genesis"),
        (("audit", tmp_path), "not a node"),
        (("node", "run", cluster.nodes[0].folder), "is running"),
        (("cluster", "status", "--dir", tmp_path), "no cluster"),
        (("cluster", "up", "--dir", tmp_path / "c", "--nodes", 0), "1 to 32 nodes"),
        (("cluster", "stop", "--dir", cluster.path, "../.."), "no node"),
        (("bench", "nonsense"), "no workload"),
    ]:
        assert cause in cli(*arguments, fails=True)["error"]["message"], arguments
