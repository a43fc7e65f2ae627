"""Contract source, through the tokenizer, the parser, the compiler and a short run. What deploys must be Python."""

import ast
import re
import warnings
from contextlib import suppress
from pathlib import Path

from wayseal_contracts.testing import Refused, Sandbox
from wayseal_protocol.deployment import clean_source
from wayseal_protocol.gas import MIN_GAS

_HEAD = "from wayseal_contracts import export\n\n@export\ndef run():\n"
_BODIES = (
    "x = [n * 2 for n in range(5) if n != 3]\n    x.append(-7 // 2 % 3 ** 2)\n    return sorted(x)[1:-1:2], len(x)",
    "d = {'a': (b'\\x00',), 2: None}\n    for k, v in d.items():\n        if not v:\n            break\n    return d",
    "s = 'a,b'.split(',')\n    a, b = s\n    return '-'.join(s).upper().replace(a, b * 3) if a < b else str(1 << 9)",
    "n = 0xf\n    while n > 0 and n not in (3, 4):\n        n -= 1\n        continue\n    assert n, 'no'\n    return n",
    "x = {k: [k] for k in 'ab'}\n    del x['a']\n    x['b'] += [1]\n    return min(1, 2), sum([1]), int('7'), x.get(1)",
)
_TOKEN = re.compile(rb"\w+|\s+|.")


def check(data):
    with suppress(Refused):
        contract = Sandbox(gas=MIN_GAS).deploy(data)
        with warnings.catch_warnings(action="ignore"):
            ast.parse(clean_source(data))
        contract.call("run")


def _seeds():
    examples = sorted((Path(__file__).parents[1] / "examples" / "contracts").glob("*.py"))
    return [*(f"{_HEAD}    {body}\n".encode() for body in _BODIES), *(file.read_bytes() for file in examples)]


_WORDS = sorted({word for seed in _seeds() for word in _TOKEN.findall(seed)})


def mutate(data, chance, _):
    """By whole tokens, which keeps more of the results past the parser."""
    tokens = _TOKEN.findall(data)
    at, start = chance.randint(0, len(tokens)), chance.randint(0, len(tokens))
    new = chance.choice(([], [chance.choice(_WORDS)], tokens[start : start + chance.randint(1, 6)]))
    tokens[at : at + chance.randint(0, 2)] = new
    return b"".join(tokens)


def prepare(folder):
    return _seeds(), check
