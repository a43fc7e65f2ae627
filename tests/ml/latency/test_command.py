import csv
import json

import pytest
from typer.testing import CliRunner

from wayseal_cli import invocation
from wayseal_cli.commands import bvib_latency
from wayseal_ml.bvib.latency.formulas import Setting, latency_s


@pytest.fixture
def latency(monkeypatch):
    monkeypatch.setattr(invocation.options, "json", False)
    bvib_latency.register(app := invocation.group(""))

    def run(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        return json.loads(done.stdout, parse_constant=pytest.fail)

    return run


def test_the_figures_and_their_points_are_written(latency, tmp_path):
    told = latency("--sends", 2000, "-o", tmp_path / "figures")
    assert told["formula"]["latency_ms"] == pytest.approx(1000 * latency_s(Setting()))
    names = ["fig10-attack.png", "fig11-size.png", "fig7-rate.png", "latency.csv"]
    assert sorted(told["files"]) == sorted(map(str, (tmp_path / "figures").iterdir()))
    assert sorted(each.name for each in (tmp_path / "figures").iterdir()) == names
    rows = list(csv.DictReader((tmp_path / "figures/latency.csv").read_text().splitlines()))

    def curve(panel, series, column="formula_ms"):
        return {float(r["x"]): float(r[column]) for r in rows if (r["panel"], r["series"]) == (panel, series)}

    by_rate = [curve("rate", f"{vehicles} vehicles") for vehicles in (2, 3, 4)]
    assert [round(min(each, key=each.get)) for each in by_rate] == [139, 67, 40]
    series = "66.67 a second"
    assert curve("attack", series, "simulated_ms")[0] == told["simulation"]["latency_ms"]
    # Thirty vehicles on the six servers that are left are five to a server; on eight, six have 4 and two have 3.
    moved, by_size = curve("attack-moved", series), curve("vehicles", series)
    assert [moved[4], moved[2]] == pytest.approx([by_size[5], 0.8 * by_size[4] + 0.2 * by_size[3]], rel=1e-4)


def test_a_jammed_cell_is_still_json(latency):
    told = latency("--vehicles", 200, "--rate", 1000)
    assert told["formula"]["latency_ms"] is told["simulation"]["latency_ms"] is None
