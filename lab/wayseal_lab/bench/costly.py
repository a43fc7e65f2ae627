"""The costliest programs that we know how to write. Each does one kind of work until its gas runs out."""

from textwrap import indent

_HEAD = """
from wayseal_contracts import Map, Var, call_contract, emit, export, sha256, verify_signature

cell = Var[list[list[int]]]([])
rows = Map[int, int]()
BIG = 2**255 - 19

def nothing():
    pass

def spin_at(depth):
    if depth:
        spin_at(depth - 1)
    while True:
        nothing()

@export
def spend(depth: int = 0) -> None:
"""

_LOOPS = {
    "empty loop": ("", "pass"),
    "calls": ("", "spin_at(depth)"),
    "wide division": ("a = BIG; b = 2**130 + 1", "a // b; a % b; a // b; a % b"),
    "bool arithmetic": ("a = True", "a + a; a < a; -a; a << a"),
    "power": ("", "3**161; 1**BIG; (-1)**BIG"),
    "modular power": ("", "pow(BIG - 5, BIG - 2, BIG)"),
    "modular inverse": ("", "pow(3**160, -1, BIG)"),
    "integer to text": ("", "str(BIG); f'{BIG:,}'; f'{BIG:0999_b}'"),
    "text to integer": ("s = str(BIG)", "int(s)"),
    "doubling text": ("s = '\\U0001f69a'", "s += s"),
    "keeping wide text": ("s = 'a' * 100_000; kept = []", "kept.append(s + '\\U0001f69a')"),
    "keeping lists": ("kept = []", "kept.append([[], [], [], [], [], [], [], []])"),
    "keeping dicts": ("kept = []", "kept.append([{'a': 1} for _ in range(100)])"),
    "keeping characters": ("s = '\\U0001f69a' * 10_000; kept = []", "kept.append(list(s))"),
    "keeping integers": ("kept = []", "kept.append(list(range(2**61, 2**61 + 10_000)))"),
    "keeping products": ("kept = []; a = 2**200", "kept += [a + i for i in range(1000)]"),
    "keeping copies of a dict": ("d = {i: i for i in range(700)}; kept = []", "kept.append(d.copy())"),
    "keeping pieces": ("s = '\\U0001f69a,' * 5000; kept = []", "kept.append(s.split(','))"),
    "keeping pairs": ("xs = [0] * 5000; kept = []", "kept.append(list(enumerate(xs, 2**200)))"),
    "keeping cycles": ("s = 'a' * 100_000", "x = [s + 'b']; x.append(x)"),
    "deep nesting": ("x = []", "x = [x]"),
    "repeating": ("", "[0] * 100_000"),
    "padding": ("", "'a'.center(100_000, '\\U0001f69a')"),
    "joining": ("xs = [''] * 10_000", "''.join(xs)"),
    "replacing": ("s = 'a' * 10_000", "s.replace('', 'b'); s.replace('a', 'bc')"),
    "splitting words": ("s = '\\xe9 ' * 5000", "s.split()"),
    "searching text": ("s = 'a' * 20_000; t = 'a' * 30 + 'ba'", "s.rfind(t); t in s"),
    "searching backwards": ("s = 'a' * 4000; t = 'ab' + 'a' * 500", "s.rfind(t)"),
    "counting": ("s = 'a' * 20_000", "s.count('a'); s.count('aa')"),
    "stripping": ("s = '\\u3000' * 20_000", "s.strip()"),
    "changing case": ("s = 'a' * 20_000", "s.title(); s.isalnum()"),
    "encoding": ("s = '\\U0001f69a' * 10_000", "s.encode().decode()"),
    "hex": ("b = bytes(10_000)", "bytes.fromhex(b.hex())"),
    "bytes to integer": ("b = bytes(10_000)", "int.from_bytes(b, 'little'); (0).to_bytes(10_000)"),
    "strided slices": ("s = '\\U0001f69a' * 10_000; xs = [0] * 1000", "s[::-1]; xs[::-1]"),
    "small slices": ("s = 'abc'", "s[1:]; s[1:]; s[1:]"),
    "indexing": ("s = 'abc'; t = (1, 2); d = {'a': 1}", "s[-1]; t[1]; d['a']"),
    "membership": ("xs = [BIG - i for i in range(5000)]", "'a' in xs; BIG + 1 in xs"),
    "comparing text": ("a = 'a' * 20_000 + '\\u0100'; b = 'a' * 20_000 + '\\U0001f69a'", "a < b"),
    "comparing shared values": ("x = [0]\nfor _ in range(30): x = [x, x]", "x == x[:]"),
    "comparing dicts": ("a = {str(i): i for i in range(2000)}; b = a.copy()", "a == b"),
    "small comparisons": ("a = 'a'; b = (1,)", "a == a; b < b; a is None; a in b"),
    "sorting": ("xs = [i * 7919 % 10_007 for i in range(10_000)]", "sorted(xs)"),
    "sorting tuples": ("xs = [(0, 'a', i * 7919 % 1009) for i in range(1000)]", "sorted(xs)"),
    "sorting little": ("xs = [1]", "sorted(xs); xs.sort(key=abs)"),
    "extremes": ("xs = [1] * 1000", "min(xs); max(1, 2)"),
    "summing": ("xs = [BIG, -BIG] * 1000", "sum(xs); all(xs)"),
    "zipping": ("xs = [1] * 1000", "list(zip(xs, xs)); list(zip())"),
    "nested generators": ("xs = [1] * 99", "sum(x for x in (x for x in (x for x in (x for x in xs for _ in 'a'))))"),
    "small generators": ("", "[x for x in ()]; any(x for x in ()); {x: x for x in ()}"),
    "unpacking": ("t = (1, 2); s = 'abc'", "a, b = t; a, *b = s; [*s, *t]"),
    "shifting a list": ("xs = [0] * 200_000", "xs.insert(0, xs.pop(0)); xs.reverse()"),
    "colliding keys": ("d = {}; k = 0", "k += 2**61 - 1; d[k] = 0"),
    "wide keys": ("d = {(BIG, 1): 0}", "d[BIG, 1]; list(d)"),
    "integer keys": ("d = {i: i for i in range(999)}", "list(d.items()); d[5] += 1; d.get(5); 5 in d"),
    "small dicts": ("d = {}", "list(d); list(d.values()); d | d; dict(d)"),
    "an emptied dict": ("d = {str(i): 0 for i in range(10_000)}\nfor k in list(d): del d[k]", "d == d; d.copy()"),
    "a drained dict": ("d = {str(i): 0 for i in range(20_000)}\nwhile len(d) > 1: d.popitem()", "d.copy(); list(d)"),
    "splitting lines": ("s = '\\U0001f69a\\n' * 5000; kept = []", "kept.append(s.splitlines())"),
    "showing": ("xs = [{1: (b'', None)}] * 500", "str(xs)"),
    "quoting": ("s = '\\0' * 10_000", "repr(s)"),
    "small texts": ("s = 'a'", "f'{s}{s}'; s + s; s.strip(); s.split(); s.startswith(s); s.replace(s, s)"),
    "hashing": ("b = bytes(100_000)", "sha256(b)"),
    "signatures": ("key = bytes.fromhex('58' + '66' * 31)", "verify_signature(key, b'', key + bytes(32))"),
    "writing": ("k = 0", "k -= 1; rows[k] = 0"),
    "writing large values": ("xs = [[]] * 10_000", "cell.set(xs)"),
    "reading large values": ("cell.set([[]] * 10_000)", "cell.get()"),
    "scanning": ("for i in range(256): rows[i] = i", "rows.scan(256)"),
    "scanning deletions": ("for i in range(200):\n  rows[i] = i; del rows[i]", "rows.scan(1)"),
    "lookups": ("", "call_contract('members', 'member', 'insurer')"),
    "colliding keys in events": ("d = {i * (2**61 - 1): 0 for i in range(1400)}", "call_contract('sink', 'take', d)"),
    "calling contracts": ("", "call_contract('sink', 'take', {})"),
}

SINK = "from wayseal_contracts import export\n@export\ndef take(table: dict[int, int]) -> None:\n    pass\n"
"""To be deployed as `sink` beside them."""

COSTLY = {name: _HEAD + indent(f"{setup}\nwhile True:\n    {body}\n", "    ") for name, (setup, body) in _LOOPS.items()}
"""Each has the entry point `spend`."""
