"""The quick clustering picks what a plain transcription of the algorithm picks."""

import math
from itertools import combinations

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.ml.cabin.scenes import RATE, scene, shoot
from wayseal_ml.cabin import keyframes
from wayseal_ml.cabin.backbones import CLIP, LIGHT, Backbone
from wayseal_ml.cabin.clustering import adaptive_cluster
from wayseal_ml.cabin.keyframes import features_of, key_frames
from wayseal_ml.cabin.pictures import SIDE, Thinned, picture_of, read_picture
from wayseal_ml.video.source import open_source
from wayseal_protocol.errors import Refused


def first_least(values):
    least = min(values)
    return next(index for index, value in enumerate(values) if math.isclose(value, least, rel_tol=1e-9, abs_tol=1e-12))


def plain_algorithm(features):
    frames = np.asarray(features, np.float64)

    def distances(point):
        return np.linalg.norm(frames - point, axis=1)

    def initialisation_error(chosen):
        return (np.min([between[index] for index in chosen], axis=0) ** 2).sum()

    def correction_score():
        total = 0
        for own, members in enumerate(clusters):
            for i in members:
                s = np.mean([between[i][j] for j in members if j != i] or [0])
                o = min(np.linalg.norm(frames[i] - centre) for other, centre in enumerate(centres) if other != own)
                total += (o - s) / max(o, s)
        return total / len(frames)

    between, chosen = [distances(frame) for frame in frames], []
    while len(chosen) < math.ceil(math.sqrt(len(frames))) and (not chosen or initialisation_error(chosen) > 0):
        chosen.append(first_least([initialisation_error([*chosen, index]) for index in range(len(frames))]))
    if len(chosen) == 1:
        return chosen
    centres, clusters = [frames[index] for index in chosen], [[] for _ in chosen]
    for index in range(len(frames)):
        clusters[first_least([between[centre][index] for centre in chosen])].append(index)
    scores, sets = [], []
    while len(centres) >= 2:
        scores.append(correction_score())
        sets.append(list(centres))
        pairs = list(combinations(range(len(centres)), 2))
        a, b = pairs[first_least([np.linalg.norm(centres[a] - centres[b]) for a, b in pairs])]
        clusters[a] += clusters.pop(b)
        centres.pop(b)
        centres[a] = frames[clusters[a]].mean(axis=0)
    return sorted({first_least(distances(centre)) for centre in sets[first_least([-score for score in scores])]})


