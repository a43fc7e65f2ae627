"""A cut leaves a prefix of what was written, and at least what was synced. Killing a process tests neither."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from wayseal.recorder.spool import EVERY_BATCH, Spool

CUT_STEP = int(os.environ.get("WAYSEAL_CUT_STEP", "211"))
"""1 tries every byte."""


def state(path):
    with closing(Spool(path)) as spool:
        return spool.oldest("waiting", 100, EVERY_BATCH), spool.query("SELECT * FROM streams"), spool.size


async def test_a_spool_cut_at_any_byte_holds_exactly_the_calls_that_had_returned(truck, tmp_path):
    truck.recorder().close()
    log, cut = truck.spool / "spool.db-wal", tmp_path / "cut"
    database, states = (truck.spool / "spool.db").read_bytes(), {0: state(truck.spool)}
    with truck.recorder(heartbeat_s=3600) as recorder:
        for call in (
            lambda: None,
            lambda: recorder.record(b"small"),
            lambda: recorder.record(bytes(200_000), "video"),
            lambda: recorder.event("collision"),
        ):
            call()
            states[log.stat().st_size] = state(truck.spool)
        written = log.read_bytes()
    assert [len(batches) for batches, _, _ in states.values()] == [2, 3, 4, 5, 6]
    edges = {end + shift for end in states for shift in range(-8, 9) if 0 <= end + shift <= len(written)}
    cut.mkdir()
    for size in sorted({*range(0, len(written), CUT_STEP), *edges}):
        (cut / "spool.db").write_bytes(database)
        (cut / "spool.db-wal").write_bytes(written[:size])
        assert state(cut) == states[max(end for end in states if end <= size)], size


DRIVE = """
import os, sys
from wayseal.recorder import Recorder
with Recorder(sys.argv[1], sys.argv[2], sync=False, heartbeat_s=3600) as recorder:
    for data in (b"small", bytes(3 << 20), b"small"):
        recorder.record(data)
        os.write(1, b"returned")
"""


async def test_a_call_returns_only_once_all_that_it_wrote_is_synced(new_truck, tmp_path):
    strace, trace = shutil.which("strace"), tmp_path / "trace"
    if not strace or subprocess.run([strace, "-o", trace, "true"]).returncode:
        pytest.skip("strace is absent, or may not trace here")
    calls = "trace=openat,mkdir,write,pwrite64,fsync,fdatasync"
    command = [strace, "-y", "-o", trace, "-e", calls, sys.executable, "-c", DRIVE, new_truck.path, new_truck.order]
    subprocess.run(command, check=True, capture_output=True)
    spool, unsynced, returns, written = str(new_truck.spool), set(), 0, set()
    for line in trace.read_text().splitlines():
        if '"returned"' in line:
            assert not unsynced
            returns += 1
        elif made := re.match(r'(?:openat\(.*, "(.*)", .*O_CREAT|mkdir\("(.*)").* = [0-9]', line):
            path = made[1] or made[2]
            if path.startswith(spool) and not path.endswith(("-shm", ".lock")):
                unsynced.add(str(Path(path).parent))
        elif call := re.match(r"(\w+)\([0-9]+<(.*?)>", line):
            name, path = call.groups()
            if name.endswith("sync"):
                unsynced.discard(path)
            elif path.startswith(spool) and not path.endswith("-shm"):
                assert not (path.endswith("-wal") and any("bodies" in each for each in unsynced)), "row before its file"
                unsynced.add(path)
                written.add(path)
    assert returns == 3
    assert f"{spool}/spool.db-wal" in written and any("bodies" in each for each in written)


FEED = """
import itertools, os, sys
from wayseal.recorder import Recorder
recorder = Recorder(sys.argv[1], sys.argv[2])
for number in itertools.count():
    name = f"{os.getpid()}-{number}"
    recorder.record(name.encode().ljust(200_000 if number % 16 == 5 else 0), name=name)
    print(name, flush=True)
    sys.stdin.readline()
"""


async def test_processes_killed_while_they_record_and_sync_lose_and_repeat_nothing(new_truck):
    """Each is let run on without waiting, and killed in the middle of it. The first ones start with no key."""
    returned = set()
    for calls in (3, 30, 7, 45):
        command = [sys.executable, "-c", FEED, new_truck.path, new_truck.order]
        processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
        try:
            for _ in range(calls):
                for process in processes:
                    returned.add(process.stdout.readline().strip())
                    os.write(process.stdin.fileno(), b"\n")
        finally:
            for process in processes:
                process.kill()
                returned.update(process.communicate()[0].split())
    assert (await new_truck.sync()).left == []
    records = await new_truck.records("telemetry")
    found = [data.strip() for _, data in records]
    assert len(found) == len(set(found)) and returned <= set(found) and len(returned) >= 170
    assert not any(each.conflicts_with for each, _ in records)
    status = await new_truck.status()
    assert (status.gaps, status.pending, len(status.open_trips)) == ([], [], 8)
    assert not list((new_truck.spool / "bodies").iterdir())
