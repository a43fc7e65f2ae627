"""Calls. Every callee is found when the contract is compiled: a function is never a value."""

from collections.abc import Callable
from inspect import Signature
from typing import Any

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import prices
from wayseal_contracts.vm.chain import CHAIN
from wayseal_contracts.vm.functions import FUNCTIONS
from wayseal_contracts.vm.loops import compile_items, refuse_lazy
from wayseal_contracts.vm.meter import MAX_LEVELS, Fault, too_deep
from wayseal_contracts.vm.methods import CHANGING, CLASS_METHODS, METHODS
from wayseal_contracts.vm.natives import Native, Takes
from wayseal_contracts.vm.scope import FIRST_PARAMETER, MACHINE, RESULT, Code, Frame, Routine, Scope
from wayseal_contracts.vm.stored import MAP_METHODS, VAR_METHODS
from wayseal_contracts.vm.targets import refuse_lost_change
from wayseal_contracts.vm.values import Value, kind_of

_TYPES = {kind.__name__: kind for kind in (bool, int, str, bytes, list, tuple, dict)}
_NATIVE_LEVELS = 4


def _match(name: str, signature: Signature, call: Node, arguments: tuple[Node, ...]) -> list[str]:
    """The parameter that each argument is for."""
    positional, keywords = list[int](), dict[str, int]()
    for at, argument in enumerate(arguments):
        if argument.kind != "keyword" and not keywords:
            positional.append(at)
        elif argument.kind != "keyword" or keywords.setdefault(argument.value, at) != at:
            raise rejection(argument.line, "named arguments come last, and each only once")
    # Not `Signature.bind`, whose rules and words depend on the host.
    plain = [each for each in signature.parameters.values() if each.kind != each.KEYWORD_ONLY]
    has_rest = bool(plain) and plain[-1].kind == plain[-1].VAR_POSITIONAL
    if len(positional) > len(plain) and not has_rest:
        raise rejection(call.line, f"{name}() is given too many arguments")
    matched = [plain[min(at, len(plain) - 1)].name for at in positional]
    for keyword in keywords:
        named = signature.parameters.get(keyword)
        if named is None or named.kind in (named.POSITIONAL_ONLY, named.VAR_POSITIONAL) or keyword in matched:
            raise rejection(call.line, f"{name}() cannot be given {keyword}= here")
        matched.append(keyword)
    for each in signature.parameters.values():
        if each.default is each.empty and each.kind != each.VAR_POSITIONAL and each.name not in matched:
            raise rejection(call.line, f"{name}() lacks its argument {each.name}")
    return matched


def _call_routine(scope: Scope, routine: Routine, call: Node) -> Code:
    if not scope.in_function:
        raise rejection(call.line, "a constant cannot call the contract's functions")
    given, order = call.parts[1:], [*routine.signature.parameters]
    arguments = []
    for parameter, node in zip(_match(routine.name, routine.signature, call, given), given, strict=True):
        code = scope.compile(node.parts[0] if node.kind == "keyword" else node)
        arguments.append((FIRST_PARAMETER + order.index(parameter), code))
    levels = scope.level
    scope.price += prices.FUNCTION + len(arguments)

    def run(frame: Frame) -> Value:
        inner = routine.template[:]
        for slot, argument in arguments:
            inner[slot] = argument(frame)
        meter = inner[MACHINE] = frame[MACHINE]
        meter.gas -= routine.price
        meter.levels += levels
        if meter.levels > MAX_LEVELS:
            raise too_deep()
        routine.body(inner)
        meter.levels -= levels
        return inner[RESULT]

    return run


def _key_function(scope: Scope, node: Node) -> Code:
    if node.kind in ("name", "attribute"):
        item = Node("name", node.line, "")
        is_unbound = node.kind == "attribute" and scope.global_name(node.parts[0]) in _TYPES
        parts = (node._replace(parts=(item,)),) if is_unbound else (node, item)
        node = Node("lambda", node.line, "", (Node("call", node.line, None, parts),))
    if node.kind != "lambda":
        raise rejection(node.line, "a key is a function, a method or a lambda")
    since = scope.price
    with scope.private([node.value]):
        slot, body = scope.variables[node.value], scope.compile(node.parts[0])
    price = prices.ITEM + scope.take_price(since)

    def bind(frame: Frame) -> Callable[[Value], Value]:
        def key(item: Value) -> Value:
            frame[MACHINE].charge(price)
            frame[slot] = item
            return body(frame)

        return key

    return bind


