"""From a contract's text to tokens. Character classes are spelled out: no Unicode table is consulted."""

import re
from typing import Any, NamedTuple

from wayseal_protocol.deployment import INTEGER_BITS
from wayseal_protocol.errors import Refused

MAX_TOKENS = 12_000
MAX_NAME_CHARACTERS = 64


class Token(NamedTuple):
    kind: str
    """NAME, CONSTANT, FSTRING, NEWLINE, INDENT, DEDENT or END; for a keyword or an operator, its own text."""
    line: int
    value: Any = None
    """An f-string's is a list of texts and `Field`s."""


class Field(NamedTuple):
    tokens: list[Token]
    conversion: str
    format: str


def rejection(line: int, reason: str) -> Refused:
    return Refused("bad-contract", f"line {line}: {reason}")


_CONSTANTS = {"None": None, "True": True, "False": False}
_KEYWORDS = re.compile(
    "and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|"
    "lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield"
)
_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n)*(?:
      (?P<string>(?P<prefix>[rR][bBfF]?|[bBfF][rR]?|)(?P<body>
         "{3}(?:[^"\\]|\\.|"(?!""))*"{3} | '{3}(?:[^'\\]|\\.|'(?!''))*'{3}
        |"(?!"")(?:[^"\\\n]|\\.)*" | '(?!'')(?:[^'\\\n]|\\.)*'))
    | (?P<name>[A-Za-z_][A-Za-z0-9_]*)
    | (?P<number>\.?[0-9][0-9A-Za-z_.]*)
    | (?P<operator>\.\.\.|->|:=|(?:\*\*|//|<<|>>|[-+*/%&|^<>=!])=|\*\*|//|<<|>>|[-+*/%&|^<>=~@.,:;()\[\]{}])
    | (?P<newline>(?:\#[^\n]*)?\n(?:[ \t]*(?:\#[^\n]*)?\n)*(?P<indent>[ \t]*))
    | (?P<other>.|\Z))""",
    re.VERBOSE | re.DOTALL,
)
# Controls, and the marks that reorder text on screen: reviewers must see the program that runs.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|.|\Z)", re.DOTALL)
_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_FSTRING_PART = re.compile(r"(\{\{|\}\})|\{([^{}\\#\n]*)\}|([^{}]+)|.")
_FIELD_PART = re.compile(r"""'[^']*'|"[^"]*"|!=|.""")
_FIELD_END = re.compile(r"(?:!([rs]))?(?::((?:.?[<>^])?[-+ ]?0?[0-9]{0,3}[,_]?[bdosxX]?))?")


def is_character(code: int) -> bool:
    return 0 <= code < 0xD800 or 0xDFFF < code <= 0x10FFFF


def _unescape(text: str, prefix: str, line: int) -> str:
    def replace(match: re.Match[str]) -> str:
        escape = match[1]
        if escape in _ESCAPES:
            return _ESCAPES[escape]
        if "0" <= escape[:1] <= "7":
            if (code := int(escape, 8)) < 256:
                return chr(code)
        elif len(escape) > 1 and (escape[0] == "x" or "b" not in prefix) and is_character(code := int(escape[1:], 16)):
            return chr(code)
        raise rejection(line, f"\\{escape} is not an escape that contracts have")

    return text if "r" in prefix else _ESCAPE.sub(replace, text)


def _integer(text: str, line: int) -> int:
    try:
        if len(text) <= 2 * INTEGER_BITS and (value := int(text, 0)).bit_length() <= INTEGER_BITS:
            return value
    except ValueError:
        raise rejection(line, f"{text} is not an integer; contracts have no floats, so count in small units") from None
    raise rejection(line, f"an integer has at most {INTEGER_BITS} bits")


class _Scanner:
    def __init__(self) -> None:
        self._count = 0

    def _spend(self, line: int) -> None:
        self._count += 1
        if self._count > MAX_TOKENS:
            raise rejection(line, f"a contract has at most {MAX_TOKENS:,} tokens")

    def scan(self, text: str, line: int) -> list[Token]:
        tokens: list[Token] = []
        indents, brackets = [""], list[Token]()
        for match in _TOKEN.finditer(text):
            self._spend(line)
            kind = match.lastgroup or ""
            word = match[kind]
            if kind == "name":
                if len(word) > MAX_NAME_CHARACTERS or word.startswith("__") != (word == "__future__"):
                    raise rejection(line, f"a name has at most {MAX_NAME_CHARACTERS} characters and no leading __")
                if word in _CONSTANTS:
                    tokens.append(Token("CONSTANT", line, _CONSTANTS[word]))
                else:
                    tokens.append(Token(word if _KEYWORDS.fullmatch(word) else "NAME", line, word))
            elif kind == "operator":
                tokens.append(Token(word, line, word))
                if word in "([{":
                    brackets.append(tokens[-1])
                elif word in ")]}" and brackets:
                    brackets.pop()
            elif kind == "number":
                tokens.append(Token("CONSTANT", line, _integer(word, line)))
            elif kind == "string":
                tokens.append(self._string(match["prefix"].lower(), match["body"], line))
            elif kind == "newline":
                if text.startswith("\\", match.end()):
                    raise rejection(line + match[0].count("\n"), "a line cannot start with a backslash")
                if not brackets:
                    tokens += [Token("NEWLINE", line)] if tokens else []
                    tokens += _indentation(indents, match["indent"], line + match[0].count("\n"))
            elif word:
                raise rejection(line, "a string is not closed" if word in "'\"" else f"{word!a} cannot stand here")
            line += match[0].count("\n")
        if brackets:
            raise rejection(brackets[-1].line, f"{brackets[-1].kind} is not closed")
        return [*tokens, Token("END", line)]

    def _string(self, prefix: str, body: str, line: int) -> Token:
        text = body[3:-3] if body[:3] in ('"""', "'''") else body[1:-1]
        if "f" in prefix:
            parts = [self._fstring_part(match, prefix, line) for match in _FSTRING_PART.finditer(text)]
            return Token("FSTRING", line, parts)
        if "b" not in prefix:
            return Token("CONSTANT", line, _unescape(text, prefix, line))
        if not text.isascii():
            raise rejection(line, "a bytes literal holds only ASCII")
        return Token("CONSTANT", line, _unescape(text, prefix, line).encode("latin-1"))

    def _fstring_part(self, match: re.Match[str], prefix: str, line: int) -> str | Field:
        self._spend(line)
        brace, field, text = match.groups()
        if brace or text:
            return brace[0] if brace else _unescape(text, prefix, line)
        if field is None:
            raise rejection(line, "an f-string's field holds no braces, backslashes, # or quotes like the outer ones")
        depth, end = 0, len(field)
        for part in _FIELD_PART.finditer(field):
            depth += (part[0] in "([") - (part[0] in ")]")
            if depth == 0 and part[0] in ("!", ":"):
                end = part.start()
                break
        if not (rest := _FIELD_END.fullmatch(field, end)):
            raise rejection(line, f"{field[end:][:32]} is not a format that contracts have")
        return Field(self.scan(field[:end], line), rest[1] or "", rest[2] or "")


def _indentation(indents: list[str], indent: str, line: int) -> list[Token]:
    if indent in indents:
        closed = len(indents) - 1 - indents.index(indent)
        del indents[len(indents) - closed :]
        return [Token("DEDENT", line)] * closed
    if not indent.startswith(indents[-1]):
        raise rejection(line, "the indentation matches no outer line's, or mixes tabs and spaces differently")
    indents.append(indent)
    return [Token("INDENT", line)]


def tokenize(source: str) -> list[Token]:
    """`source` has been through `clean_source`."""
    if hidden := _HIDDEN.search(source):
        line = source.count("\n", 0, hidden.start()) + 1
        raise rejection(line, f"the invisible character U+{ord(hidden[0]):04X} must be written as an escape")
    return _Scanner().scan("\n" + source, 0)
