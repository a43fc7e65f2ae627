"""`python -m fuzz TARGET [--seconds N]`, from the root of the checkout."""

import argparse
import importlib
import random
import shutil
import sys
from pathlib import Path

import atheris

from fuzz import TARGETS

parser = argparse.ArgumentParser(prog="python -m fuzz")
parser.add_argument("target", choices=TARGETS)
parser.add_argument("--seconds", type=int, default=60)
arguments = parser.parse_args()
if arguments.seconds < 1:
    parser.error("--seconds is at least 1")

ours = ["wayseal", "wayseal_protocol", "wayseal_consensus", "wayseal_contracts", "wayseal_node"]
with atheris.instrument_imports(include=ours, enable_loader_override=False):
    target = importlib.import_module(f"fuzz.{arguments.target}")

# libFuzzer ends the process itself, so nothing could clean up a temporary folder.
folder = Path(__file__).parent / "runs" / arguments.target
shutil.rmtree(folder / "scratch", ignore_errors=True)
for part in ("scratch", "corpus"):
    (folder / part).mkdir(parents=True, exist_ok=True)
seeds, check = target.prepare(folder / "scratch")
for number, seed in enumerate(seeds):
    (folder / "corpus" / f"seed-{number}").write_bytes(seed)


def mutate(data, max_size, seed):
    chance = random.Random(seed)
    mutated = hasattr(target, "mutate") and chance.random() < 0.8 and target.mutate(data, chance, atheris.Mutate)
    return (mutated or atheris.Mutate(data, max_size))[:max_size]


flags = [f"-max_total_time={arguments.seconds}", f"-artifact_prefix={folder}/", "-timeout=60", "-print_final_stats=1"]
atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], check, custom_mutator=mutate)
atheris.Fuzz()
