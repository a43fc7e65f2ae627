"""From verdicts on single pictures to episodes. A story has one letter for each look."""

import pytest

from wayseal_ml.cabin.episodes import Look, Smoother
from wayseal_ml.cabin.verdicts import Verdict

FINDINGS = {
    ".": ("normal", None),
    "?": ("unsure", None),
    "p": ("behaviour", "phone"),
    "d": ("behaviour", "drink"),
    "x": ("camera-dark", None),
}


def episodes(story, step_s=0.25):
    smoother, found = Smoother(), []
    for number, letter in enumerate(story):
        episode = smoother.take(Look(number, number * step_s, Verdict(*FINDINGS[letter], None, None)))
        if episode and not any(episode is each for each in found):
            found.append(episode)
    return [(each.last.verdict.behaviour, each.start_s, each.last.time_s) for each in found]


@pytest.mark.parametrize("story", ["..p..", "..pppppppp..", "p." * 40, "pd" * 40, "?" * 80, "ppp??" * 20])
def test_a_glimpse_a_flicker_or_a_doubt_accuses_nobody(story):
    assert episodes(story) == []


def test_an_episode_spans_the_looks_that_showed_it():
    assert episodes("....pppp.pppp??...pp......") == [("phone", 1, 4.75)]


def test_a_second_of_normal_parts_two_episodes():
    assert episodes("p" * 9 + "....." + "p" * 9) == [("phone", 0, 2), ("phone", 3.5, 5.5)]


def test_long_doubt_ends_an_episode_and_adds_nothing_to_it():
    assert episodes("p" * 9 + "?" * 20 + "pp") == [("phone", 0, 2)]


def test_one_episode_gives_way_to_another():
    assert episodes("p" * 9 + "d" * 9 + "x" * 9) == [("phone", 0, 2), ("drink", 2.25, 4.25), (None, 4.5, 6.5)]


def test_a_slow_camera_still_needs_three_pictures():
    assert episodes(".pp..", step_s=10) == []
    assert episodes(".ppp.", step_s=10) == [("phone", 10, 30)]
