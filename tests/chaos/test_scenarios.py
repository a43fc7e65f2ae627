from pathlib import Path
from typing import get_args

import pytest

from wayseal_lab.chaos.faults import AnyFault, Damage, Partition, read_fault
from wayseal_lab.chaos.scenario import check_scenario, read_scenario, seeded
from wayseal_protocol.errors import Refused

EXAMPLES = Path(__file__).parents[2] / "examples" / "chaos"


def test_a_seed_gives_one_valid_schedule_and_fifty_give_every_kind_and_size():
    scenarios = [seeded(seed) for seed in range(1, 51)]
    assert scenarios == [check_scenario(seeded(seed)) for seed in range(1, 51)]
    assert len({each.faults for each in scenarios}) == 50
    assert {each.nodes for each in scenarios} == {3, 4, 5, 6, 7}
    assert {type(fault) for each in scenarios for fault in each.faults} == set(get_args(AnyFault))
    for each in scenarios:
        assert len({fault.nodes for fault in each.faults if isinstance(fault, Damage)}) <= 1


@pytest.mark.parametrize("nodes", [1, 2, 3, 32])
@pytest.mark.parametrize("seconds", [1, 3600])
def test_every_size_and_length_has_faults(nodes, seconds):
    assert check_scenario(seeded(7, seconds, nodes)).faults


def test_a_link_fault_covers_only_its_ends_and_its_direction():
    def covered(**settings):
        ends = ("a", "b", "c", "clients")
        return {f"{x}>{y}" for x in ends for y in ends if x != y and Partition(**settings).covers(x, y)}

    assert covered(nodes=("a", "b")) == {"a>c", "b>c", "c>a", "c>b"}
    assert covered(nodes=("a",), direction="out") == {"a>b", "a>c"}
    assert covered(nodes=("a",), others=("clients",), direction="in") == {"clients>a"}


def test_the_examples_read_as_does_a_file_saved_on_windows(tmp_path):
    scenario, script = read_scenario(EXAMPLES / "split_brain.toml")
    assert (scenario.nodes, len(scenario.faults), script) == (5, 3, None)
    (saved := tmp_path / "saved.TOML").write_text(
        (EXAMPLES / "split_brain.toml").read_text(), "utf-8-sig", None, "\r\n"
    )
    assert read_scenario(saved)[0] == scenario
    assert callable(read_scenario(EXAMPLES / "chase_the_leader.py")[1])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.toml", "nodes = ", "is not TOML"),
        ("s.toml", "node = 3", "unknown field `node`"),
        ("s.toml", "nodes = 99", "<= 32"),
        ("s.toml", "seconds = nan", "seconds"),
        ("s.toml", 'faults = [{kind = "melt"}]', "the kinds are kill, pause"),
        ("s.toml", 'faults = [{kind = "kill"}]', "needs a node"),
        ("s.toml", 'faults = [{kind = "kill", nodes = ["node-5"]}]', "no node node-5"),
        ("s.toml", 'faults = [{kind = "kill", nodes = ["leader"], at = 60}]', "when the run is over"),
        ("s.toml", 'faults = [{kind = "cut", nodes = ["leader"], others = ["elsewhere"]}]', "no node elsewhere"),
        ("s.py", "x = 1", "must set `scenario`"),
        ("s.py", "x = 1\nscenario = Scenaro()", "line 2: NameError"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(Refused, match=cause):
        read_scenario(tmp_path / name)


def test_a_fault_made_in_python_is_checked_too():
    with pytest.raises(Refused, match="Expected `array`"):
        read_fault(Partition(nodes="node-1"))
