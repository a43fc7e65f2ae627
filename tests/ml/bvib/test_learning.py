"""The split step, the schedule, the coding of latents, and the stored formats."""

from hashlib import sha256
from math import log, prod
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tests.ml.bvib.blobs import CLASSES, blobs, points
from wayseal_ml.bvib.dataset import Dataset, Samples
from wayseal_ml.bvib.evidence import Latents
from wayseal_ml.bvib.learning import Learner
from wayseal_ml.bvib.model import Decoder, Model, gaussian
from wayseal_ml.bvib.recipe import Schedule, Settings, recipe_of
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MAX_ROUND_BATCHES, Bounds, Closed, Entry, Opened, Post, Predicted, Release
from wayseal_protocol.wire import decode

FIXTURES = Path(__file__).parents[2] / "fixtures" / "bvib"


def prepared(data=None, **settings):
    plan, model = Settings(**settings).prepare(data or blobs(), ["server"], ["vehicle"])
    return model, Schedule(plan, "vehicle", 0)


def images(count):
    samples = Samples(np.random.default_rng(0).integers(256, size=(count, 28, 28), dtype="u1"), np.arange(count) % 10)
    return Dataset(samples, samples, tuple("0123456789"), is_images=True)


def torch_layers(model, part):
    """The same weights in torch's own modules."""
    layers = {}
    for name in model.design.layout(part):
        if name.endswith("weight"):
            layer = layers[name.removesuffix(".weight")] = nn.Linear(*model.weights[name].shape)
            layer.weight.data = torch.tensor(model.weights[name].T)
            layer.bias.data = torch.tensor(model.weights[name.replace("weight", "bias")])
    return layers, nn.Sequential(*[each for layer in layers.values() for each in (nn.ReLU(), layer)][1:])


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_one_split_step_gives_the_gradients_and_the_bounds_of_the_unsplit_model(preset):
    (model, schedule), batch = prepared(preset=preset, beta=0.05), points(50, 2)
    vehicle, server = Learner(model, schedule, 1, "encoder"), Learner(model, schedule, 1, "decoder")
    sent = vehicle.encode(batch.features)
    vehicle.correct(sent, server.decode(*(each.detach().numpy() for each in sent), batch.labels))

    (first, encoder), (second, decoder) = torch_layers(model, "encoder"), torch_layers(model, "decoder")
    mean, raw = encoder(torch.tensor(model.standardised(batch.features))).chunk(2, 1)
    latent = torch.distributions.Normal(mean, nn.functional.softplus(raw - 2) + 1e-4)
    noise = torch.tensor(schedule.random("noise").standard_normal(tuple(mean.shape), np.float32))
    divergence = torch.distributions.kl_divergence(latent, torch.distributions.Normal(0, 1)).sum(1).mean()
    surprise = nn.CrossEntropyLoss()(decoder(mean + noise * latent.scale), torch.tensor(batch.labels))
    (surprise + 0.05 * divergence).backward()

    split = vehicle.weights | server.weights
    for name, layer in (first | second).items():
        assert layer.weight.grad.abs().max() > 1e-4
        torch.testing.assert_close(split[f"{name}.weight"].grad, layer.weight.grad.T, rtol=1e-4, atol=1e-6)
        torch.testing.assert_close(split[f"{name}.bias"].grad, layer.bias.grad, rtol=1e-4, atol=1e-6)
    (bounds,) = server.batches
    assert (bounds.input / 1e6, bounds.label / 1e6) == pytest.approx(
        (divergence.item(), log(3) - surprise.item()), rel=1e-5, abs=1e-5
    )


def test_labels_do_not_shape_a_vaes_encoder():
    (model, schedule), batch = prepared(method="vae"), points(30, 2)
    learners = [Learner(model, schedule, 1), Learner(model, schedule, 1)]
    learners[0].learn_unsplit(batch)
    learners[1].learn_unsplit(Samples(batch.features, batch.labels[::-1].copy()))
    is_same = {name: torch.equal(*(each.weights[name].grad for each in learners)) for name in model.design.layout()}
    assert is_same == {name: not name.startswith("decoder") for name in is_same}


