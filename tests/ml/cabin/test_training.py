"""Training and evaluation, on synthetic cabins."""

import lzma
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.ml.cabin.scenes import RATE, scene, shoot
from wayseal_ml import model_file
from wayseal_ml.cabin.backbones import Backbone
from wayseal_ml.cabin.fitting import class_weights
from wayseal_ml.cabin.models import load_model
from wayseal_ml.cabin.pictures import SIDE
from wayseal_ml.cabin.samples import read_data_set
from wayseal_ml.cabin.shots import Recording, normalised, shots_of
from wayseal_ml.cabin.splits import split
from wayseal_ml.cabin.training import evaluate, train
from wayseal_ml.cabin.verdicts import About, Recipe
from wayseal_protocol.errors import Refused

FIXTURES = Path(__file__).parents[2] / "fixtures"


def images(folder, shown, count=4):
    """`shown` gives each class's scene."""
    for place, (label, name) in enumerate(shown.items()):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(scene(name, 100 * place + number)).save(folder / label / f"{number}.jpg")
    return folder


def test_a_driver_that_it_never_saw_is_recognised(trained):
    path, done = trained
    assert done.sha256 == sha256(path.read_bytes()).hexdigest()
    assert (done.test_drivers, done.shots, done.warnings) == (["driver-2"], 20, [])
    assert done.test.confusion == np.diag([1, 2, 1, 1]).tolist() and done.test.top3 == 1
    assert set(done.ablation) == {"random", "centre", "cluster"}


def test_evaluation_leaves_out_training_drivers_and_counts_mistakes(cli, trained, labelled, tmp_path):
    data = shutil.copytree(labelled, tmp_path / "data")
    shoot(data / "normal/driver-9/mislabelled.mp4", ("phone", 3), driver=2)
    done = cli("cabin", "evaluate", trained[0], data, "--plot", tmp_path / "confusion.png")
    test = done["test"]
    assert done["left_out"] == 16 and test["confusion"] == [[1, 0, 0, 0], [0, 2, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert test["classes"]["phone"] == {"precision": 0.5, "recall": 1, "f1": 0.6667, "shots": 1}
    assert test["macro"] == {"precision": 0.875, "recall": 0.9167, "f1": 0.8667, "shots": 6}
    assert test["weighted"] == {"precision": 0.9167, "recall": 0.8333, "f1": 0.8444, "shots": 6}
    assert test["key_frames"]["falsely_accused"] > 0 and len(done["ablation"]) == 3
    assert Image.open(tmp_path / "confusion.png").format == "PNG"


def test_classes_that_cannot_be_told_apart_accuse_nobody(light, tmp_path):
    train(images(tmp_path / "data", {"normal": "normal", "guilty": "normal"}, 12), tmp_path / "m")
    detector = load_model(tmp_path / "m").detector
    pictures = [np.asarray(Image.fromarray(scene("normal", 500 + n)).resize((SIDE, SIDE))) for n in range(20)]
    assert "behaviour" not in {detector.judge(each).outcome for each in pictures}


def test_the_command_fine_tunes_the_backbone_that_the_hash_covers(cli, light, tmp_path):
    data = images(tmp_path / "data", {"calm": "normal", "$phone$": "phone"}, 5)
    (data / "calm/.DS_Store").write_bytes(b"\0")
    (data / "calm/Thumbs.db").write_bytes(b"\0")
    options = ("--normal", "calm", "--fine-tune", "--fixed-choice", "--epochs", 1, "--plot", tmp_path / "p.svg")
    done = cli("cabin", "train", data, "-o", tmp_path / "m", *options, env={"OMP_NUM_THREADS": "1"})
    assert done["test"]["confusion"] == [[1, 0], [0, 1]] and "split is by file" in done["warnings"][0]
    stored, before = model_file.load(tmp_path / "m", About), light.arrays()
    assert stored.sha256 == done["sha256"] and set(before) < set(stored.arrays)
    assert 0 < np.abs(stored.arrays["backbone.conv_stem.weight"] - before["backbone.conv_stem.weight"]).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "width"), [("mobilenetv3-large", 1280), ("resnet18", 512), ("resnet34", 512), ("resnet50", 2048)]
)
def test_each_backbone_survives_its_arrays(name, width):
    backbone, pictures = Backbone(name), [scene("read", size=(SIDE, SIDE))]
    features = backbone.features(pictures)
    assert features.shape == (1, width)
    assert np.allclose(Backbone.from_arrays(name, backbone.arrays()).features(pictures), features)


def test_frame_counts_are_normalised_and_classes_weighed():
    assert normalised(12, 4) == [1, 4, 7, 10] and normalised(2, 4) == [0, 0, 1, 1] and normalised(3, 3) == [0, 1, 2]
    assert class_weights(np.array([0, 0, 0, 1]), 2).tolist() == pytest.approx([2 / 3, 2])