def synthetic_features(kind, count, width, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(count, width))
    return {
        "noise": noise,
        "drift": noise.cumsum(axis=0),
        "scenes": 4 * rng.normal(size=(5, width))[np.sort(rng.integers(5, size=count))] + noise,
        "repeats": noise[np.sort(rng.integers(count // 3 + 1, size=count))],
        "ties": rng.integers(3, size=(count, min(width, 3))),
    }[kind].astype(np.float32)


@settings(max_examples=200)
@given(
    st.sampled_from(["noise", "drift", "scenes", "repeats", "ties"]),
    st.integers(1, 70),
    st.sampled_from([1, 2, 16, 512]),
    st.integers(0, 10**6),
)
def test_the_same_frames_as_the_plain_algorithm(kind, count, width, seed):
    features = synthetic_features(kind, count, width, seed)
    assert adaptive_cluster(features) == plain_algorithm(features)


def test_the_same_frames_among_900():
    features = synthetic_features("drift", 900, 512, 1)
    assert adaptive_cluster(features) == plain_algorithm(features)


def test_the_same_frames_of_real_footage(data, light):
    with open_source(data / "video/dashcam-highway.mp4") as source:
        features = features_of(light, [picture_of(frame) for frame in source.frames()])
    found = key_frames(data / "video/dashcam-highway.mp4", encoder=LIGHT)
    assert found.frames == plain_algorithm(features)
    assert found.total == len(features) and len(found.frames) > 1


@pytest.mark.parametrize("features", [[], [1, 2], [[math.nan]], np.zeros((5000, 1))])
def test_bad_features_are_refused(features):
    with pytest.raises(Refused, match="finite numbers"):
        adaptive_cluster(features)


@pytest.fixture(scope="module")
def three_scenes(tmp_path_factory):
    return shoot(tmp_path_factory.mktemp("scenes") / "a.mp4", ("normal", 2), ("elsewhere", 2), ("covered", 2))


def test_the_command_finds_one_frame_of_each_scene(cli, light, three_scenes):
    found = cli("video", "keyframes", three_scenes, "--encoder", LIGHT)
    assert sorted({index // (2 * RATE) for index in found["frames"]}) == [0, 1, 2]
    assert found["times_s"] == [index / RATE for index in found["frames"]]


def test_a_long_video_is_sampled_to_its_end(light, three_scenes, monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_CLUSTERED", 12)
    assert {index // (2 * RATE) for index in key_frames(three_scenes, encoder=LIGHT).frames} == {0, 1, 2}


def test_centre_and_random(three_scenes):
    assert key_frames(three_scenes, "centre").frames == [3 * RATE]
    drawn = [key_frames(three_scenes, "random", seed=seed).frames for seed in (0, 0, 1, 2)]
    assert drawn[0] == drawn[1] and len({index for (index,) in drawn}) > 1


def test_a_still_shot_is_encoded_once_and_has_one_key_frame(light, tmp_path, monkeypatch):
    encoded, features = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, each: encoded.append(len(each)) or features(self, each))
    assert key_frames(shoot(tmp_path / "still.mp4", ("elsewhere", 3)), encoder=LIGHT).frames == [0]
    assert encoded == [1]


@given(st.integers(0, 500), st.integers(2, 40))
def test_a_thinned_sample_is_even_and_bounded(count, limit):
    sample = Thinned(limit)
    for number in range(count):
        if sample.wants_next():
            sample.items.append(number)
    assert min(count, limit // 2) <= len(sample.items) <= limit
    assert count < 2 or sample.items == list(range(0, count, sample.items[1]))


def test_images_are_read_as_people_save_them(tmp_path):
    grey = Image.fromarray(scene("read", size=(SIDE, SIDE))).convert("L")
    (exif := Image.Exif())[0x0112] = 6
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(tmp_path / "deep.png")
    grey.convert("RGBA").save(tmp_path / "alpha.png")
    for name in ("turned", "deep", "alpha"):
        assert (read_picture(tmp_path / f"{name}.png") == np.asarray(grey.convert("RGB"))).all()


def test_clip_features_are_those_of_open_clip(pretrained):
    open_clip, picture = pytest.importorskip("open_clip"), scene("phone", size=(SIDE, SIDE))
    (ours,) = pretrained(CLIP).features([picture])
    model, prepare = open_clip.create_model_from_pretrained("hf-hub:timm/vit_base_patch32_clip_224.openai")
    with torch.inference_mode():
        (theirs,) = model.encode_image(prepare(Image.fromarray(picture))[None], normalize=True)
    assert np.allclose(ours, theirs.numpy(), atol=1e-4)


def test_weights_come_from_a_chosen_folder(tmp_path):
    with pytest.raises(Refused, match="hf download timm/mobilenetv3_small_100"):
        Backbone.pretrained(LIGHT, tmp_path)
    (file := tmp_path / "mobilenetv3_small_100.lamb_in1k/model.safetensors").parent.mkdir()
    file.write_bytes(b"cut short")
    with pytest.raises(Refused, match="damaged"):
        Backbone.pretrained(LIGHT, tmp_path)
    own = Backbone(LIGHT)
    safetensors.torch.save_file({key: each.contiguous() for key, each in own.network.state_dict().items()}, file)
    assert torch.equal(Backbone.pretrained(LIGHT, tmp_path).network.conv_stem.weight, own.network.conv_stem.weight)


def test_without_the_hub_the_error_says_how_to_get_weights(cli, three_scenes, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "WAYSEAL_WEIGHTS": ""}
    error = cli("video", "keyframes", three_scenes, fails=True, env=offline)["error"]
    assert error["code"] == "no-weights" and "--weights DIR" in error["message"]