def test_the_presets_have_the_sizes_that_the_manual_gives():
    data = images(20)
    (compact, _), (paper, _) = prepared(data), prepared(data, preset="paper")
    assert [len(each.compress(data.test.features)) for each in (compact, paper)] == [20 * 16, 20 * 4096]
    assert sum(map(prod, compact.design.layout("encoder").values())) == 354_848 < 784 * 1024 + 1024 * 512
    assert [shape for shape in paper.design.layout().values() if len(shape) == 2] == [
        (784, 1024),
        (1024, 2 * 512),
        (512, 784),
        (784, 10),
    ]


def test_the_bytes_are_the_latents_means():
    (model, _), features = prepared(), points(30, 2).features
    mean, _ = gaussian(model.weights, model.standardised(features))
    assert np.abs(np.frombuffer(model.compress(features), np.int8).reshape(30, 16) / 16 - mean).max() <= 1 / 32


@pytest.mark.parametrize(("count", "vehicles", "epochs"), [(7, 7, 1), (1001, 3, 2), (600_000, 64, 20)])
def test_an_epoch_uses_each_sample_once_in_rounds_that_the_chain_takes(count, vehicles, epochs):
    data = Dataset(points(count, 0), points(3, 1), CLASSES)
    names = [f"v{number}" for number in range(vehicles)]
    plan, _ = Settings(epochs=epochs).prepare(data, ["server"], names)
    shares = data.shares(vehicles, 0)
    assert sorted(np.concatenate([each.train.features[:, 0] for each in shares])) == sorted(data.train.features[:, 0])
    for name, size in [(names[0], len(shares[0].train)), (names[-1], len(shares[-1].train))]:
        turns = [Schedule(plan, name, round).picks(size) for round in range(plan.epoch_rounds)]
        assert sorted(np.concatenate([pick for turn in turns for pick in turn])) == list(range(size))
        assert all(0 < len(turn) <= MAX_ROUND_BATCHES // vehicles for turn in turns)


def test_settings_and_samples_that_do_not_fit_are_refused():
    for wrong in ({"epochs": 0}, {"latent": 0}, {"beta": float("nan")}, {"seed": -1}, {"preset": "huge"}):
        with pytest.raises(Refused, match=r"is from|no preset"):
            Settings(**wrong)
    model, _ = prepared()
    with pytest.raises(Refused, match="takes 6 features a sample, not 5"):
        model.compress(np.zeros((2, 5)))
    with pytest.raises(Refused, match="not latents of 16 bytes"):
        model.decoder.predict(bytes(17))
    with pytest.raises(Refused, match="do not fit its description"):
        Model.from_bytes(Model(model.design, {**model.weights, "decoder.0.bias": np.zeros(1, "f4")}).to_bytes(), "it")


def test_pixels_on_another_scale_than_the_models_are_refused():
    data = images(20)
    model, _ = prepared(data)
    for fitting in (data.test.features / 2, np.zeros((1, 784))):
        model.require_fit(fitting)
    for other in (data.test.features[:1] / 255, data.test.features * 255.0):
        with pytest.raises(Refused, match="same unit"):
            model.require_fit(other)


def test_the_stored_formats_open():
    """Made from the synthetic clouds."""
    file, decoder_file = ((FIXTURES / name).read_bytes() for name in ("model-1.safetensors", "decoder-1.safetensors"))
    model, decoder = Model.from_bytes(file, "model"), Decoder.from_bytes(decoder_file, "decoder")
    assert (model.to_bytes(), model.decoder.to_bytes()) == (file, decoder_file)
    contents, test = decode((FIXTURES / "latents-1.msgpack").read_bytes(), Latents, "latents"), blobs().test
    assert decoder.code.classes == CLASSES
    assert decoder.predict(contents.latents) == decoder.predict(model.compress(test.features)) == test.labels.tolist()

    entries = decode((FIXTURES / "run-1.msgpack").read_bytes(), list[Entry], "entries")
    opened, post, closed, predicted, release = entries
    assert [type(entry) for entry in entries] == [Opened, Post, Closed, Predicted, Release]
    assert (opened.run, recipe_of(opened.plan).method, post.address) == (contents.run, "bvib", "127.0.0.1:7500")
    assert closed.means == Bounds(30_000_000, 1_000_000) and list(predicted.classes) == test.labels.tolist()
    assert (release.model, release.decoder) == (sha256(file).digest(), sha256(decoder_file).digest())
