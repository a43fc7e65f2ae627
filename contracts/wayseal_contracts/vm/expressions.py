"""Expressions, compiled to closures that give a value."""

import re
from collections.abc import Callable
from typing import NoReturn

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import operators, prices
from wayseal_contracts.vm.arithmetic import compile_operation
from wayseal_contracts.vm.calls import compile_call
from wayseal_contracts.vm.chain import CONTEXT
from wayseal_contracts.vm.functions import FUNCTIONS
from wayseal_contracts.vm.loops import compile_comprehension, compile_items
from wayseal_contracts.vm.meter import Fault
from wayseal_contracts.vm.operators import ORDERINGS
from wayseal_contracts.vm.scope import MACHINE, Code, Frame, Scope
from wayseal_contracts.vm.stored import has_row
from wayseal_contracts.vm.targets import compile_item
from wayseal_contracts.vm.values import INTEGERS, Unassigned, Value, as_text, bounded, collect, show, slot, wrong_type


def _constant(scope: Scope, node: Node) -> Code:
    value = node.value
    return lambda frame: value


def _name(scope: Scope, node: Node) -> Code:
    name, at = node.value, scope.slot(node)
    if at is None:
        if stored := scope.stored(node):
            use = f"{name}[key], {name}.get(key) or {name}.scan(limit)" if stored.key else f"{name}.get()"
            raise rejection(node.line, f"{name} is storage, not a value; read it with {use}")
        known = name in scope.module or name in FUNCTIONS
        raise rejection(node.line, f"{name} is not a value" if known else f"{name} is not defined")

    def load(frame: Frame) -> Value:
        value = frame[at]
        if value is Unassigned:
            raise Fault("unassigned", f"{name} has no value yet")
        return value

    return load


def _binary(scope: Scope, node: Node) -> Code:
    return compile_operation(scope, node.value, operators.calculate, *node.parts)


def _unary(scope: Scope, node: Node) -> Code:
    symbol, operand = node.value, scope.compile(node.parts[0])
    if symbol == "not":
        return lambda frame: not operand(frame)
    scope.price += prices.OPERATOR

    def run(frame: Frame) -> int:
        if type(number := operand(frame)) not in INTEGERS:
            raise wrong_type(f"use {symbol} on", number)
        return bounded(-number if symbol == "-" else +number if symbol == "+" else -number - 1)

    return run


def _logic(scope: Scope, node: Node) -> Code:
    operands, stops_at = [scope.compile(part) for part in node.parts], node.value == "or"
    scope.price += len(operands)

    def run(frame: Frame) -> Value:
        for operand in operands:
            if (not (value := operand(frame))) is not stops_at:
                break
        return value

    return run


def _compare(scope: Scope, node: Node) -> Code:
    symbols, left, last = node.value, node.parts[0], node.parts[-1]
    for symbol, right in zip(symbols, node.parts[1:], strict=True):
        if symbol.startswith("is") and (right.kind, right.value) != ("constant", None):
            raise rejection(node.line, "`is` compares only with None; use ==")
    if len(symbols) == 1 and symbols[0] in ORDERINGS:
        return compile_operation(scope, symbols[0], operators.compare, left, last)
    if len(symbols) == 1 and symbols[0].endswith("in") and (table := scope.stored(last)) and table.key:
        key, wanted = scope.compile(left), symbols[0] == "in"
        return lambda frame: has_row(frame[MACHINE], table, key(frame)) is wanted
    first, *codes = [scope.compile(part) for part in node.parts[:-1]]
    codes.append(compile_items(scope, last) if symbols[-1].endswith("in") else scope.compile(last))
    steps = [*zip(symbols, codes, strict=True)]
    scope.price += prices.CONTAINER * len(steps)

    def run(frame: Frame) -> bool:
        before = first(frame)
        for symbol, code in steps:
            after = code(frame)
            if not operators.compare(frame[MACHINE], symbol, before, after):
                return False
            before = after
        return True

    return run


def _comparison(scope: Scope, node: Node) -> Code:
    # `in` draws from a generator two calls down.
    with scope.nested(node, 2 * node.value[-1].endswith("in")):
        return _compare(scope, node)


def _choice(scope: Scope, node: Node) -> Code:
    condition, then, otherwise = map(scope.compile, node.parts)
    return lambda frame: then(frame) if condition(frame) else otherwise(frame)


