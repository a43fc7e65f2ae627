"""Clusters of real node processes for the tests."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.chains import Chains
from wayseal_lab.cluster import Cluster

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data."""
    if not (path := os.environ.get("WAYSEAL_TEST_DATA")):
        pytest.skip("WAYSEAL_TEST_DATA does not name the folder of public test data")
    return Path(path)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Four nodes and three vehicles, shared by every test that neither stops a node nor revokes these members."""
    shared = asyncio.run(Cluster.up(tmp_path_factory.mktemp("cluster"), nodes=4, vehicles=3))
    yield shared
    asyncio.run(shared.down(kill=True))


@pytest.fixture
async def new_cluster(tmp_path):
    """Starts clusters that are this test's alone."""
    started = []

    async def start(nodes=3, vehicles=2):
        started.append(await Cluster.up(tmp_path / f"cluster-{len(started)}", nodes, vehicles))
        return started[-1]

    yield start
    for each in started:
        await each.down(kill=True)


@pytest.fixture
async def order(cluster):
    """An open order on the shared cluster, with vehicle-1 and vehicle-2 assigned."""
    return await cluster.open_order("vehicle-1", "vehicle-2")


@pytest.fixture
def cli():
    """Runs `wayseal ... --json` and returns its document. It must succeed, or with `fails` must not."""

    def run(*arguments, fails=False, stdin=None, env=None):
        command = [sys.executable, "-m", "wayseal_cli", *map(str, arguments), "--json"]
        done = subprocess.run(command, capture_output=True, input=stdin or b"", env=os.environ | (env or {}))
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        assert (done.returncode != 0) == fails, (done.returncode, done.stdout, done.stderr)
        return json.loads(done.stdout)

    return run


@pytest.fixture
def chains(tmp_path):
    both = Chains(tmp_path)
    yield both
    both.close()