def _argument(scope: Scope, takes: Takes, node: Node) -> Code:
    if takes.role == "key":
        return _key_function(scope, node)
    if node.kind == "stored":
        return lambda frame: node.value
    return compile_items(scope, node) if takes.role == "items" else scope.compile(node)


def _call_native(scope: Scope, native: Native, call: Node, given: tuple[Node, ...]) -> Code:
    name, body, failure = native.name, native.body, native.failure
    if native.is_lazy:
        refuse_lazy(call, f"{name}()")
    arguments = []
    with scope.nested(call, _NATIVE_LEVELS):
        for parameter, node in zip(_match(name, native.signature, call, given), given, strict=True):
            takes, keyword = native.takes[parameter], node.value if node.kind == "keyword" else None
            arguments.append((_argument(scope, takes, node.parts[0] if keyword else node), takes.types, keyword))
    scope.price += prices.NATIVE + native.price + 2 * len(arguments)
    refusals = (TypeError, ValueError, OverflowError) if failure else ()

    def run(frame: Frame) -> Value:
        values, keywords = [frame[MACHINE]], {}
        for code, types, keyword in arguments:
            value = code(frame)
            if types and type(value) not in types:
                raise Fault("wrong-type", f"{name}() cannot be used with {kind_of(value)}")
            if keyword:
                keywords[keyword] = value
            else:
                values.append(value)
        try:
            return body(*values, **keywords)
        except refusals:
            raise Fault("bad-value", f"{name}() failed: {failure}") from None

    return run


def _is_instance(scope: Scope, call: Node) -> Code:
    wanted = call.parts[-1].parts if call.parts[-1].kind == "tuple" else call.parts[-1:]
    names = [scope.global_name(node) for node in wanted]
    if len(call.parts) != 3 or any(name not in _TYPES or name in scope.module for name in names):
        raise rejection(call.line, f"isinstance() takes a value, and one or a tuple of {', '.join(_TYPES)}")
    value, types = scope.compile(call.parts[1]), tuple(_TYPES[name] for name in names)
    scope.price += len(types)
    return lambda frame: isinstance(value(frame), types)


def _call_method(scope: Scope, call: Node) -> Code:
    method, given = call.parts[0].value, call.parts[1:]
    (owner,) = call.parts[0].parts
    table: Any = METHODS
    if stored := scope.stored(owner):
        table, owner = MAP_METHODS if stored.key else VAR_METHODS, Node("stored", owner.line, stored)
    elif (name := scope.global_name(owner)) in _TYPES and name not in scope.module:
        if (method := f"{name}.{method}") in CLASS_METHODS:
            return _call_native(scope, CLASS_METHODS[method], call, given)
    elif method in CHANGING:
        refuse_lost_change(scope, owner)
    if method not in table:
        lack = f"{stored.name} has only {' and '.join(table)}, and no" if stored else "contracts have no"
        raise rejection(call.line, f"{lack} method {method}()")
    return _call_native(scope, table[method], call, (owner, *given))


def compile_call(scope: Scope, call: Node) -> Code:
    callee, module = call.parts[0], scope.module
    if callee.kind == "attribute":
        return _call_method(scope, call)
    name = scope.global_name(callee)
    if name in module.routines:
        return _call_routine(scope, module.routines[name], call)
    if name in CHAIN:
        if name not in module.imported:
            raise rejection(call.line, f"{name} must be imported from wayseal_contracts")
        if not scope.in_function and name != "sha256":
            raise rejection(call.line, f"only a function can use {name}")
        return _call_native(scope, CHAIN[name], call, call.parts[1:])
    if not name or name in module:
        raise rejection(call.line, "only a function can be called, and only by its own name")
    if name == "isinstance":
        return _is_instance(scope, call)
    if name not in FUNCTIONS:
        raise rejection(call.line, f"contracts have no function {name}()")
    return _call_native(scope, FUNCTIONS[name], call, call.parts[1:])
