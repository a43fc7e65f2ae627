"""What a cluster's nodes have logged. Asking them instead would fail under the very faults that matter."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from wayseal_protocol.wire import Chain


class Election(NamedTuple):
    time_s: float
    chain: Chain
    term: int
    leader: str


def log_files(cluster: Path) -> list[Path]:
    """Those of retired nodes too."""
    return sorted(file for place in ("nodes", "retired") for file in cluster.glob(f"{place}/*/node.log"))


def _events(file: Path, mark: bytes) -> Iterator[dict[str, Any]]:
    for line in file.read_bytes().splitlines():
        if mark in line:
            try:
                yield json.loads(line)
            except ValueError:
                continue  # A kill or a full disk can tear a line.


def elections(cluster: Path) -> list[Election]:
    """Each leader of each term, from when any node first knew of it."""
    first: dict[tuple[Chain, int, str], float] = {}
    for file in log_files(cluster):
        for event in _events(file, b'"leader_changed"'):
            if event["leader"]:
                key = (event["chain"], event["term"], event["leader"])
                time_s = datetime.fromisoformat(event["timestamp"]).timestamp()
                first[key] = min(time_s, first.get(key, time_s))
    return [Election(time_s, *key) for key, time_s in sorted(first.items())]


def alarms(file: Path) -> dict[str, int]:
    return dict(Counter(event["event"] for event in _events(file, b'"level": "error"')))


def first_traceback(file: Path) -> str | None:
    _, found, rest = file.read_text(errors="replace").partition("Traceback (most recent call last)")
    return (found + rest.partition("\n{")[0])[-2000:] if found else None
