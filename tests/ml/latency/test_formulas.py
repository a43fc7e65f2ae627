import math
import subprocess
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from wayseal import Refused
from wayseal_ml.bvib.latency.arrivals import Arrivals
from wayseal_ml.bvib.latency.channel import Channel
from wayseal_ml.bvib.latency.formulas import Setting, collision_chance, latency_s
from wayseal_ml.bvib.latency.rate import optimal_rate


def test_optimal_rates_for_two_to_four_vehicles():
    assert [round(optimal_rate(each, encode_s=0.01, spacing_s=0.003)) for each in (2, 3, 4)] == [139, 67, 40]


def test_the_rate_is_defined_where_the_paper_divides_by_zero():
    assert optimal_rate(1, top_rate=30) == optimal_rate(5, spacing_s=0, top_rate=30) == 30
    assert optimal_rate(3, encode_s=0) == pytest.approx(1 / 0.009)
    assert optimal_rate(2, top_rate=30) == 30


@given(st.integers(2, 40), st.floats(0, 0.5), st.floats(1e-4, 0.05), st.integers(0, 4))
def test_no_nearby_rate_has_a_lower_latency(vehicles, encode_s, spacing_s, attacked):
    best = Setting(vehicles, attacked=attacked, encode_s=encode_s, spacing_s=spacing_s, top_rate=1e6)
    for factor in (0.99, 1.01):
        assert latency_s(best) < latency_s(replace(best, rate=best.optimal_rate * factor))


@given(st.floats(0, 10), st.floats(1e-5, 1))
def test_no_setting_gives_the_optima_in_the_papers_figure(encode_s, spacing_s):
    two, four = (optimal_rate(each, encode_s=encode_s, spacing_s=spacing_s, top_rate=math.inf) for each in (2, 4))
    assert 0.22 / 0.16 < math.sqrt(6) < two / four < 6 + 1e-9


def test_the_rate_needs_no_numeric_library():
    code = "import sys, wayseal_ml.bvib.latency.rate; print({'numpy', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_latency_solves_the_equation_that_has_it_on_both_sides():
    setting = Setting(vehicles=4, attacked=3, rate=50, term_s=0.1)
    assert collision_chance(setting) == pytest.approx(1 - math.exp(-0.9))
    total = latency_s(setting)
    assert total == pytest.approx(0.03 / (math.exp(-0.9) * math.exp(-0.1)) + 0.005 + total / 0.1 * 0.01 * 1.3)


def test_the_default_channel():
    channel = Channel()
    assert channel.doppler_hz / channel.frames_per_s == pytest.approx(0.02)
    assert (round(channel.stays_poor, 3), round(channel.stays_ideal, 3)) == (0.850, 0.984)


@pytest.mark.parametrize("channel", [Channel(), Channel(4, 100, 2000), Channel(10, 130, 5900)])
def test_the_channel_agrees_with_rayleigh_fading(channel):
    """Clarke's model: 32 waves from random directions, seen in two consecutive frames. No Bessel or Marcum function."""
    random, poor = np.random.default_rng(1), []
    for _ in range(10):
        waves = random.normal(size=(40_000, 32, 2)).view(complex)[..., 0] / 8
        shifts = math.tau * channel.doppler_hz / channel.frames_per_s * np.cos((np.arange(32) + 0.5) * math.pi / 32)
        poor.append(abs(waves @ np.exp(1j * np.outer(shifts, (0, 1)))) ** 2 < 1 / channel.fade_margin)
    before, after = np.concatenate(poor).T
    assert before.mean() == pytest.approx(channel.loss, abs=0.003)
    assert after[before].mean() == pytest.approx(channel.stays_poor, abs=0.005)
    assert 1 - after[~before].mean() == pytest.approx(channel.stays_ideal, abs=0.003)


def test_loss_and_memory_follow_from_the_transition_matrix():
    channel = Channel(loss_when_poor=0.8, loss_when_ideal=0.05)
    poor, ideal = channel.stays_poor, channel.stays_ideal
    assert channel.loss == pytest.approx(0.8 * (1 - ideal) / (2 - poor - ideal) + 0.05 / (1 + (1 - ideal) / (1 - poor)))
    later = np.linalg.matrix_power([[poor, 1 - poor], [1 - ideal, ideal]], 7)
    assert [channel.chance_poor(True, 7), channel.chance_poor(False, 7)] == pytest.approx(later[:, 0])


@given(st.floats(1, 1e6), st.floats(1, 1000), st.floats(100, 100_000), st.floats(1, 10_000))
def test_every_allowed_channel_has_probabilities(margin, speed, carrier, frames):
    channel = Channel(margin, speed, carrier, frames)
    assert -1e-6 <= channel.stays_poor <= 1 and 0 <= channel.stays_ideal <= 1


@pytest.mark.parametrize("swing", [0, 0.9])
def test_drawn_gaps_follow_their_distribution(swing):
    arrivals, random = Arrivals(5, swing), Random(1)
    assert arrivals.expected(0.3, 0.9) == pytest.approx(integrate.quad(arrivals.intensity, 0.3, 0.9)[0])
    gaps = [arrivals.next_after(0.4, random) - 0.4 for _ in range(5000)]
    assert stats.kstest(gaps, np.vectorize(lambda gap: arrivals.chance_within(0.4, gap))).pvalue > 0.01
    assert (stats.kstest(gaps, stats.expon(scale=0.2).cdf).pvalue > 0.01) == (swing == 0)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"vehicles": 0}, "vehicles on a server must be from 1"),
        ({"attacked": 5}, "no majority"),
        ({"attacked": -1}, "attacked"),
        ({"rate": 0}, "the rate"),
        ({"rate": math.nan}, "the rate"),
        ({"top_rate": 0}, "top rate"),
        ({"encode_s": -1}, "encode time"),
        ({"swing": 2}, "swing"),
        ({"term_s": 0.01}, "whole term"),
    ],
)
def test_a_senseless_setting_is_refused(wrong, message):
    with pytest.raises(Refused, match=message):
        Setting(**wrong)
