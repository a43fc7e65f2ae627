"""The simulation against results that can be worked out exactly, and against the paper's formula."""

import math
from dataclasses import replace

import pytest

from wayseal_ml.bvib.latency.channel import Channel
from wayseal_ml.bvib.latency.formulas import Setting, latency_s
from wayseal_ml.bvib.latency.simulation import simulate

CLEAR = Channel(loss_when_poor=0)


def test_a_lone_vehicle_meets_the_formula():
    setting = Setting(vehicles=1, rate=50)
    run = simulate(setting)
    assert run.collided == 0
    assert run.dropped == pytest.approx(1 - math.exp(-0.1), abs=0.005)
    assert run.latency_s == pytest.approx(latency_s(setting), rel=0.015)


@pytest.mark.parametrize(("vehicles", "rate"), [(2, 139), (3, 67), (4, 10), (6, 100)])
def test_collisions_match_independent_renewal_processes(vehicles, rate):
    """Each other vehicle sends once a cycle, and at most once in the 6 ms around a send."""
    cycle_s = 0.01 + 1 / rate
    clear = (1 - 0.006 / cycle_s) ** (vehicles - 1)
    run = simulate(Setting(vehicles, rate=rate), sends=100_000)
    assert run.collided == pytest.approx(1 - clear, abs=0.006)
    assert run.latency_s == pytest.approx(cycle_s / clear / math.exp(-0.1) + 0.005, rel=0.02)


def test_with_no_time_to_encode_it_is_pure_aloha():
    """A vehicle may then send twice within the spacing, and must not collide with itself."""
    run = simulate(Setting(3, rate=100, encode_s=0, channel=CLEAR), sends=100_000)
    assert run.collided == pytest.approx(1 - math.exp(-2 * 0.003 * 200), abs=0.006)


@pytest.mark.parametrize("attacked", [0, 4])
def test_an_update_waits_out_the_rest_of_an_election(attacked):
    calm = Setting(1, attacked=attacked, rate=20, term_s=2, election_of_ten_s=0, channel=CLEAR)
    stalled = replace(calm, election_of_ten_s=0.1)
    added_s = simulate(stalled, sends=100_000).latency_s - simulate(calm, sends=100_000).latency_s
    assert added_s == pytest.approx(0.1**2 / 2 / 2 * (1 + attacked / 10), rel=0.05)


def test_the_formula_overcharges_a_crowded_cell_and_undercharges_a_quiet_pair():
    crowded, pair = Setting(6, rate=67), Setting(2, rate=40)
    assert latency_s(crowded) > 4 * simulate(crowded).latency_s
    assert latency_s(pair) < 0.96 * simulate(pair).latency_s


def test_a_swinging_rate_bunches_the_sends():
    steady = Setting(3, rate=20)
    assert simulate(replace(steady, swing=1)).collided > 1.15 * simulate(steady).collided


def test_the_margin_covers_the_true_mean_about_nineteen_times_in_twenty():
    true_s = 0.03 / 0.8**2 / math.exp(-0.1) + 0.005
    runs = [simulate(Setting(3, rate=50), sends=3000, seed=seed) for seed in range(100)]
    assert 88 <= sum(abs(run.latency_s - true_s) < run.margin_s for run in runs) <= 99


def test_a_jammed_cell_reports_no_latency():
    run = simulate(Setting(100, rate=1000))
    assert (run.latency_s, run.margin_s) == (None, None)
    assert run.collided > 0.99


def test_a_seed_decides_the_run():
    assert simulate(Setting(), seed=3) == simulate(Setting(), seed=3) != simulate(Setting(), seed=4)
