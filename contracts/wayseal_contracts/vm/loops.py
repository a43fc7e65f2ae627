"""Comprehensions, generators, and the places where something is looped over."""

from collections.abc import Callable, Iterable, Iterator

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import prices
from wayseal_contracts.vm.meter import out_of_gas
from wayseal_contracts.vm.scope import MACHINE, Code, Frame, Scope, names_in
from wayseal_contracts.vm.targets import compile_target
from wayseal_contracts.vm.values import Value, iterate, slot

_Walk = Callable[[Frame, Iterable[Value]], Iterator[Value]]


def compile_items(scope: Scope, node: Node) -> Code:
    """An expression that is only looped over, and so may give an iterator instead of a value."""
    is_lazy = node.kind == "call" or (node.kind, node.value) == ("comprehension", "generator")
    return scope.compile(node._replace(value="looped") if is_lazy else node)


def refuse_lazy(node: Node, what: str) -> None:
    if node.value != "looped":
        raise rejection(node.line, f"{what} can only be looped over; to keep its items, put it in list(...)")


def _walk(scope: Scope, element: Node, clauses: tuple[Node, ...]) -> _Walk:
    """From a `for` clause whose iterable has been compiled."""
    since = scope.price
    scope.price += prices.ITEM
    with scope.nested(clauses[0]):
        bind = compile_target(scope, clauses[0].parts[0])
        conditions, at = [], 1
        while at < len(clauses) and clauses[at].kind == "only":
            conditions.append(scope.compile(clauses[at].parts[0]))
            at += 1
        if rest := clauses[at:]:
            scope.price += 2 * prices.CONTAINER
        produce = compile_items(scope, rest[0].parts[1]) if rest else scope.compile(element)
        inner = _walk(scope, element, rest) if rest else None
    price = scope.take_price(since) + (0 if rest else scope.level // 2)

    def walk(frame: Frame, items: Iterable[Value]) -> Iterator[Value]:
        meter = frame[MACHINE]
        for item in items:
            meter.gas -= price
            if meter.gas < 0:
                raise out_of_gas()
            bind(frame, item)
            for condition in conditions:
                if not condition(frame):
                    break
            else:
                if inner:
                    yield from inner(frame, iterate(meter, produce(frame)))
                else:
                    yield produce(frame)

    return walk


def compile_comprehension(scope: Scope, node: Node) -> Code:
    if node.value not in ("list", "dict"):
        refuse_lazy(node, "a generator")
    element, clauses = node.parts[0], node.parts[1:]
    scope.price += 3 * prices.CONTAINER
    with scope.nested(node, 2):
        first = compile_items(scope, clauses[0].parts[1])
    names = [name for clause in clauses if clause.kind == "each" for name in names_in(clause.parts[0])]
    with scope.private(names), scope.nested(node, 2):
        walk = _walk(scope, element, clauses)

    def items(frame: Frame) -> Iterator[Value]:
        return walk(frame, iterate(frame[MACHINE], first(frame)))

    if node.value == "dict":
        return lambda frame: {slot(frame[MACHINE], key): value for key, value in items(frame)}
    return (lambda frame: list(items(frame))) if node.value == "list" else items
