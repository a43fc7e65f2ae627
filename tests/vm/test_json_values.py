"""Arguments and results as the command line reads and shows them."""

import pytest

from tests.vm.programs import contract
from wayseal_contracts.json_values import read_arguments, to_json
from wayseal_contracts.testing import Refused, Sandbox


def run(source, *texts):
    deployed = Sandbox().deploy(contract(f"@export\n{source}"))
    return to_json(deployed.call("f", *read_arguments(deployed.interface(), "f", texts)).result)


def test_what_has_no_annotation_takes_any_value_of_the_language():
    assert [run("def f(a, b=2): return a * b", text) for text in ("3", '"x"')] == [6, "xx"]
    with pytest.raises(Refused, match="not float"):
        run("def f(a): return a", "1.5")


@pytest.mark.parametrize("text", ['{"1": 1, "1": 2}', '{"1": 1, "01": 2}'])
def test_a_key_given_twice_is_refused(text):
    with pytest.raises(Refused, match="same key twice"):
        run("def f(a: dict[int, int]): pass", text)


def test_keys_that_json_cannot_tell_apart_are_both_shown():
    assert run("def f(): return {1: 'a', '1': 'b'}") == [[1, "a"], ["1", "b"]]


def test_a_mistyped_option_is_no_argument():
    with pytest.raises(Refused, match="no option --dryrun"):
        run("def f(note: str = ''): return note", "--dryrun")
    assert run("def f(note: str = ''): return note", '"--dryrun"') == "--dryrun"
