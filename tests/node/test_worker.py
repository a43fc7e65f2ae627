import asyncio
import threading

import pytest

from wayseal_node.server import worker
from wayseal_node.server.worker import Worker


async def run_all(jobs):
    """Each job's result in the order handed back, or the error that ended them."""
    results, done = [], asyncio.Event()

    def take(result):
        results.append(result)
        if len(results) == len(jobs) or isinstance(result, Exception):
            done.set()

    running = Worker("store", lambda: running.advance(), take)
    for job, light in jobs:
        running.add(job, take, light)
    running.advance()
    await done.wait()
    await running.stop()
    return results


def where():
    return threading.current_thread().name


async def test_light_jobs_stay_on_the_loop_and_keep_their_turn(monkeypatch):
    monkeypatch.setattr(worker, "_SLOW_S", float("inf"))
    lights = [True, False, True, True, False, False, True]
    assert await run_all([(where, light) for light in lights]) == [where() if each else "store" for each in lights]


async def test_after_a_slow_job_even_light_ones_leave_the_loop(monkeypatch):
    monkeypatch.setattr(worker, "_SLOW_S", -1)
    monkeypatch.setattr(worker, "_WARY_S", float("inf"))
    assert await run_all([(where, True)] * 3) == [where(), "store", "store"]


@pytest.mark.parametrize("light", [True, False])
async def test_no_job_runs_after_one_has_failed(light):
    ran, error = [], OSError("the disk has failed")

    def fail():
        raise error

    assert await run_all([(fail, light), (lambda: ran.append(1), True), (lambda: ran.append(2), False)]) == [error]
    assert not ran
