"""The fleet engineer's commands."""

import secrets
import signal
import subprocess
import sys
import time

import pytest

from wayseal import Refused
from wayseal.recorder import spool_status
from wayseal.roster import read_roster

ROSTER = "name,vin,plate\ntruck-1,WDB9634031L123456,MÜ AB 123\ntruck-2,WDB9634031L123457,007\n"


async def test_recording_with_the_cluster_down_reaches_the_chain_once_it_is_up(new_cluster, cli, tmp_path):
    cluster = await new_cluster(nodes=1, vehicles=1)
    order, vehicle = await cluster.open_order("vehicle-1"), ("--as", cluster.profile("vehicle-1"))
    await cluster.down()
    assert cli("spool", "status", *vehicle)["backlog"] == []
    (tmp_path / "log.csv").write_text("time,speed (km/h)\n2027-01-01T12:00:00Z,36\n")
    assert cli("record", tmp_path / "log.csv", "--order", order, *vehicle)["files"][0]["samples"] == 1
    assert cli("record", "-", "--order", order, *vehicle, stdin=b"a\nb\n")["streamed"] == 2
    cli("record", "--event", "takeover-request", "--order", order, *vehicle)
    full = cli("record", "-", "--order", order, "--limit", "1kB", *vehicle, stdin=b"c\n", fails=True)
    assert full["error"]["code"] == "spool-full"
    assert cli("spool", "status", *vehicle)["backlog"][0]["records"] == 13
    await cluster.start(cluster.nodes[0].name)
    await cluster.ready()
    async with cluster.connect("platform") as platform:
        await platform.orders.close(order)
    assert cli("spool", "sync", "--rate", "1MB", *vehicle) == {
        "sent": 13,
        "late": 13,
        "already_notarised": 0,
        "left": [],
    }
    (event,) = cli("query", "--kind", "event", "--as", cluster.profile("enterprise"))["records"]
    assert event["late"] == {"handed_in_by": "vehicle-1", "reason": "order-closed"}
    (status,) = cli("fleet", "status", "--as", cluster.profile("platform"))["vehicles"]
    assert status["last_seen"] and status["gaps"] == status["open_trips"] == status["pending"] == []


async def test_a_signal_ends_a_live_stream_with_a_signed_end_of_trip(truck):
    command = [sys.executable, "-m", "wayseal_cli", "record", "--order", truck.order, "--no-sync", "--as", truck.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(b"whole\nhalf")
        process.stdin.flush()
        while process.poll() is None and sum(each.records for each in spool_status(truck.spool).backlog) < 2:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    await truck.sync()
    assert sorted(await truck.contents("telemetry")) == [b"half", b"whole\n"]
    assert len(await truck.contents("end-of-trip")) == 1


def test_bulk_enrolment_can_be_run_again_and_names_each_row_that_fails(cluster, cli, tmp_path):
    names, platform = [f"bulk-{secrets.token_hex(4)}" for _ in range(3)], ("--as", cluster.profile("platform"))
    cli("profile", "new", tmp_path / "own", "--name", names[0], "--genesis", cluster.genesis_file)
    cards = ("own\\card.json", "", "absent.json")
    rows = [f"{name};{secrets.token_hex(9)[:17]};B 1;{card}" for name, card in zip(names, cards, strict=True)]
    (tmp_path / "fleet.csv").write_text("\n".join(["Name;VIN;Plate;Card", *rows]))
    enrol = ("fleet", "enrol", tmp_path / "fleet.csv", *platform)
    assert cli(*enrol, fails=True)["error"]["code"] == "no-card"
    first = cli(*enrol, "--profiles", tmp_path, fails=True)
    assert first["enrolled"] == sorted(names[:2]) and first["refused"][names[2]].startswith("line 4")
    assert cli(*enrol, "--profiles", tmp_path, fails=True)["already_enrolled"] == names[:2]
    assert cli("record", "--event", "automation-on", "--wait", "120", "--as", tmp_path / names[1])["spooled"] == 0


@pytest.mark.parametrize(
    "saved",
    [
        ROSTER,
        ROSTER.replace("Ü", "U\u0308"),
        "\ufeff" + ROSTER.replace("\n", "\r\n"),
        "sep=;\n" + ROSTER.replace(",", ";") + ";;\n",
        "Our fleet\t\t\n\n" + ROSTER.replace(",", "\t").replace("\n", "\r"),
        '"Licence plate", Depot, VIN , Vehicle\n'
        '"MÜ\xa0AB 123",x, wdb9634031l123456 ,Truck-1\n007,,WDB9634031L123457,truck-2',
    ],
)
def test_a_roster_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "fleet.csv").write_bytes(saved.encode())
    assert [(each.name, each.vin, each.plate) for each in read_roster(tmp_path / "fleet.csv")] == [
        ("truck-1", "WDB9634031L123456", "MÜ AB 123"),
        ("truck-2", "WDB9634031L123457", "007"),
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (ROSTER.encode("cp1252"), "name its encoding"),
        (ROSTER.replace("WDB9634031L123457", "1.23457E+16").encode(), r"line 3: .*1\.23457E\+16"),
        (ROSTER.replace("truck-2", "truck-1").encode(), "line 3: the name truck-1 is also on line 2"),
        (ROSTER.replace("truck-2", "../up").encode(), "line 3: the name"),
        (ROSTER.replace("007", "B,7").encode(), "line 3: it has more cells"),
        (ROSTER.replace("MÜ", '"MÜ').encode(), "quot"),
        (b"name,vin\n", "headings name, vin and plate"),
    ],
)
def test_a_wrong_roster_is_refused_with_its_line_and_cause(tmp_path, saved, cause):
    (tmp_path / "fleet.csv").write_bytes(saved)
    with pytest.raises(Refused, match=cause):
        read_roster(tmp_path / "fleet.csv")
