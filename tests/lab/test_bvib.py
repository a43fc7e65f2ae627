"""Whole training runs, with a process for each node, server and vehicle. The data is synthetic unless it is MNIST."""

import asyncio
import csv
import os
import signal

import numpy as np
import pytest

from tests.ml.bvib import blobs
from wayseal.training import Run
from wayseal_lab.bvib.site import enrol_servers, names
from wayseal_lab.bvib.training import Kills, NoMajority, train
from wayseal_ml.bvib import dataset, evidence
from wayseal_ml.bvib.latency.rate import optimal_rate
from wayseal_ml.bvib.model import Model
from wayseal_ml.bvib.recipe import Settings
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.wire import encode

SETTINGS = Settings(epochs=4)
DATA = blobs.blobs(120)


@pytest.fixture
async def site(new_cluster):
    cluster = await new_cluster(3, 3)
    await enrol_servers(cluster, names("server", 3))
    return cluster


def crowds(closed):
    return sorted(turn.rates[-1].vehicles for turn in closed.report.turns)


async def test_kills_and_interruptions_change_no_bit_of_the_model(site):
    calm = await train(site, DATA, SETTINGS, 3, 3)
    assert calm.accuracy > 0.9 and calm.resumed_from is None
    assert {crowd for closed in calm.history.rounds for crowd in crowds(closed)} == {1}

    killed = await train(site, DATA, SETTINGS, 3, 3, kills=Kills(1, leader=True), label="killed")
    assert killed.killed[0] == "server-1" and killed.killed[1].startswith("node-")
    last = killed.history.rounds[-1]
    assert last.servers == ("server-2", "server-3") and crowds(last) == [1, 2, 2]
    assert {(rate.vehicles, rate.millihertz) for turn in last.report.turns for rate in turn.rates} == {
        (crowd, round(1000 * optimal_rate(crowd))) for crowd in (1, 2)
    }

    with pytest.raises(NoMajority) as stopped:
        await train(site, DATA, SETTINGS, 3, 3, kills=Kills(2), label="resumed")
    struck = []

    def kill_a_vehicle(history, crew):
        if not struck and (pid := crew.pid("vehicle-2")):
            struck.append(os.kill(pid, signal.SIGKILL))

    resumed = await train(site, DATA, SETTINGS, 3, 3, watch=kill_a_vehicle, label="resumed")
    assert (resumed.run, resumed.killed) == (stopped.value.history.opened.run, ["vehicle-2"])
    assert 2 <= resumed.resumed_from < 4
    for run in (killed, resumed):
        assert run.run != calm.run
        assert (run.model_file, run.history.epochs) == (calm.model_file, calm.history.epochs)
        assert run.history.predictions == calm.history.predictions


async def test_a_reader_gets_predictions_only_from_the_decoder_that_the_chain_names(site, tmp_path, cli):
    done = await train(site, DATA, Settings(epochs=2), 1, 1)
    model, order = tmp_path / "model.safetensors", await site.open_order("vehicle-2")
    model.write_bytes(done.model_file)
    np.savez(tmp_path / "seen", features=DATA.test.features)
    arguments = ("bvib", "encode", tmp_path / "seen.npz", "--order", order, "--run", done.run, "--model", model)
    sent = await asyncio.to_thread(cli, *arguments, "--as", site.profile("vehicle-2"))
    got = await asyncio.to_thread(cli, "bvib", "predict", sent["record"], "--as", site.profile("enterprise"))
    assert got["labels"] == [blobs.CLASSES[number] for number in done.history.predictions["vehicle-1"]]

    trained = Model.from_bytes(done.model_file, "model")
    other = Model(trained.design, {**trained.weights, "decoder.1.bias": trained.weights["decoder.1.bias"] + 1})
    model.write_bytes(other.to_bytes())
    async with site.connect("vehicle-2") as vehicle, site.connect("enterprise") as reader:
        assert 60 * 16 < len(await reader.fetch(sent["record"])) < 60 * 16 + 120
        with pytest.raises(Unproved, match="is not the model of run"):
            await evidence.Compressor.open(vehicle, order, done.run, model)
        decoder = await vehicle.submit(order, other.decoder.to_bytes(), evidence.DECODER)
        contents = encode(evidence.Latents(1, done.run, decoder.record, bytes(16)))
        with pytest.raises(Unproved, match="is not the decoder that run"):
            await evidence.predict(reader, (await vehicle.submit(order, contents, evidence.LATENTS)).record)
        with pytest.raises(Refused, match="of the kind bvib-decoder"):
            await evidence.predict(reader, decoder.record)
    async with site.connect("insurer") as outsider:
        with pytest.raises(Refused):
            await evidence.predict(outsider, sent["record"])
    async with site.connect("regulator") as regulator:
        assert (await Run(regulator.ledger, done.run).history()).epochs == done.history.epochs


