"""The paper's features and tables, and the commands that a fleet's keeper uses."""

from pathlib import Path

import numpy as np
import pytest

from tests.ml.speaker.sounds import save, vowel
from wayseal_ml import model_file
from wayseal_ml.speaker import background, features
from wayseal_ml.speaker.corpus import hold_out, recording
from wayseal_ml.speaker.trials import equal_error_rate


@pytest.fixture
def voices(tmp_path):
    for name, pitch_hz in (("low", 100), ("high", 220)):
        (folder := tmp_path / "voices" / name).mkdir(parents=True)
        for seed in range(5):
            save(folder / f"{seed}.wav", vowel(pitch_hz, seed))
    return tmp_path / "voices"


def test_a_tone_has_its_known_pitch_energy_and_crossings():
    found = features.frames(np.sin(2 * np.pi * 200 * np.arange(16_000) / 16_000).astype(np.float32))
    middle = found[len(found) // 2, [features.PITCH, features.ENERGY, features.CROSSINGS]]
    assert found.shape == (201, 29) and middle == pytest.approx([200, 0.5, 400 / 16_000], rel=0.1)


def test_a_recording_is_held_out_whole():
    clips = [Path(f"19/19-{chapter}-{n:04}.flac") for chapter in (198, 227) for n in range(5)]
    assert [len({*map(recording, part)}) for part in hold_out(clips, recording)] == [1, 1]


def test_the_equal_error_rate_of_known_scores():
    assert equal_error_rate([2, 3], [0, 1]) == 0
    assert equal_error_rate([1, 4, 5, 6], [0, 0, 0, 2]) == 0.25


def test_evaluate_gives_each_table_for_each_split(cli, voices, encoder):
    found = cli("speaker", "evaluate", voices)
    assert [each["split"] for each in found["paper"]] == ["recording", "clip", "frame"]
    assert found["one_recording"] == ["high", "low"]
    for tables in found["paper"]:
        assert (len(tables["fusions"]), len(tables["classifiers"])) == (5, 9)
        [chosen] = [row for row in tables["ensembles"] if row["chosen"]]
        assert chosen["validation"]["f1"] == max(row["validation"]["f1"] for row in tables["ensembles"])
        assert chosen["test"]["clips"] == 1
    assert found["default"]["trials"][0]["ranked_first"] == 1


def test_users_come_and_go_and_a_bad_file_costs_no_other_answer(cli, voices, encoder, tmp_path):
    model, clip = tmp_path / "users", voices / "low" / "0.wav"
    assert cli("speaker", "enroll", voices, "-o", model)["speakers"] == ["high", "low"]
    assert cli("speaker", "remove", model, "low")["speakers"] == ["high"]
    assert cli("speaker", "add", model, "Zoë", voices / "low")["clips"] == {"Zoë": 5, "high": 5}
    results = cli("speaker", "identify", model, model, clip, clip, fails=True)["results"]
    assert [each["speaker"] for each in results] == [None, "Zoë", "Zoë"]


def test_a_background_is_trained_with_each_generator_held_out(cli, voices, encoder, tmp_path):
    for name, pitch_hz in (("voices/middle", 150), ("shrill", 400), ("shriller", 450)):
        (tmp_path / name).mkdir()
        for seed in range(3):
            save(tmp_path / name / f"{seed}.wav", vowel(pitch_hz, seed))
    generators = ("--synthetic", tmp_path / "shrill", "--synthetic", tmp_path / "shriller")
    found = cli("speaker", "background", voices, *generators, "-o", tmp_path / "made")["held_out"]
    assert [each["generator"] for each in found if each["equal_error_rate"] < 0.25] == ["shrill", "shriller"]
    made = model_file.load(tmp_path / "made", background.About)
    assert made.about.speakers == 3 and made.arrays.keys() == background.shipped().arrays().keys()
