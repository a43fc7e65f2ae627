"""`python -m wayseal_lab.chaos.launcher FOLDER` runs the production node with the lab's faults around it.

The node listens on a port of its own. One proxy takes its public address, for clients, and it dials each peer through
another. The proxies live in the node's process, so they die and pause with it, and no file of the node's is edited.
"""

import asyncio
import os
import resource
import runpy
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psutil
from msgspec.structs import replace

from wayseal_lab.chaos.faults import CLIENTS, FullDisk, Launched, Present, Skew
from wayseal_lab.chaos.proxy import HOST, Link, relay
from wayseal_node.server import run
from wayseal_node.server.room import Room
from wayseal_node.server.running import RunningChain
from wayseal_node.server.standing import Standing
from wayseal_protocol.wire import split_address

_POLL_S = 0.05
_FULL_FILE_BYTES = 4096
"""On a full disk a file can still fill its first block."""

_serve, _address, _room = run.serve, Standing.address, vars(Room)["free_bytes"]


class Surroundings:
    """One node's links, clock and disk."""

    def __init__(self, cluster: Path, standing: Standing) -> None:
        self._cluster = cluster
        self._standing = standing
        self._name = standing.name
        self._present = Present(serial=-1)
        self._links: dict[str, tuple[Link, Link]] = {}
        self._ways_out: dict[str, str] = {}
        self._tasks: set[asyncio.Task[object]] = set()
        self._skew_ms = 0
        self._is_full = False
        self._file_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with socket.create_server((HOST, 0)) as probe:
            self._port: int = probe.getsockname()[1]

    def _link_with(self, far: str) -> tuple[Link, Link]:
        """Outwards, then inwards."""
        if far not in self._links:
            self._links[far] = (Link(self._name, far), Link(far, self._name))
            for link in self._links[far]:
                link.suffer(self._present.faults)
        return self._links[far]

    def _look(self) -> None:
        before, present = self._present, Present.read(self._cluster)
        self._present = present
        for pair in self._links.values():
            for link in pair:
                link.suffer(present.faults)
        if present.serial == before.serial:
            return
        own = [fault for fault in present.faults if self._name in fault.nodes]
        self._skew_ms = round(1000 * sum(fault.offset_s for fault in own if isinstance(fault, Skew)))
        self._is_full = present.strikes(FullDisk, self._name)
        writes_fail = any(isinstance(fault, FullDisk) and fault.writes_fail for fault in own)
        soft, hard = self._file_limits
        resource.setrlimit(resource.RLIMIT_FSIZE, (_FULL_FILE_BYTES if writes_fail else soft, hard))
        Launched(os.getpid(), self._port, present.serial).write(self._cluster, self._name)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            self._look()

    def _own(self, task: "asyncio.Task[object]") -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _from_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        outwards, inwards = self._link_with(CLIENTS)
        self._own(asyncio.create_task(relay(reader, writer, self._port, inwards, outwards)))

    def _to_peer(self, peer: str, public: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        launched = Launched.read(self._cluster, peer)
        port = launched.port if launched and psutil.pid_exists(launched.pid) else split_address(public)[1]
        self._own(asyncio.create_task(relay(reader, writer, port, *self._link_with(peer))))

    def _way_to(self, peer: str) -> str | None:
        if (public := _address(self._standing, peer)) is None:
            return None
        if peer not in self._ways_out:
            listener = socket.create_server((HOST, 0))
            self._ways_out[peer] = f"{HOST}:{listener.getsockname()[1]}"
            self._own(asyncio.create_task(_accept(partial(self._to_peer, peer, public), listener)))
        return self._ways_out[peer]

    async def serve(self, stop: asyncio.Event) -> None:
        standing = self._standing
        self._look()
        front = socket.create_server((HOST, split_address(standing.config.listen)[1]))
        standing.config = replace(standing.config, listen=f"{HOST}:{self._port}")
        self._own(asyncio.create_task(_accept(self._from_client, front)))
        self._own(asyncio.create_task(self._watch()))
        with (
            patch.object(standing, "address", self._way_to),
            patch.object(RunningChain, "now_ms", lambda _: time.time_ns() // 1_000_000 + self._skew_ms),
            patch.object(Room, "free_bytes", property(lambda room: 0 if self._is_full else _room.fget(room))),
        ):
            await _serve(standing, stop)


async def _accept(
    on_connection: Callable[[asyncio.StreamReader, asyncio.StreamWriter], None], listener: socket.socket
) -> None:
    server = await asyncio.start_server(on_connection, sock=listener, backlog=1024)
    try:
        await asyncio.Event().wait()
    finally:
        server.close()


if __name__ == "__main__":
    cluster = Path(sys.argv[1]).parents[1]
    with patch.object(run, "serve", lambda standing, stop: Surroundings(cluster, standing).serve(stop)):
        runpy.run_module("wayseal_node")