def test_no_driver_is_on_two_sides_of_a_split():
    recordings = [Recording(Path(f"{d}{c}"), str(d), c) for d in range(16) for c in "abc"]
    parts = split(recordings, None, seed=3)
    sides = [{each.driver for each in side} for side in (parts.test, *parts.folds)]
    assert len(sides[0]) == 3 and sum(map(len, sides)) == len(set.union(*sides)) == 16


def test_data_that_cannot_serve_is_refused_with_its_cause(light, tmp_path):
    data, model = images(tmp_path / "data", {"absent": "normal", "present": "phone"}, 2), tmp_path / "m"

    def refused(message, **options):
        with pytest.raises(Refused, match=message):
            train(data, model, **{"normal": "absent"} | options)

    refused("--normal one of absent, present", normal="normal")
    refused("no driver ann", test_drivers=["ann"])
    refused("always frozen", backbone="clip", recipe=Recipe(fine_tune=True))
    refused("frames", recipe=Recipe(frames=0))
    train(data, model, normal="absent")
    with pytest.raises(Refused, match="trained on every"):
        evaluate(model, data)
    shutil.copy(data / "absent/0.jpg", data / "absent/1.jpg")
    refused("two or more different files of each class, and has fewer of absent")
    (data / "absent/1.jpg").write_bytes(b"not an image")
    refused(r"absent/1\.jpg as an image")
    shoot(data / "absent/ann/a.mp4", ("normal", 1))
    refused("in a driver's folder")


@pytest.fixture
def drive_and_act(tmp_path):
    """Its layout, with synthetic footage. A label is 12 frames."""
    tasks = [
        ("normal", None),
        ("read", "read_write_magazine"),
        ("read", "read_write_newspaper"),
        ("elsewhere", "hand_over"),
        ("normal", None),
        ("phone", "put_on_jacket"),
        ("phone", "take_off_jacket"),
        ("elsewhere", "final_task"),
    ]
    rows = ["participant_id,file_id,annotation_id,frame_start,frame_end,activity,chunk_id"]
    for driver in (1, 2, 3):
        name = f"vp{driver}/run1.kinect_color"
        shoot(tmp_path / f"kinect_color/{name}.mp4", *[(shown, 12 / RATE) for shown, _ in tasks], driver=driver)
        rows += [f"{driver},{name},{n},{12 * n},{12 * n + 12},{task},0" for n, (_, task) in enumerate(tasks) if task]
    (table := tmp_path / "activities_3s/kinect_color/tasklevel.chunks_90.csv").parent.mkdir(parents=True)
    table.write_text("\r\n".join(rows), "utf-8-sig")
    return tmp_path, table


def test_drive_and_act_is_merged_and_its_gaps_are_normal(light, drive_and_act):
    data, _ = drive_and_act
    shots = list(shots_of(read_data_set(data)[0], 16))
    reading, jacket = "read_write_magazine_newspaper", "off_on_jacket"
    assert [each.label for each in shots] == ["normal", reading, reading, "normal", jacket, jacket]
    assert {len(each.pictures) for each in shots} == {16}
    done = train(data, data / "m", Recipe(frames=4), test_drivers=["3"])
    assert done.test.confusion == np.diag([2, 2, 2]).tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hand_over", "juggling", "line 4: no such column or task as 'juggling'"),
        (",12,24,", ",24,12,", "line 2: frames 24 to 12"),
        ("vp1/", "../kinect_color/vp1/", "which is not in"),
        ("vp2/", "vp7/", "vp7/run1.kinect_color.mp4"),
    ],
)
def test_bad_drive_and_act_labels_are_refused(drive_and_act, old, new, message):
    data, table = drive_and_act
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(Refused, match=message):
        read_data_set(data)


def test_a_damaged_model_is_refused(calibration, tmp_path):
    stored = model_file.load(calibration, About)
    for change in ({"usual": np.zeros(3, np.float32)}, {"usual": np.zeros(16, np.float32)}, {"exemplars": np.zeros(1)}):
        model_file.save(tmp_path / "m", stored.about, {**stored.arrays, **change})
        with pytest.raises(Refused, match="damaged"):
            load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "finding"), [("cabin-calibrated", ("unusual", None)), ("cabin-trained", ("behaviour", "phone"))]
)
def test_a_model_of_the_first_format_still_judges(name, finding, tmp_path):
    """Their weights are synthetic and repeat, so that the files compress."""
    (tmp_path / "m").write_bytes(lzma.decompress((FIXTURES / f"{name}.model.xz").read_bytes()))
    detector = load_model(tmp_path / "m").detector
    assert detector.judge(scene("normal", size=(SIDE, SIDE))).finding == ("normal", None)
    assert detector.judge(scene("phone", size=(SIDE, SIDE))).finding == finding