def _sequence(scope: Scope, node: Node) -> Code:
    parts, is_tuple = [], node.kind == "tuple"
    for part in node.parts:
        is_spread = part.kind == "star"
        with scope.nested(part, is_spread):
            parts.append((compile_items(scope, part.parts[0]) if is_spread else scope.compile(part), is_spread))
        scope.price += 1 + 2 * prices.CONTAINER * is_spread
    # A list that is kept costs the host's collector more than it cost to make.
    scope.price += prices.CONTAINER * (2 if is_tuple else 3)

    def run(frame: Frame) -> Value:
        items = []
        for code, is_spread in parts:
            if is_spread:
                items += collect(frame[MACHINE], code(frame))
            else:
                items.append(code(frame))
        return tuple(items) if is_tuple else items

    return run


def _dict(scope: Scope, node: Node) -> Code:
    codes = [scope.compile(part) for part in node.parts]
    pairs = [*zip(codes[::2], codes[1::2], strict=True)]
    scope.price += prices.CONTAINER * (1 + len(pairs))

    def run(frame: Frame) -> Value:
        table = {}
        for key, value in pairs:
            held = slot(frame[MACHINE], key(frame))
            table[held] = value(frame)
        return table

    return run


def _index(scope: Scope, node: Node) -> Code:
    owner, key, get, _, _ = compile_item(scope, node, changing=False)

    def run(frame: Frame) -> Value:
        items, at = owner(frame), key(frame)
        if type(items) is list and type(at) is int and 0 <= at < len(items):
            return items[at]
        return get(frame[MACHINE], items, at)

    return run


def _slice(scope: Scope, node: Node) -> Code:
    owner, start, stop, step = map(scope.compile, node.parts)
    scope.price += 2 * prices.NATIVE
    return lambda frame: operators.get_slice(frame[MACHINE], owner(frame), start(frame), stop(frame), step(frame))


def _attribute(scope: Scope, node: Node) -> Code:
    if scope.global_name(node.parts[0]) != "context":
        raise rejection(node.line, f"values have no attributes, so .{node.value} can only be a method that is called")
    if "context" not in scope.module.imported or not scope.in_function:
        raise rejection(node.line, "context must be imported from wayseal_contracts, and used in a function")
    if node.value not in CONTEXT:
        raise rejection(node.line, f"context has no {node.value}; it has {', '.join(CONTEXT)}")
    read = CONTEXT[node.value]
    scope.price += prices.CONTAINER
    return lambda frame: read(frame[MACHINE])


def _field(scope: Scope, node: Node) -> Code:
    (conversion, layout), inside = node.value, scope.compile(node.parts[0])
    width = max(map(int, re.findall("[0-9]+", layout)), default=0)
    scope.price += prices.CONTAINER + (2 * prices.CONVERSION + width // 4 if layout else 0)

    def run(frame: Frame) -> str:
        value = inside(frame)
        if conversion or not layout:
            value = (show if conversion == "r" else as_text)(frame[MACHINE], value)
        if type(value) is str:
            frame[MACHINE].charge_copy(value, len(value))
        try:
            return format(value, layout)
        except (TypeError, ValueError):
            raise wrong_type(f"use the format {layout} on", value) from None

    return run


def _fstring(scope: Scope, node: Node) -> Code:
    parts = [scope.compile(part) for part in node.parts]
    scope.price += prices.NATIVE + len(parts)

    def run(frame: Frame) -> str:
        texts = []
        for part in parts:
            texts.append(part(frame))
        frame[MACHINE].charge_copy("", sum(map(len, texts)))
        return "".join(texts)

    return run


def _misplaced(scope: Scope, node: Node) -> NoReturn:
    what = {"lambda": "a lambda can only be the key of sorted, sort, min or max", "star": "* cannot stand here"}
    raise rejection(node.line, what.get(node.kind, "this is not a value"))


EXPRESSIONS: dict[str, Callable[[Scope, Node], Code]] = {
    "constant": _constant,
    "name": _name,
    "binary": _binary,
    "unary": _unary,
    "logic": _logic,
    "compare": _comparison,
    "choice": _choice,
    "list": _sequence,
    "tuple": _sequence,
    "dict": _dict,
    "comprehension": compile_comprehension,
    "index": _index,
    "slice": _slice,
    "attribute": _attribute,
    "call": compile_call,
    "field": _field,
    "fstring": _fstring,
    **dict.fromkeys(("lambda", "star", "keyword", "..."), _misplaced),
}
