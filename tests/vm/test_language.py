"""The language means what Python means, and refuses the rest with the line and the reason."""

import json
import re
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wayseal_contracts
from tests.vm.programs import contract, function, random_program
from wayseal_contracts.authoring import Context
from wayseal_contracts.testing import Refused, Sandbox
from wayseal_contracts.vm.chain import CONTEXT
from wayseal_contracts.vm.program import IMPORTS, compile_program
from wayseal_protocol.deployment import clean_source, source_hash

BOUNDS = re.compile("only ASCII|62 bits|a key is .* not bool|would be a float")
PYTHONS_FAILURES = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def run(body, top=""):
    return Sandbox().deploy(function(body, top)).call("main").result


def in_cpython(source):
    names = {}
    exec(source, names)
    return names["main"]()


def typed(value):
    """Tells True from 1. A result's tuples are lists, and its dicts are in no order."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [*map(typed, value)] if isinstance(value, list | tuple) else (type(value), value)


def compare_with_cpython(source):
    try:
        found = Sandbox().deploy(source).call("main").result
    except Refused as refusal:
        if refusal.code in ("overflow", "out-of-gas", "too-large") or BOUNDS.search(refusal.message):
            return "bounded"
        with pytest.raises(PYTHONS_FAILURES):
            print(refusal, source, in_cpython(source))
        return "both fail"
    assert typed(found) == typed(in_cpython(source)), source
    return "same"


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_generated_programs_agree_with_cpython():
    verdicts = Counter()

    @settings(max_examples=1000)
    @given(st.randoms(use_true_random=True))
    def check(random):
        verdicts[compare_with_cpython(random_program(random))] += 1

    check()
    assert verdicts["same"] > 0.6 * verdicts.total(), verdicts


@settings(max_examples=1000)
@given(st.randoms(use_true_random=True))
def test_damaged_source_is_refused_cleanly_or_is_still_python(random):
    pieces = re.findall(r"\w+|\s+|.", random_program(random))
    for _ in range(random.randint(1, 2)):
        at, other = random.randrange(len(pieces)), random.choice([*pieces, *"*:=,\\\n\t#'\"{}()!.@", "lambda", "not"])
        pieces[at : at + random.randint(0, 1)] = [other] * random.randint(0, 1)
    source = "".join(pieces)
    try:
        compile_program(source)
    except Refused as refusal:
        assert re.match(r"line [1-9]\d*: ", refusal.message), source
    else:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "contract", "exec")


@pytest.mark.parametrize(
    "body",
    [
        "xs = [1, 2]\nfor x in xs:\n    if x < 5: xs.append(x + 2)\nreturn xs",
        "d = {'a': 1, 'b': 2}\nfor k, v in d.items():\n    d['b'] = 10 + v\nreturn d",
        "x = 5\nys = [x for x in range(x)]\nreturn x, ys",
        "seen = []\nany(seen.append(x) or x > 1 for x in range(9))\nreturn seen",
        "a = b = []\na += [1]\na *= 2\nt = u = (1,)\nt += (2,)\nreturn a, b, t, u",
        "return 2 ** 3 ** 2, -2 ** 2, 1 - 2 - 3, not 1 == 2, 1 | 2 ^ 3 & 4 << 1, -7 // 2, -7 % 3, True & True",
        "d = {(1, 'a'): 1, b'k': 2, 'k': 3, 2**200: 4}\ndel d[b'k']\nreturn list(d), str(d)",
        "d = {i: i for i in range(99)}\nfor i in range(90): del d[i]\nd[0] = 0\nreturn list(d)",
        "return ('a\\x1c b\\x85c\\u200bd\\u3000').split(), '\\u2003a\\xa0'.strip(), '''x\ny\\\nz'''",
        "x = (1 +  # why\n    2) \\\n    * 3; return x, 2**255, -2**255, 2**64, 2**63, -2**63 - 1",
        "return sorted([(1, 'b'), (0, 'z'), (1, 'a')], key=lambda p: p[0], reverse=True)",
        "d = {'a': 2, 'B': 9, 'c': 1}\nreturn max(d, key=d.get), sorted(d, key=str.lower), d.popitem(), d",
        "return 'a\\r\\n\\nb\\x85c\\n'.splitlines(), ''.splitlines(), list(dict.fromkeys('abab')), int(b' 12')",
        "q, r = divmod(17, 5)\na, b = range(2)\n[c, *e, f] = 'wxyz'\nreturn q, r, a, b, c, e, f",
    ],
)
def test_fine_points_agree_with_cpython(body):
    assert compare_with_cpython(function(body)) == "same"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x = 1.5", "no floats"),
        ("x = 1e3", "no floats"),
        ("x = 1 / 2", "divide with //"),
        ("x = float(1)", "no function float"),
        ("x = {1, 2}", "no sets"),
        ("x = {y for y in 'a'}", "no sets"),
        *[(f"{name}('a')", f"no function {name}") for name in ("set", "hash", "id", "eval", "open", "getattr", "type")],
        ("x = 1 is 1", "only with None"),
        ("x = ().__class__", "no leading __"),
        ("x = (y for y in 'a').gi_frame", "no attributes"),
        ("x = (y for y in 'a')", "only be looped over"),
        ("x = [range(3)]", "only be looped over"),
        ("x = 'a'.upper", "no attributes"),
        ("x = '{0.real}'.format(1)", "no method format"),
        ("x = str.upper('a')", "no method str.upper"),
        ("x = f'{main.real}'", "no attributes"),
        ("x = main", "not a value"),
        ("x = lambda y: y", "only be the key"),
        ("context.caller = 'a'", "can be assigned"),
        ("x = context", "not a value"),
        ("try: pass", "cannot catch"),
        ("raise", "assert"),
        ("import os", "imports only"),
        ("from os import path", "top level"),
        ("def inner(): pass", "top level"),
        *[(f"{word} x", word) for word in ("class", "with", "yield", "await")],
        ("global x", "Var or a Map"),
        ("x = (y := 1)", ":="),
        ("break", "outside a loop"),
        ("x = y", "y is not defined"),
        ("assert (False, 'why')", "always true"),
        ("x = len()", "lacks its argument"),
        ("x = 2" + "0" * 99, "256 bits"),
        ("x = 'open", "not closed"),
        ("x = (1,", "not closed"),
        ("\\\nx = 1", "start with a backslash"),
        ("x = 1 \u202e", "invisible"),
        # What one Python accepts and another does not.
        ("x = f'{'a'}'", "quotes"),
        ("x = f'{1:{2}}'", "braces"),
        ("x = 'a'.replace('a', 'b', count=1)", "count="),
        ("type X = int", "expected the end"),
        ("match 1:", "expected the end"),
        ("\u00e9 = 1", "cannot stand here"),
        ("x = '\\N{BULLET}'", "escape"),
        ("x = '\\ud800'", "escape"),
        ("x = " + "(" * 150 + "1" + ")" * 150, "too deeply"),
        ("x = " + "-" * 5000 + "1", "too deeply"),
        ("x = 1" + "+1" * 5000, "too deeply"),
        ("x = ()" + "[0]" * 3000, "too deeply"),
        ("x = [0 " + "for y in () " * 2000 + "]", "too deeply"),
        ("x = [" + "1," * 7000 + "]", "12,000 tokens"),
    ],
    ids=lambda text: text[:30],
)
def test_the_rest_is_refused_with_line_and_reason(body, reason):
    with pytest.raises(Refused, match=f"^line 4: .*{re.escape(reason)}"):
        compile_program(function(body))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("SEEN = []", "calls would share it"),
        ("SEEN = (1, ({},))", "calls would share it"),
        ("def f(seen=[]): pass", "calls would share it"),
        ("BIG = 'a' * 10**9", "too much gas"),
        ("WHO = context.signer", "in a function"),
        ("from os import system", "imports only"),
        ("for x in (): pass", "top level"),
        ("def emit(): pass", "defined twice"),
        ("def f(*rest): pass", "plain parameters"),
        ("def f[T](x): pass", "expected `(`"),
        ("def f(x: float): pass", "float is not"),
        ("v = Var(0)", "Var[TYPE]"),
        ("v = Var[int]('a')", "must be int"),
        ("m = Map[bool, int]()", "key is an int"),
        ("v = Var[list[int] | tuple[int]]([])", "union"),
        ("T = int" + " | int" * 3000, "64 parts"),
        ("v = Var[list[int]]([])\ndef f(): v.get().append(1)", "only a copy"),
        ("m = Map[int, list[int]]()\ndef f(): m[1][0] += 1", "only a copy"),
        ("v = Var[int](0)\ndef f(): v = 1", "hide the storage"),
        ("@export()", "no brackets"),
        ("from wayseal_contracts import *", "name what"),
        ("@cache\ndef f() -> None: pass", "decorators"),
    ],
    ids=lambda text: text[:30],
)
def test_top_level_is_declarations_only(text, reason):
    line = 2 + text.count("\n")
    with pytest.raises(Refused, match=f"^line {line}: .*{re.escape(reason)}"):
        compile_program(contract(text))


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("1 // 0", "division-by-zero"),
        ("2**255 * 2", "overflow"),
        ("[1][1]", "out-of-range"),
        ("{}['a']", "no-such-key"),
        ("'%s' % 1", "wrong-type"),
        ("sorted([1, 'a'])", "wrong-type"),
        ("{True: 1}", "wrong-type"),
        ("x + 1; x = 1", "wrong-type"),
        ("[x]; x = 1", "unassigned"),
        ("2 ** -1", "bad-value"),
        ("chr(0xD800)", "bad-value"),
        ("b'\\xed\\xa0\\x80'.decode()", "bad-value"),
        ("'\\u1c89'.isalpha()", "bad-value"),
        ("repr('\\U0001fae8')", "bad-value"),
        ("int('\\u0663')", "bad-value"),
        ("int('1' * 5000)", "bad-value"),
        ("d = {1: 1}; [d.pop(k) for k in d]", "bad-value"),
        ("x = []; x.append(x); x == x", "too-deep"),
        ("x = []; x.append(x); str(x)", "too-deep"),
        ("x = []; x.append(x); return x", "too-deep"),
        ("main()", "too-deep"),
        ("sum(main() for _ in 'a')", "too-deep"),
        ("sorted('a', key=lambda c: main())", "too-deep"),
        ("return 'a' * 70_000", "too-large"),
    ],
)
def test_errors_have_our_own_code_and_words(body, code):
    with pytest.raises(Refused) as refusal:
        run(body)
    assert refusal.value.code == code
    assert refusal.value.message.startswith("contract: " if "return" in body else "contract, line 4: ")


def test_an_error_names_the_innermost_line():
    top = "def check(n):\n    if n == 0:\n        pass\n    elif n:\n        assert n < 0, f'{n} is too much'"
    with pytest.raises(Refused, match=r"^contract, line 9: 3 is too much$"):
        run("check(3)", top)


def test_recursion_goes_a_hundred_deep():
    assert run("return down(100)", "def down(n):\n    if n == 0:\n        return 0\n    return 1 + down(n - 1)") == 100


def test_a_file_means_the_same_however_it_was_saved():
    clean = function("if True:\n    return '''a\nb''' + 'é'")
    for saved in (clean.replace("\n", "\r\n"), clean.replace("\n", "\r"), "\ufeff" + clean, clean.rstrip()):
        assert source_hash(clean_source(saved.encode())) == source_hash(clean)
    assert Sandbox().deploy(clean.replace("    ", "\t").encode()).view("main") == "a\n\tbé"
    with pytest.raises(Refused, match=r"line 5: .*tabs and spaces"):
        compile_program(clean.replace("        return", "\treturn"))
    with pytest.raises(Refused, match="save it as UTF-8"):
        compile_program(clean.encode("utf-16"))


def test_type_checkers_are_shown_the_names_that_the_vm_has():
    assert sorted(wayseal_contracts.__all__) == sorted(IMPORTS["wayseal_contracts"])
    assert Context.__annotations__.keys() == CONTEXT.keys()


def test_command_line_checks_and_runs_a_file(cli, tmp_path):
    file = tmp_path / "My Sum.py"
    file.write_bytes(
        b"\xef\xbb\xbffrom wayseal_contracts import export\r\n\r\n@export\r\n"
        b"def add(a: int, b: dict[int, bytes], c: str = '') -> tuple[int, bytes, str]:\r\n\treturn a + 1, b[7], c"
    )
    assert cli("contract", "check", file)["functions"][0].startswith("export add(a: int, b: dict[int, bytes]")
    ran = cli("contract", "run", file, "add", -5, json.dumps({"7": "00ff"}), "plain words")
    assert ran["result"] == [-4, "00ff", "plain words"]
    assert ran["gas"] > 0
    assert "a must be int, not float" in cli("contract", "run", file, "add", 1.5, "{}", fails=True)["error"]["message"]
    file.write_text("x = 1\nimport os\n")
    assert cli("contract", "check", file, fails=True)["error"]["message"].startswith("line 2: ")
