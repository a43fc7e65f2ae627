"""The pipeline on public footage. The times of the visits are model-labelled, from a frame of each second."""

import shutil
from itertools import pairwise

import pytest

from tests.ml.video.footage import film
from wayseal_ml.cabin import evidence
from wayseal_ml.cabin.calibration import calibrate
from wayseal_ml.cabin.training import evaluate, train
from wayseal_ml.video.source import open_source

VISITS_S = [(7, 19), (23, 44), (51, 69), (75, 86), (93, 119), (124, 135)]
"""The first and the last whole second at which someone is in view."""
LATER_S = 72


@pytest.fixture
def room(data, light):
    return data / "video/one-by-one-person-detection.mp4"


def test_every_visit_to_an_empty_room_is_found(room, events, tmp_path, monkeypatch):
    # Other tests play clips, and encoding these would take most of the time.
    monkeypatch.setattr(evidence, "encode_clip", lambda stretch, file: file.write(b"clip"))
    calibrate(room, tmp_path / "m", end_s=5)
    found, _ = events(room, tmp_path / "m")
    assert {each.outcome for each in found} == {"unusual"}
    spans = [(each.offset_s, each.offset_s + each.duration_s) for each in found]
    assert spans == [pytest.approx(visit, abs=1.5) for visit in VISITS_S]


@pytest.mark.parametrize("calibrated_on", [0, 1])
def test_one_half_of_a_normal_drive_raises_nothing_on_the_other(calibrated_on, data, light, events, tmp_path):
    for number, path in enumerate(sorted((data / "video/cabin-frames").iterdir())):
        (folder := tmp_path / str(number // 19)).mkdir(exist_ok=True)
        shutil.copy(path, folder)
    calibrate(tmp_path / str(calibrated_on), tmp_path / "m", fps=2.5)
    found, summary = events(tmp_path / str(1 - calibrated_on), tmp_path / "m", fps=2.5)
    assert found == [] and set(summary.outcomes_s) <= {"normal", "unsure"} and summary.watched_s > 7


def cut_into_clips(room, folder):
    """Up to 3 s each, leaving out the moments of coming and going."""
    absences = [(end + 2, start - 1) for (_, end), (start, _) in pairwise([(0, -2), *VISITS_S, (140, 0)])]
    stretches = [("present", *each) for each in VISITS_S] + [("absent", *each) for each in absences]
    with open_source(room) as source:
        pictures = [frame.rgb((384, 216)) for frame in source.frames() if frame.index % 2 == 0]
    for label, start_s, end_s in stretches:
        for from_s in range(start_s, end_s, 3):
            (clips := folder / ("later" if from_s >= LATER_S else "earlier") / label).mkdir(parents=True, exist_ok=True)
            part = pictures[5 * from_s : 5 * min(from_s + 3, end_s)]
            times, coding = [n / 5 for n in range(len(part))], {"preset": "veryfast", "threads": "1"}
            film(clips / f"{from_s}.mp4", times, size=(384, 216), draw=lambda n, *_, of=part: of[n], options=coding)


def test_presence_learnt_from_three_visits_is_told_in_three_later_ones(room, tmp_path):
    cut_into_clips(room, tmp_path)
    train(tmp_path / "earlier", tmp_path / "m", normal="absent", test_drivers=())
    done = evaluate(tmp_path / "m", tmp_path / "later")
    assert done.left_out == 0 and done.test.macro.shots > 20
    assert done.test.macro.f1 >= 0.9 and done.test.key_frames.falsely_accused == 0
