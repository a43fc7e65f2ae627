"""From tokens to the syntax tree that gas is priced on. Whatever has no rule here is refused.

| Kind | `value` | `parts` |
|---|---|---|
| constant, name | the constant, the name | |
| fstring; field | ; conversion and format | constants and fields; the expression |
| list, tuple, dict; star | | items, or keys and values in turn; the iterable |
| comprehension | list, dict or generator | the element (for a dict, a tuple), then `each` and `only` clauses |
| each; only | | target, iterable; condition |
| unary, binary, logic, compare | the operator, or for compare all of them | operands |
| choice | | condition, then, otherwise |
| attribute; index; slice | the name; ; | owner; owner, key; owner, start, stop, step |
| call; keyword; lambda | ; its name; its parameter | callee, arguments; expression; expression |
| assign; update; declare | ; the operator; | targets, then the value; target, value; annotation, assign |
| if; while; for | | conditions and blocks in turn, then any else; condition, block; target, iterable, block |
| block, return, assert, del, do, break, continue, pass | | what follows the keyword |
| import | the module | names |
| def; parameter | name and decorator; its name | parameters, result, block; annotation, default |
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from wayseal_contracts.language.tokens import Field, Token, rejection, tokenize
from wayseal_protocol.errors import Refused

_MAX_NESTING = 40


class Node(NamedTuple):
    kind: str
    line: int
    value: Any = None
    parts: tuple["Node", ...] = ()


ABSENT = Node("absent", 0)

_OR, _AND, _NOT, _COMPARISON, _UNARY = 1, 2, 3, 4, 11
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not", "is")
_ARITHMETIC = {"|": 5, "^": 6, "&": 7, "<<": 8, ">>": 8, "+": 9, "-": 9, "*": 10, "//": 10, "%": 10, "**": 12}
_BINDING = {"or": _OR, "and": _AND} | dict.fromkeys(_COMPARISONS, _COMPARISON) | _ARITHMETIC
_UPDATES = {operator + "=": operator for operator in _ARITHMETIC}
_LIST_ENDS = ("NEWLINE", "END", ";", "=", ":", "in", ")", "]")
_LEFT_OUT = {
    **dict.fromkeys(("/", "/="), "contracts have no floats; divide with //"),
    **dict.fromkeys(("try", "except", "finally"), "a contract cannot catch errors: any error fails the whole call"),
    **dict.fromkeys(("global", "nonlocal"), "only a Var or a Map keeps a value between calls"),
    **{word: f"contracts have no `{word}`" for word in ("class", "with", "yield", "async", "await", ":=", "as")},
    "raise": "contracts have no `raise`; fail with `assert condition, message`",
    "import": "a contract imports only with `from wayseal_contracts import ...`",
    "INDENT": "this line is indented for no reason",
}
_DESCRIPTIONS = {
    "NEWLINE": "the end of the line",
    "END": "the end",
    "DEDENT": "the end of the block",
    "INDENT": "an indented block",
    "NAME": "a name",
    "CONSTANT": "a literal",
    "FSTRING": "an f-string",
}


class _Parser:
    def __init__(self, tokens: list[Token], nesting: int = 0) -> None:
        self._rest = iter(tokens)
        self.token = next(self._rest)
        self._nesting = nesting

    def take(self) -> Token:
        token = self.token
        self.token = next(self._rest, token)
        return token

    def accept(self, kind: str) -> bool:
        return self.token.kind == kind and bool(self.take())

    def expect(self, kind: str) -> Token:
        if self.token.kind != kind:
            raise self.unexpected(_DESCRIPTIONS.get(kind, f"`{kind}`"))
        return self.take()

    def unexpected(self, wanted: str) -> Refused:
        kind, line, _ = self.token
        return rejection(line, _LEFT_OUT.get(kind) or f"expected {wanted}, not {_DESCRIPTIONS.get(kind, f'`{kind}`')}")

    def descend(self) -> None:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            raise rejection(self.token.line, "this is nested too deeply; give a part of it a name")

    def separated(self, item: Callable[[], Node], end: str) -> list[Node]:
        items = []
        while self.token.kind != end:
            items.append(item())
            if not self.accept(","):
                break
        self.expect(end)
        return items

    def statements(self, end: str) -> list[Node]:
        statements = []
        while not self.accept(end):
            if self.token.kind in ("if", "while", "for"):
                statements.append(self.compound())
            elif self.token.kind in ("def", "@"):
                statements.append(self.function())
            else:
                statements += self.separated_statements()
        return statements

    def separated_statements(self) -> list[Node]:
        statements = [self.simple()]
        while self.accept(";") and self.token.kind != "NEWLINE":
            statements.append(self.simple())
        self.expect("NEWLINE")
        return statements

    def block(self) -> Node:
        line = self.expect(":").line
        self.descend()
        if self.accept("NEWLINE"):
            self.expect("INDENT")
            statements = self.statements("DEDENT")
        else:
            statements = self.separated_statements()
        self._nesting -= 1
        return Node("block", line, None, tuple(statements))

    def compound(self) -> Node:
        kind, line, _ = self.take()
        parts = [*self.loop_head(self.expressions)] if kind == "for" else [self.expression()]
        parts.append(self.block())
        while kind == "if" and self.accept("elif"):
            parts += [self.expression(), self.block()]
        if self.token.kind == "else":
            if kind != "if":
                raise rejection(self.token.line, "a contract's loops have no `else`")
            self.take()
            parts.append(self.block())
        return Node(kind, line, None, tuple(parts))

    def loop_head(self, iterable: Callable[[], Node]) -> tuple[Node, Node]:
        target = self.expressions(_COMPARISON + 1)
        self.expect("in")
        return target, iterable()

    def function(self) -> Node:
        decorator = None
        if self.accept("@"):
            decorator = self.expect("NAME").value
            if self.token.kind == "(":
                raise rejection(self.token.line, f"write @{decorator} with no brackets")
            self.expect("NEWLINE")
        line, name = self.expect("def").line, self.expect("NAME").value
        self.expect("(")
        parameters = self.separated(self.parameter, ")")
        result = self.expression() if self.accept("->") else ABSENT
        return Node("def", line, (name, decorator), (*parameters, result, self.block()))

    def parameter(self) -> Node:
        if self.token.kind in ("*", "**", "/"):
            raise rejection(self.token.line, f"a contract's functions have plain parameters, with no {self.token.kind}")
        _, line, name = self.expect("NAME")
        annotation = self.expression() if self.accept(":") else ABSENT
        return Node("parameter", line, name, (annotation, self.expression() if self.accept("=") else ABSENT))

    def name(self) -> Node:
        _, line, name = self.expect("NAME")
        return Node("name", line, name)

    def simple(self) -> Node:
        kind, line, _ = self.token
        if kind not in ("pass", "break", "continue", "return", "assert", "del", "from"):
            return self.assignment()
        self.take()
        parts = []
        if kind == "from":
            module = self.expect("NAME").value
            self.expect("import")
            if self.token.kind == "*":
                raise rejection(line, "name what the contract imports, as in `from wayseal_contracts import export`")
            parts = self.separated(self.name, ")") if self.accept("(") else [self.name()]
            while self.accept(","):
                parts.append(self.name())
            return Node("import", line, module, tuple(parts))
        if kind == "assert":
            parts = [self.expression(), *([self.expression()] if self.accept(",") else [])]
        elif kind == "del" or (kind == "return" and self.token.kind not in ("NEWLINE", ";")):
            parts = [self.expressions()]
        return Node(kind, line, None, tuple(parts))

    def assignment(self) -> Node:
        line, parts = self.token.line, [self.expressions()]
        if self.token.kind in _UPDATES:
            return Node("update", line, _UPDATES[self.take().kind], (parts[0], self.expressions()))
        if parts[0].kind == "name" and self.accept(":"):
            annotation = self.expression()
            self.expect("=")
            return Node("declare", line, None, (annotation, Node("assign", line, None, (parts[0], self.expressions()))))
        while self.accept("="):
            parts.append(self.expressions())
        return Node("assign" if len(parts) > 1 else "do", line, None, tuple(parts))

    def item(self, binding: int = 0) -> Node:
        if self.token.kind == "*":
            return Node("star", self.take().line, None, (self.expression(_COMPARISON + 1),))
        return self.expression(binding)

    def expressions(self, binding: int = 0, first: Node | None = None) -> Node:
        """One expression, or a tuple with no brackets of its own."""
        items = [first or self.item(binding)]
        if self.token.kind != ",":
            return items[0]
        while self.accept(",") and self.token.kind not in _LIST_ENDS:
            items.append(self.item(binding))
        return Node("tuple", items[0].line, None, tuple(items))

    def expression(self, binding: int = 0) -> Node:
        """The longest expression whose operators bind at least that tightly."""
        self.descend()
        kind, line, _ = self.token
        if kind in ("-", "+", "~") or (kind == "not" and binding <= _NOT):
            left = Node("unary", line, self.take().kind, (self.expression(_NOT if kind == "not" else _UNARY),))
        elif kind == "lambda" and not binding:
            self.take()
            name = self.expect("NAME").value
            self.expect(":")
            left = Node("lambda", line, name, (self.expression(),))
        else:
            left = self.trailers(self.atom())
        while (strength := _BINDING.get(kind := self.token.kind, -1)) >= binding:
            if strength in (_OR, _AND, _COMPARISON):
                operators, operands = [], [left]
                while _BINDING.get(self.token.kind) == strength:
                    operators.append(self.operator())
                    operands.append(self.expression(strength + 1))
                is_logic = strength != _COMPARISON
                left = Node("logic" if is_logic else "compare", line, kind if is_logic else operators, tuple(operands))
            else:
                self.take()
                left = Node("binary", line, kind, (left, self.expression(_UNARY if kind == "**" else strength + 1)))
        if not binding and self.accept("if"):
            condition = self.expression(_OR)
            self.expect("else")
            left = Node("choice", line, None, (condition, left, self.expression()))
        self._nesting -= 1
        return left

    def operator(self) -> str:
        kind = self.take().kind
        if kind == "not":
            return "not " + self.expect("in").kind
        return "is not" if kind == "is" and self.accept("not") else kind

    def trailers(self, node: Node) -> Node:
        while self.token.kind in (".", "(", "["):
            kind, line, _ = self.take()
            if kind == ".":
                node = Node("attribute", line, self.expect("NAME").value, (node,))
            elif kind == "(":
                arguments = self.separated(self.argument, ")")
                if len(arguments) > 1 and any(each.kind == "bare" for each in arguments):
                    raise rejection(line, "a generator needs brackets of its own beside other arguments")
                arguments = [each.parts[0] if each.kind == "bare" else each for each in arguments]
                node = Node("call", line, None, (node, *arguments))
            else:
                node = self.subscript(node, line)
        return node

    def argument(self) -> Node:
        node = self.expression()
        if node.kind == "name" and self.accept("="):
            return Node("keyword", node.line, node.value, (self.expression(),))
        return Node("bare", node.line, None, (self.clauses("generator", node),)) if self.token.kind == "for" else node

    def subscript(self, owner: Node, line: int) -> Node:
        omitted = Node("constant", line)
        bounds = [omitted if self.token.kind == ":" else self.expression()]
        while len(bounds) < 3 and self.accept(":"):
            bounds.append(omitted if self.token.kind in (":", "]") else self.expression())
        if len(bounds) > 1:
            node = Node("slice", line, None, (owner, *bounds, omitted)[:4])
        else:
            node = Node("index", line, None, (owner, self.expressions(first=bounds[0])))
        self.expect("]")
        return node

    def clauses(self, kind: str, element: Node) -> Node:
        parts = [element]
        while self.token.kind in ("for", "if"):
            word, line, _ = self.take()
            if word == "for":
                parts.append(Node("each", line, None, self.loop_head(lambda: self.expression(_OR))))
            else:
                parts.append(Node("only", line, None, (self.expression(_OR),)))
        return Node("comprehension", element.line, kind, tuple(parts))

    def pair(self) -> Node:
        key = self.expression()
        if self.token.kind in (",", "}", "for"):
            raise rejection(key.line, "contracts have no sets, whose order differs between hosts; use a dict or a list")
        self.expect(":")
        return Node("tuple", key.line, None, (key, self.expression()))

    def atom(self) -> Node:
        kind, line, value = self.token
        if kind == "FSTRING" or (kind == "CONSTANT" and isinstance(value, str | bytes)):
            return self.strings()
        if kind not in ("NAME", "CONSTANT", "...", "(", "[", "{"):
            raise self.unexpected("a value")
        self.take()
        if kind in ("NAME", "CONSTANT", "..."):
            return Node(kind.lower(), line, value)
        display, end = {"(": ("tuple", ")"), "[": ("list", "]"), "{": ("dict", "}")}[kind]
        if self.accept(end):
            return Node(display, line)
        item = self.pair if kind == "{" else self.item
        items = [item()]
        if self.token.kind == "for" or (kind == "(" and self.token.kind != ","):
            node = self.clauses("generator" if kind == "(" else display, items[0]) if self.token.kind == "for" else None
            self.expect(end)
            return node or items[0]
        if self.accept(","):
            items += self.separated(item, end)
        else:
            self.expect(end)
        return Node(
            display, line, None, tuple([part for each in items for part in each.parts] if kind == "{" else items)
        )

    def strings(self) -> Node:
        line, pieces = self.token.line, list[Any]()
        while self.token.kind == "FSTRING" or (
            self.token.kind == "CONSTANT" and type(self.token.value) in (str, bytes)
        ):
            kind, _, value = self.take()
            pieces += (value or [""]) if kind == "FSTRING" else [value]
        kinds = {type(piece) for piece in pieces}
        if bytes in kinds and len(kinds) > 1:
            raise rejection(line, "bytes and text cannot be written as one literal")
        if Field not in kinds:
            return Node("constant", line, pieces[0][:0].join(pieces))
        parts = []
        for piece in pieces:
            if isinstance(piece, Field):
                inner = _Parser(piece.tokens, self._nesting)
                parts.append(Node("field", line, (piece.conversion, piece.format), (inner.expression(),)))
                inner.expect("END")
            else:
                parts.append(Node("constant", line, piece))
        return Node("fstring", line, None, tuple(parts))


def parse(source: str) -> list[Node]:
    return _Parser(tokenize(source)).statements("END")