async def test_the_command_learns_mnist_and_the_chain_has_every_batch(data, tmp_path, cli, new_cluster):
    site = await new_cluster(1, 0)
    arguments = ("--data", data / "mnist", "--samples", 6000, "--epochs", 2, "--vehicles", 2, "--dir", site.path)
    done = await asyncio.to_thread(cli, "bvib", "train", *arguments, "--validate")
    assert done["accuracy"] > 0.8 and done["bytes_per_sample"] == 16

    model = Model.from_bytes((site.path / done["model"]).read_bytes(), "model")
    held = dataset.load(data / "mnist").for_validation().test
    accuracy = np.mean(held.labels == model.decoder.predict(model.compress(held.features)))
    assert done["accuracy"] == pytest.approx(accuracy, abs=3e-4)

    outputs = ("--csv", tmp_path / "batches.csv", "--plot", tmp_path / "run.png", "--as", site.profile("regulator"))
    recorded = await asyncio.to_thread(cli, "bvib", "history", done["run"], *outputs)
    rows = list(csv.DictReader((tmp_path / "batches.csv").read_text().splitlines()))
    assert len(rows) == 2 * 60 and recorded["epochs"][-1]["model_sha256"] == done["model_sha256"]
    last = [float(row["label_bound_nats"]) for row in rows if row["epoch"] == "2"]
    assert recorded["epochs"][-1]["label_bound"] == pytest.approx(np.mean(last), abs=1e-6)
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def test_compare_writes_the_table_the_figures_and_the_raw_data(tmp_path, cli):
    sizes = ("--trials", 2, "--epochs", 2, "--servers", 1, "--vehicles", 1, "--seed", 5)
    done = cli("bvib", "compare", "--data", blobs.save(tmp_path / "data.npz", 45), "-o", tmp_path / "out", *sizes)
    table = done["table"]
    rows = list(csv.DictReader((tmp_path / "out" / "trials.csv").read_text().splitlines()))
    assert {row["seed"] for row in rows} == {"5", "6"} and len(rows) == 2 * 9
    for method, measures in table.items():
        plain = [row for row in rows if (row["method"], row["servers_killed"], row["rate_per_s"]) == (method, "0", "")]
        cpu_s = [float(row["vehicles_cpu_s"]) for row in plain]
        assert measures["vehicles_cpu_s"] == pytest.approx({"mean": np.mean(cpu_s), "sd": np.std(cpu_s, ddof=1)})
    assert table["bvib"]["accuracy"] == table["fedavg"]["accuracy"]
    assert table["bvib"]["vehicle_weights"]["mean"] < table["fedavg"]["vehicle_weights"]["mean"]
    assert table["vib"]["vehicles_training_bytes"]["mean"] == 0 < table["bvib"]["vehicles_training_bytes"]["mean"]
    assert 60 * 16 < table["bvib"]["vehicles_test_bytes"]["mean"] < 60 * 16 + 20
    assert all((tmp_path / "out" / f"fig{number}.png").stat().st_size > 5000 for number in (3, 4, 5, 6, 8, 9))


def test_slips_are_refused_before_a_cluster_starts(tmp_path, cli):
    data = blobs.save(tmp_path / "data.npz", 5)
    for code, arguments in [
        ("bad-data", []),
        ("bad-count", ["--vehicles", 0]),
        ("bad-path", ["--vehicles", 1, "-o", tmp_path / "missing" / "model"]),
        ("bad-path", ["--vehicles", 1, "-o", data]),
        ("no-majority", ["--vehicles", 1, "--servers", 2, "--kill"]),
    ]:
        failed = cli("bvib", "train", "--data", data, "--dir", tmp_path / "site", *arguments, fails=True)
        assert failed["error"]["code"] == code
    assert not (tmp_path / "site" / "genesis.json").exists()
