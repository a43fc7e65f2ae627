import asyncio

import pytest
import torch

from tests.ml.cabin.scenes import BEHAVIOURS, shoot
from wayseal import kinds
from wayseal.recorder import Recorder
from wayseal_ml.cabin.backbones import LIGHT, Backbone
from wayseal_ml.cabin.calibration import calibrate
from wayseal_ml.cabin.models import load_model
from wayseal_ml.cabin.monitor import watch
from wayseal_ml.cabin.training import train
from wayseal_protocol.errors import Refused


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def pretrained():
    def load(name):
        try:
            return Backbone.pretrained(name)
        except Refused as refusal:
            pytest.skip(str(refusal))

    return load


@pytest.fixture(scope="session")
def light(pretrained):
    return pretrained(LIGHT)


@pytest.fixture(scope="session")
def calibration(light, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    calibrate(shoot(folder / "normal.mp4", ("normal", 6), first=1000), folder / "cabin.model")
    return folder / "cabin.model"


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """Five drivers, with twice as much of normal driving as of each behaviour."""
    folder = tmp_path_factory.mktemp("labelled")
    for driver in range(5):
        for name in ("normal", *BEHAVIOURS):
            script = (name, 6 if name == "normal" else 3)
            shoot(folder / name / f"driver-{driver}" / "clip.mp4", script, driver=driver, first=2000)
    return folder


@pytest.fixture(scope="session")
def trained(light, labelled, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "cabin.model"
    return path, train(labelled, path, test_drivers=["driver-2"], ablation=True)


@pytest.fixture(scope="session")
def vehicle(cluster):
    return cluster.profile("vehicle-3")


@pytest.fixture(scope="session")
def known_order(cluster):
    """The vehicle has its key."""

    async def open_and_learn():
        order = await cluster.open_order("vehicle-3")
        async with cluster.connect("vehicle-3") as client:
            await client.submit(order, b"hello", kind=kinds.TELEMETRY)
        return order

    return asyncio.run(open_and_learn())


@pytest.fixture
def recorder(vehicle, known_order, tmp_path):
    with Recorder(vehicle, known_order, spool=tmp_path / "spool", sync=False) as offline:
        yield offline


@pytest.fixture
def events(recorder):
    """Watches footage, and returns the last record of each event with the summary."""

    def run(footage, model, **options):
        notices = []
        summary = watch(footage, load_model(model), recorder, tell=notices.append, **options)
        assert [each.problem for each in notices if each.problem] == []
        ended = [each.event for each in notices if not each.event.ongoing]
        assert summary.events == len(ended) == sum(each.is_first for each in notices)
        return ended, summary

    return run
