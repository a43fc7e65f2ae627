"""Random programs in the contract language, mostly well typed, and small contracts from a few lines."""

from textwrap import dedent, indent

IMPORTS = (
    "from typing import Any; from wayseal_contracts import "
    "Map, Var, call_contract, context, emit, export, migration, sha256, verify_signature, view\n"
)


def contract(text):
    """The text is on lines 2 and up."""
    return IMPORTS + dedent(text).strip("\n") + "\n"


def function(body, top=""):
    """A contract whose entry point `main` has this body, on lines 4 and up."""
    return contract(f"@export\ndef main() -> Any:\n{indent(dedent(body).strip(), '    ')}\n{dedent(top)}")


# Capitals stand for an expression of a type: Integer, Text, bYtes, List of integers, Dict, Condition, or Anything.
_EXPRESSIONS = {
    "I": """§I + §I; §I - §I; §I * §I; §I // §I; §I % §I; §I & §I; §I | §I; §I ^ §I; -§I; ~§I; +§I; (§I); (§I);
        §I << 3; §I >> §I % 9; (§I) ** 2; -2 ** (§I % 5); §I % 7; §I // -3; §I * 3; len(§L); len(§T); len(§D); abs(§I);
        min(§I, §I); max(§L, default=0); min(§L + [1], key=lambda k: -k); sum(§L); sum(k * §I for k in §L if §C);
        (§L + [4])[-1]; xs[§I % 3]; (§D).get(§I, 0); (§T).find(§T); (§T).rfind(§T); (§T).count(§T); (§L).count(§I);
        (§I if §C else §I); (§I or §I); (§I and §I); int(§C); int(str(§I)); int(hex(§I), 16); divmod(§I, 5)[1];
        int.from_bytes((§Y)[:8], 'little', signed=True); (§I).bit_length(); pow(§I, 3, 101); ord((§T + 'z')[0]);
        twice(§I); twice(by=§I, n=§I); fib(§I % 7); (§C) + (§C); (xs + [0]).pop(); d.setdefault(§I, 2); LIMIT""",
    "T": """§T + §T; (§T) * (§I % 3); str(§A); repr(§A); f'{a}:{s!r}:{b:>6,}:{a:+05d}{{}}'; f"{xs[:2]}{s:*^7}{b:x}";
        (§T).upper(); (§T).title(); (§T).strip(); (§T).lstrip('a '); (§T)[§I:§I]; (§T)[::-1]; (§T).replace(§T, §T);
        (§T).join((§T).split()); '-'.join(str(k) for k in §L); (§Y).hex(); (§T).zfill(§I % 9); (§T).partition(' ')[2];
        (§T).removeprefix(§T); chr(§I % 300); (§T).rjust(5, '.'); max(§T, §T); (§T).encode().decode(); bin(§I);
        (§T).rsplit(',', 1)[0]; ''.join(reversed(§T)); (§T or §T)""",
    "Y": "(§T).encode(); §Y + §Y; (§Y)[1:]; (§I % 65536).to_bytes(2, 'big'); bytes(k % 256 for k in §L); bytes(2)",
    "L": """[§I, §I]; §L + §L; (§L) * 2; sorted(§L); sorted(§L, key=abs, reverse=§C); (§L)[§I:]; (§L)[::-2];
        list(range(§I % 6)); list(range(9, §I % 5, -2)); [§I for a in §L if §C]; [k + j for k in §L for j in (1, §I)];
        [*§L, §I]; list((§D).values()); list(§D); [k * v for k, v in (§D).items()]; list(reversed(§L)); list(§Y);
        [k - j for k, j in zip(§L, §L)]; [k ^ j for k, j in enumerate(§L, start=§I)]; (§L).copy(); list(tuple(§L))""",
    "D": "{§I: §I, §I: §I}; {k: §I for k in §L}; §D | §D; dict(zip(§L, §L)); (§D).copy(); dict(enumerate(§L))",
    "C": """§I < §I; §I == §I; §I >= 2; §I <= §I < §I; §T < §T; §A == §A; §A != §A; §L <= §L; not §A; §C and §C;
        §C or §C; (§C); §I in §L; §I not in §D; §T in §T; §I in range(5); §A is None; (§T).startswith((§T, 'a'));
        (§T).isdigit(); any(k > §I for k in §L); all(§L); bool(§A); isinstance(§A, (int, str)); (§I, §T) < (§I, §T)""",
    "A": "(§I); (§T); (§Y); (§L); (§D); (§C); None; (§I, §T); (§A,); [§A, §A]; {(1, §T): §A}.get((1, s)); {§T: §A}",
}
_LEAVES = {
    "I": "a; b; a; b; 0; 1; 2; -1; 7; 1_000; 0xff; 2**64; -2**63; 10**30",
    "T": r"""s; s; ''; 'a'; 'a b  c'; ' 12'; "it's"; 'x,y' 'z'; '\t\x00\\'; r'\n'; 'gr\u00fc\xdf\u2003'""",
    "Y": r"b''; b'ab'; b'\xff\0'",
    "L": "xs; xs; []; [3, -1, 2]",
    "D": "d; d; {}; {5: 1}",
    "C": "True; False; a < b",
    "A": "a; s; xs; d; None; ()",
}
_STATEMENTS = """a = §I; b = §I; s = (§T)[:30]; xs = (§L)[:9]; d = §D; a += §I; b *= §I; a //= 3; a, b = b, §I;
    a = b = §I; a, *xs = §L + [1]; (a, b), s = (§I, §I), §T; xs.append(§I); xs += (§L)[:3]; xs.insert(§I % 4, §I);
    xs.extend(range(2)); xs.sort(); xs.sort(key=lambda k: k % 3); xs.reverse(); d[§I] = §I; d.pop(§I, None);
    d.update(§D); d |= §D; xs[0] += §I; del xs[-1]; out.append(§A); out.append(§A); out.append(§A); pass;
    assert §C or a != 3, §T; b: int = §I"""
