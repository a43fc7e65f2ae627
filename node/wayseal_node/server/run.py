"""A node's process, from its folder to a clean stop."""

import asyncio
import gc
import os
import signal
import sys
from functools import partial
from pathlib import Path

import structlog
import uvloop
from aiohttp import web

from wayseal_node.home import Home
from wayseal_node.server.chains import Chains, Duty
from wayseal_node.server.dialer import Dialer
from wayseal_node.server.door import Door, allow_most_files, listening
from wayseal_node.server.gate import Gate
from wayseal_node.server.keeper import Keeper
from wayseal_node.server.links import Links
from wayseal_node.server.logs import configure_logs
from wayseal_node.server.metrics import Metrics
from wayseal_node.server.operator import Operator
from wayseal_node.server.peers import Peers
from wayseal_node.server.relay import Relay
from wayseal_node.server.routes import Routes
from wayseal_node.server.seat import keep_seat, step_down
from wayseal_node.server.standing import Standing
from wayseal_node.server.transfers import Transfers
from wayseal_node.server.upkeep import Upkeep
from wayseal_protocol.errors import first_cause
from wayseal_protocol.heap import reuse_large_buffers
from wayseal_protocol.keyfile import PASSPHRASE_VARIABLE
from wayseal_protocol.limits import CHUNK_BYTES

log = structlog.get_logger()


async def serve(standing: Standing, stop: asyncio.Event) -> None:
    dialer = Dialer(standing)
    peers = Peers(standing, dialer)
    chains = Chains(standing, peers)
    transfers, metrics = Transfers(chains), Metrics(chains, peers)
    upkeep = Upkeep(standing, transfers)
    duties: list[Duty] = [
        Keeper(standing, dialer, transfers).run,
        Relay(standing, dialer, chains).run,
        upkeep.tidy,
        upkeep.scrub_regularly,
        partial(keep_seat, chains.room),
    ]
    gate = Gate(standing, chains)
    application = Routes(chains, gate, transfers, metrics).application()
    door = Door(standing.tls, Links(standing, chains, peers, gate, metrics).serve)
    application.middlewares.insert(0, door.middleware())
    application.add_routes(Operator(standing, chains, metrics, upkeep).routes())
    runner = web.AppRunner(
        application,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.1,
        keepalive_timeout=60,
        read_bufsize=CHUNK_BYTES,
        auto_decompress=False,
    )
    await runner.setup()
    assert runner.server
    address = standing.config.listen
    try:
        with listening(address) as listeners:
            log.info("node_started", name=standing.name, listen=address, network=standing.trust.network.hex())
            async with asyncio.TaskGroup() as group:
                work = (peers.run(), chains.run(duties), door.run(listeners, runner.server))
                tasks = [group.create_task(each) for each in work]
                await stop.wait()
                await asyncio.gather(*map(step_down, chains.running.values()))
                for task in tasks:
                    task.cancel()
    finally:
        await runner.cleanup()
        await dialer.close()


async def _serve_until_signalled(standing: Standing) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        await serve(standing, stop)
    except ExceptionGroup as group:
        raise first_cause(group) from None
    log.info("node_stopped")


def run_node(path: Path, passphrase: str | None = None) -> None:
    home = Home(path)
    configure_logs(home.config().log_level)
    with home.locked():
        standing = Standing(home, passphrase or os.environ.get(PASSPHRASE_VARIABLE))
        # The disk's thread takes the interpreter's lock several times for each write, and waits this long at worst.
        sys.setswitchinterval(0.001)
        allow_most_files()
        reuse_large_buffers()
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        uvloop.run(_serve_until_signalled(standing))
