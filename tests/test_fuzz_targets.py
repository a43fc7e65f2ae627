"""The fuzz targets keep working without atheris. What they found is tested beside the code that had the fault."""

import importlib

import pytest

from fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_whole_and_cut_short(name, tmp_path):
    seeds, check = importlib.import_module(f"fuzz.{name}").prepare(tmp_path)
    assert len(seeds) > 1
    for seed in seeds:
        check(seed)
        check(seed[: len(seed) // 2])