_BLOCKS = """if §C:¶; if §C:¶else:¶; if §C:¶elif §C:¶else:¶; for b in range(§I % 4):¶; for a in (§L)[:4]:¶;
    for a, b in (§D).copy().items():¶; while fuel.pop():¶"""
_TOP = """
LIMIT = 2 ** 7 - 1

def twice(n, by=2):
    return n * by

def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)
"""


def _choose(random, options):
    return random.choice(options.split(";")).strip()


def _fill(random, template, depth):
    start, *rest = template.split("§")
    for part in rest:
        kind = random.choice("ITYLDC") if random.random() < 0.004 else part[0]
        is_leaf = depth == 0 or random.random() < 0.3
        inner = _choose(random, (_LEAVES if is_leaf else _EXPRESSIONS)[kind])
        inner = _fill(random, inner, depth - 1)
        start += (f"({inner})" if kind == "C" and part[0] != "C" else inner) + part[1:]
    return start


def _block(random, depth, in_loop):
    lines = []
    for _ in range(random.randint(1, 4)):
        if depth and random.random() < 0.35:
            template = _choose(random, _BLOCKS)
            for head in template.split("¶")[:-1]:
                body = _block(random, depth - 1, in_loop or not template.startswith("if"))
                lines += [_fill(random, head, 2), indent(body, "    ")]
        elif in_loop and random.random() < 0.15:
            lines.append(_fill(random, _choose(random, "if §C: break; if §C: continue; if §C: return out"), 1))
        else:
            lines.append(_fill(random, _choose(random, _STATEMENTS), 3))
    return "\n".join(lines)


def random_program(random):
    start = "a, b, s, xs, d, out, fuel = 3, -4, 'hi', [1, 2, 3], {1: 2}, [], [0] * 99 + [1, 1, 1]"
    return function(f"{start}\n{_block(random, 2, False)}\nreturn [a, b, s, xs, list(d.items()), out]", _TOP)
