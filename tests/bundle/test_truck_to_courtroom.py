"""The whole story, by the command line: a truck records offline and loses power, crashes, and an insurer exports."""

import json
import subprocess
import sys
import time
from hashlib import sha256

from tests.bundle.tampering import assert_every_change_fails, flipped, members_of, pack
from wayseal import Profile
from wayseal.recorder import default_spool, spool_status

KILLS, POLL_S = 4, 0.002
CRASH = ("--lat", 37.730081, "--lon", -122.471816)
CRASH_TIME = "2018-08-02T16:15:47.999Z"


def kill_recorders(profile, order, files):
    """Each is killed as soon as it has spooled a few records: one more than the last was allowed."""
    for more in range(1, KILLS + 1):
        command = [sys.executable, "-m", "wayseal_cli", "record", *files, "-", "--order", order, "--as", profile]
        target = spooled(profile) + more
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as recorder:
            try:
                recorder.stdin.write(b"brake pressure %d\n" % more * more)
                recorder.stdin.flush()
                while spooled(profile) < target:
                    assert recorder.poll() is None
                    time.sleep(POLL_S)
            finally:
                recorder.kill()


def spooled(profile):
    return sum(each.records for each in spool_status(default_spool(Profile(profile))).backlog)


async def test_from_the_truck_to_the_courtroom(new_cluster, data, cli, tmp_path):
    cluster = await new_cluster(nodes=4, vehicles=5)
    log, video = data / "telemetry/comma2k19-highway.csv", data / "video/dashcam-highway.mp4"
    order, bundle = await cluster.open_order("vehicle-1"), tmp_path / "claim.zip"

    def act(who, *arguments):
        return cli(*arguments, "--as", cluster.profile(who))

    act("vehicle-1", "spool", "sync")
    await cluster.down()
    kill_recorders(cluster.profile("vehicle-1"), order, [log, video])
    act("vehicle-1", "record", log, video, "--order", order)
    act("vehicle-1", "record", "--order", order, "--event", "collision", "--at", CRASH_TIME, *CRASH)

    await cluster.up(cluster.path)
    act("vehicle-1", "spool", "sync")
    report = ("accident", "report", *CRASH, "--limit-kmh", 60, "--other", "vehicle-2", "--at", CRASH_TIME)
    accident = act("vehicle-1", *report)["accident"]
    for number in (3, 4, 5):
        act(f"vehicle-{number}", "accident", "vote", accident, *CRASH, "--distance", 40, "--speed-kmh", "vehicle-1=42")
    act("regulator", "accident", "close", accident, "--early")
    query = act("insurer", "access", "request", "--order", order, "--reason", "claim 12")["query"]
    act("platform", "access", "grant", query)
    act("insurer", "bundle", "export", "--order", order, "-o", bundle)
    await cluster.down(kill=True)

    found = cli("verify", bundle, "--genesis", cluster.genesis_file, "--report", tmp_path / "report.html")
    members, files = members_of(bundle), [each for each in found["records"] if each["name"]]
    assert found["verified"] and {each["status"] for each in found["records"]} == {"intact"}
    assert sorted((each["name"], sha256(members[each["member"]]).digest()) for each in files) == [
        (file.name, sha256(file.read_bytes()).digest()) for file in (log, video)
    ]
    lines = [line for name, data in members.items() if name.endswith(".records") for line in data.splitlines()]
    samples = [json.loads(line) for line in lines if b'"sample/1"' in line]
    assert len(samples) == len({sample["time"] for sample in samples}) == 579
    assert [gap["records"] for gap in found["gaps"]] == [None] * KILLS
    assert found["exports"][1]["findings"][0]["outcome"] == "within-limit"
    custody = [(entry["who"], entry["action"]) for entry in found["exports"][0]["custody"]]
    assert custody[-3:] == [("insurer", "asked"), ("platform", "granted"), ("insurer", "exported")]
    page = (tmp_path / "report.html").read_text()
    for fact in ("579 samples. Highest: 71.4 km/h", "vehicle-1: within-limit", sha256(video.read_bytes()).hexdigest()):
        assert fact in page

    assert_every_change_fails(bundle, cluster.genesis_file, tmp_path)
    (footage,) = [each for each in files if each["kind"] == "video"]
    edited = pack(tmp_path / "edited.zip", members | {footage["member"]: flipped(video.read_bytes(), 1_000_000)})
    verdict = cli("verify", edited, "--genesis", cluster.genesis_file, fails=True)
    assert [(each["verdict"], each["records"]) for each in verdict["problems"]] == [("altered", [footage["record"]])]
