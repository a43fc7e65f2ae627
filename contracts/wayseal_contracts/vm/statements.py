"""Statements, compiled to closures that give None, or a signal to leave the block."""

from collections.abc import Callable
from typing import NoReturn

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import operators, prices
from wayseal_contracts.vm.arithmetic import compile_operation
from wayseal_contracts.vm.boundary import shape_of
from wayseal_contracts.vm.expressions import EXPRESSIONS
from wayseal_contracts.vm.loops import compile_items
from wayseal_contracts.vm.meter import Fault, out_of_gas
from wayseal_contracts.vm.scope import MACHINE, RESULT, Code, Frame, Scope, names_in
from wayseal_contracts.vm.targets import compile_item, compile_target
from wayseal_contracts.vm.values import as_text, iterate

_BREAK, _CONTINUE, _RETURN = 1, 2, 3
_MAX_MESSAGE_CHARACTERS = 500

_Step = tuple[int, Code, int]
"""The slot that takes the code's value, or 0 where that is a signal; the code; and its line."""


def assigned_in(statement: Node) -> list[Node]:
    """The names that make a function's variables."""
    kind, parts = statement.kind, statement.parts
    targets = parts[:-1] if kind == "assign" else parts[:1] if kind in ("update", "for") else ()
    names = [Node("name", statement.line, name) for target in targets for name in names_in(target)]
    for part in parts if kind in ("block", "if", "while", "for", "declare") else ():
        names += assigned_in(part)
    return names


def _step(scope: Scope, statement: Node) -> _Step:
    """Most statements only put a value somewhere, which whoever runs the step does without another call."""
    kind, line, symbol, parts = statement
    if kind == "declare":
        shape_of(parts[0], scope.module.aliases, is_checked=False)
        return _step(scope, parts[1])
    scope.price += 1
    if kind == "do":
        return scope.allot(), scope.compile(parts[0]), line
    if kind == "assign" and len(parts) == 2 and parts[0].kind == "name":
        return scope.variables[parts[0].value], scope.compile(parts[1]), line
    if kind == "update" and parts[0].kind == "name":
        with scope.nested(statement):
            return scope.variables[parts[0].value], compile_operation(scope, symbol, operators.update, *parts), line
    return 0, scope.compile(statement), line


def _block(scope: Scope, node: Node) -> Code:
    """`value` is what each entry costs on top."""
    since = scope.price
    steps = []
    for statement in node.parts:
        steps.append(_step(scope, statement))
    price, first_line = prices.BLOCK + scope.take_price(since) + (node.value or 0), node.line

    def run(frame: Frame) -> object:
        meter = frame[MACHINE]
        meter.gas = left = meter.gas - price
        if left < 0:
            raise out_of_gas().at(first_line)
        for slot, code, line in steps:
            try:
                if slot:
                    frame[slot] = code(frame)
                elif signal := code(frame):
                    return signal
            except Fault as fault:
                fault.at(line)
                raise
        return None

    return run


def _assign(scope: Scope, node: Node) -> Code:
    *targets, source = node.parts
    is_unpacked = len(targets) == 1 and targets[0].kind in ("tuple", "list")
    with scope.nested(node, 3):
        value = compile_items(scope, source) if is_unpacked else scope.compile(source)
    binders = [compile_target(scope, target) for target in targets]
    scope.price += len(binders)

    def run(frame: Frame) -> None:
        result = value(frame)
        for bind in binders:
            bind(frame, result)

    return run


def _update(scope: Scope, node: Node) -> Code:
    symbol, (target, source) = node.value, node.parts
    if target.kind != "index":
        raise rejection(node.line, f"{symbol}= changes only a name or an item")
    (owner, key, get, put, _), value = compile_item(scope, target, changing=True), scope.compile(source)
    scope.price += 2 * prices.CONTAINER

    def run(frame: Frame) -> None:
        meter, items, at = frame[MACHINE], owner(frame), key(frame)
        put(meter, items, at, operators.update(meter, symbol, get(meter, items, at), value(frame)))

    return run


def _delete(scope: Scope, node: Node) -> Code:
    if node.parts[0].kind != "index":
        raise rejection(node.line, "del removes one item of a list, dict or map")
    owner, key, _, _, delete = compile_item(scope, node.parts[0], changing=True)
    scope.price += prices.CONTAINER

    def run(frame: Frame) -> None:
        delete(frame[MACHINE], owner(frame), key(frame))

    return run


