"""What runs in a server's or a vehicle's process. The fork server imports this once, and torch with it."""

import asyncio
import gc
import secrets
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch._dynamo  # The first optimiser would import it, which takes each process seconds.
import uvloop

import wayseal
from wayseal.training import Run
from wayseal_lab.bvib.crew import Cost, Farewell, Job
from wayseal_ml.bvib.dataset import Share
from wayseal_ml.bvib.line import Tls, Traffic
from wayseal_ml.bvib.server import serve
from wayseal_ml.bvib.shelf import Shelf
from wayseal_ml.bvib.vehicle import drive, drive_alone
from wayseal_node.server import tls
from wayseal_protocol.api import Failure
from wayseal_protocol.errors import Refused, WaysealError, first_cause
from wayseal_protocol.keys import SEED_BYTES, SeedSigner
from wayseal_protocol.wire import decode, encode

_LEDGER_PATIENCE_S = 120.0

# The collector would otherwise walk all of torch's objects in each process, and so copy their pages.
gc.freeze()


def new_tls(name: str) -> Tls:
    """A key that lasts as long as the process, in the context that nodes use."""
    context, seed = tls.new_context(), secrets.token_bytes(SEED_BYTES)
    return Tls(context, tls.load_key(context, name, seed), SeedSigner(seed).public_key)


async def _work(job: Job, pipe: Connection, traffic: Traffic) -> None:
    """Ends early when the pipe stirs: the starter has said to stop, or has died."""
    loop, task, folder = asyncio.get_running_loop(), asyncio.current_task(), Path(job.folder)

    def stop() -> None:
        assert task
        loop.remove_reader(pipe.fileno())
        task.cancel()

    async with wayseal.connect(job.profile, timeout_s=_LEDGER_PATIENCE_S) as client:
        run = Run(client.ledger, job.run)
        loop.add_reader(pipe.fileno(), stop)
        try:
            if job.role == "server":
                await serve(run, Shelf(folder), new_tls(client.profile.name), traffic)
            elif job.role == "vehicle":
                await drive(run, Share.load(folder / "share.npz"), traffic)
            else:
                await drive_alone(run, Share.load(folder / "share.npz"), Shelf(folder))
        finally:
            loop.remove_reader(pipe.fileno())


def main(job: bytes, pipe: Connection) -> None:
    torch.set_num_threads(1)
    # Adam's moments for inputs that are never set decay into denormals, which are slow.
    torch.set_flush_denormal(True)
    traffic, failure, started_s = Traffic(), None, time.process_time()
    try:
        with suppress(asyncio.CancelledError):
            uvloop.run(_work(decode(job, Job, "job"), pipe, traffic))
    except Exception as error:
        cause = first_cause(error)
        if not isinstance(cause, WaysealError | OSError):
            raise
        failure = Failure.of(cause if isinstance(cause, WaysealError) else Refused("file-error", str(cause)))
    with suppress(OSError):
        pipe.send_bytes(encode(Farewell(Cost(time.process_time() - started_s, traffic.training, traffic.use), failure)))
