"""One corpus gives the same results, errors, gas, events and state under every Python that runs a node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tests.vm import replay, test_language
from tests.vm.programs import contract, function, random_program
from wayseal_lab.bench.costly import COSTLY, SINK

ROOT = Path(__file__).parents[2]
STORING = """
    rows = Map[str, Any]()

    @export
    def store() -> Any:
        rows["result"] = main()
        emit("stored", {"b": 1, "a": rows["result"], 2: None})
        return rows.scan(5)
"""


def cases_of(test):
    return [case if isinstance(case, str) else case[0] for case in test.pytestmark[0].args[1]]


@pytest.fixture(scope="module")
def corpus():
    tests = (
        test_language.test_fine_points_agree_with_cpython,
        test_language.test_the_rest_is_refused_with_line_and_reason,
        test_language.test_errors_have_our_own_code_and_words,
    )
    sources = [random_program(Random(seed)) + contract(STORING).partition("\n")[2] for seed in range(200)]
    sources += [*COSTLY.values(), *(function(body) for test in tests for body in cases_of(test))]
    expected = [replay.replay(source, SINK) for source in sources]
    assert sum(bool(events) for _, _, events, _ in expected) > 100
    return sources, expected


def find_python(version):
    if version == sys.version_info[:2]:
        return sys.executable
    name = "python{}.{}".format(*version)
    python = shutil.which(name, path=os.environ.get("WAYSEAL_TEST_PYTHONS")) or shutil.which(name)
    needs = "import cryptography, msgpack, msgspec, nacl"
    if not python or subprocess.run([python, "-c", needs], capture_output=True).returncode:
        pytest.skip(f"no {name} that can `{needs}` is in WAYSEAL_TEST_PYTHONS or PATH")
    return python


@pytest.mark.parametrize(("seed", "flags"), [("0", []), ("12345", ["-OO", "-X", "int_max_str_digits=640"])])
@pytest.mark.parametrize("version", [(3, 11), (3, 12), (3, 13)], ids=str)
def test_hosts_agree(corpus, version, seed, flags):
    sources, expected = corpus
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("protocol", "contracts"))
    done = subprocess.run(
        [find_python(version), *flags, replay.__file__],
        input=json.dumps([SINK, *sources]).encode(),
        env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": paths},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(done.stdout) == [list(version), expected]