def _if(scope: Scope, node: Node) -> Code:
    """A branch of one statement has no block of its own: the dearest such is paid for with the conditions."""
    branches, dearest = [], 0
    parts = [*node.parts[:-1], None, node.parts[-1]] if len(node.parts) % 2 else [*node.parts]
    for test, block in zip(parts[::2], parts[1::2], strict=True):
        assert block
        condition, since = test and scope.compile(test), scope.price + 1
        scope.price = since
        step = _step(scope, block.parts[0]) if len(block.parts) == 1 else (0, scope.compile(block), block.line)
        dearest = max(dearest, scope.take_price(since))
        branches.append((condition, (test or block).line, step))
    scope.price += dearest

    def run(frame: Frame) -> object:
        for condition, line, step in branches:
            try:
                if condition is None or condition(frame):
                    slot, code, line = step
                    if not slot:
                        return code(frame)
                    frame[slot] = code(frame)
                    return None
            except Fault as fault:
                fault.at(line)
                raise
        return None

    return run


def _loop_body(scope: Scope, block: Node, price: int) -> Code:
    outer, scope.in_loop = scope.in_loop, True
    body = scope.compile(block._replace(value=price))
    scope.in_loop = outer
    return body


def _while(scope: Scope, node: Node) -> Code:
    since = scope.price
    condition = scope.compile(node.parts[0])
    body = _loop_body(scope, node.parts[1], scope.price - since)

    def run(frame: Frame) -> int | None:
        while condition(frame):
            if (signal := body(frame)) and signal != _CONTINUE:
                return None if signal == _BREAK else _RETURN
        return None

    return run


def _for(scope: Scope, node: Node) -> Code:
    target, source, block = node.parts
    items = compile_items(scope, source)
    scope.price += prices.CONTAINER
    since = scope.price
    slot = scope.variables[target.value] if target.kind == "name" else None
    bind = compile_target(scope, target)
    body = _loop_body(scope, block, scope.take_price(since))

    def run(frame: Frame) -> int | None:
        for item in iterate(frame[MACHINE], items(frame)):
            if slot is None:
                bind(frame, item)
            else:
                frame[slot] = item
            if (signal := body(frame)) and signal != _CONTINUE:
                return None if signal == _BREAK else _RETURN
        return None

    return run


def _jump(scope: Scope, node: Node) -> Code:
    signal = {"break": _BREAK, "continue": _CONTINUE, "pass": None}[node.kind]
    if signal and not scope.in_loop:
        raise rejection(node.line, f"{node.kind} is outside a loop")
    return lambda frame: signal


def _return(scope: Scope, node: Node) -> Code:
    value = scope.compile(node.parts[0] if node.parts else Node("constant", node.line))

    def run(frame: Frame) -> int:
        frame[RESULT] = value(frame)
        return _RETURN

    return run


def _assert(scope: Scope, node: Node) -> Code:
    if node.parts[0].kind == "tuple":
        raise rejection(node.line, "a tuple is always true; write `assert condition, message` without the brackets")
    condition = scope.compile(node.parts[0])
    since = scope.price
    message = scope.compile(node.parts[1] if node.parts[1:] else Node("constant", node.line, "an assertion failed"))
    price = scope.take_price(since)

    def run(frame: Frame) -> None:
        if not condition(frame):
            frame[MACHINE].charge(price)
            raise Fault("assertion-failed", as_text(frame[MACHINE], message(frame))[:_MAX_MESSAGE_CHARACTERS])

    return run


def _top_level_only(scope: Scope, node: Node) -> NoReturn:
    raise rejection(node.line, f"{'a function' if node.kind == 'def' else 'an import'} can only stand at the top level")


RULES: dict[str, Callable[[Scope, Node], Code]] = EXPRESSIONS | {
    "block": _block,
    "assign": _assign,
    "update": _update,
    "del": _delete,
    "if": _if,
    "while": _while,
    "for": _for,
    "return": _return,
    "assert": _assert,
    **dict.fromkeys(("break", "continue", "pass"), _jump),
    **dict.fromkeys(("def", "import"), _top_level_only),
}
