"""The left side of an assignment or a loop, and the items of lists, dicts and maps."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import operators, prices, stored
from wayseal_contracts.vm.meter import Fault
from wayseal_contracts.vm.scope import MACHINE, Binder, Code, Frame, Scope
from wayseal_contracts.vm.values import Value, collect


class Item(NamedTuple):
    owner: Code
    key: Code
    get: Callable[[Any, Any, Value], Value]
    set: Callable[[Any, Any, Value, Value], None]
    delete: Callable[[Any, Any, Value], Value]


def refuse_lost_change(scope: Scope, changed: Node) -> None:
    """Changing what was just read from storage would change only a copy, and say nothing."""
    node = changed
    while node.kind in ("index", "call", "attribute"):
        node = node.parts[0]
    if node is not changed and scope.stored(node):
        raise rejection(node.line, f"this changes only a copy; read {node.value} into a variable, then store it again")


def compile_item(scope: Scope, node: Node, *, changing: bool) -> Item:
    owner, key = node.parts
    if changing:
        refuse_lost_change(scope, owner)
    scope.price += prices.CONTAINER + prices.CONTAINER * changing
    if (table := scope.stored(owner)) and table.key:
        return Item(lambda frame: table, scope.compile(key), stored.get_row, stored.set_row, stored.delete_row)
    return Item(scope.compile(owner), scope.compile(key), operators.get_item, operators.set_item, operators.delete_item)


def compile_target(scope: Scope, node: Node) -> Binder:
    scope.price += 1
    with scope.nested(node):
        if node.kind == "name":
            slot = scope.variables[node.value]

            def bind(frame: Frame, value: Value) -> None:
                frame[slot] = value

            return bind
        if node.kind == "index":
            owner, key, _, put, _ = compile_item(scope, node, changing=True)
            return lambda frame, value: put(frame[MACHINE], owner(frame), key(frame), value)
        if node.kind in ("tuple", "list"):
            return _unpacking(scope, node)
    raise rejection(node.line, "only a name, an item, or a tuple of those can be assigned to")


def _unpacking(scope: Scope, node: Node) -> Binder:
    stars = [at for at, part in enumerate(node.parts) if part.kind == "star"]
    if len(stars) > 1:
        raise rejection(node.line, "only one target can have a *")
    binders = [compile_target(scope, part.parts[0] if part.kind == "star" else part) for part in node.parts]
    count = len(binders)
    scope.price += prices.CONTAINER + count + 2 * prices.CONTAINER * len(stars)

    def bind(frame: Frame, value: Value) -> None:
        items: Any = value if type(value) is tuple and not stars else collect(frame[MACHINE], value)
        if stars and len(items) >= count - 1:
            rest = slice(stars[0], len(items) - (count - 1 - stars[0]))
            items[rest] = [items[rest]]
        if len(items) != count:
            raise Fault("bad-value", f"cannot unpack {len(items)} values into {count} targets")
        for at, binder in enumerate(binders):
            binder(frame, items[at])

    return bind
