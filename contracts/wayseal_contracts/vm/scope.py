"""What the compiler knows while it works through one function: its names, its frame and its price so far.

Compiled code is a closure that takes a frame. A frame is a list: the machine, the return value, the parameters,
then the variables and literals. A closure holds nothing that changes, so threads can share it.

A block pays on entry for every node of its statements, whether or not all of them run. The body of a loop, a
comprehension or a lambda pays each time round.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import Signature
from typing import Any

from wayseal_contracts.language.parser import Node
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm.meter import MAX_FUNCTION_LEVELS
from wayseal_contracts.vm.stored import Stored
from wayseal_contracts.vm.values import Unassigned, Value
from wayseal_protocol.deployment import Shape

Frame = list[Any]
Code = Callable[[Frame], Value]
Binder = Callable[[Frame, Value], None]

MACHINE, RESULT, FIRST_PARAMETER = 0, 1, 2


@dataclass(slots=True, eq=False)
class Routine:
    """A function of the contract. It is declared before any body is compiled, and fixed once all are."""

    name: str
    signature: Signature
    template: Frame = field(default_factory=list)
    price: int = 0
    body: Code = lambda frame: None


@dataclass
class Module:
    """The contract's top-level names."""

    imported: set[str] = field(default_factory=set)
    constants: dict[str, Value] = field(default_factory=dict)
    aliases: dict[str, Shape] = field(default_factory=dict)
    stored: dict[str, Stored] = field(default_factory=dict)
    routines: dict[str, Routine] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return any(name in each for each in (self.imported, self.constants, self.aliases, self.stored, self.routines))


class Scope:
    def __init__(self, module: Module, rules: dict[str, Callable[["Scope", Node], Code]], in_function: bool) -> None:
        self.module = module
        self._rules = rules
        self.in_function = in_function
        self.template: Frame = [None, None]
        self.variables: dict[str, int] = {}
        self.price = 0
        self.level = 0
        self.in_loop = False

    def allot(self, value: Value = Unassigned) -> int:
        self.template.append(value)
        return len(self.template) - 1

    @contextmanager
    def nested(self, node: Node, levels: int = 1) -> Iterator[None]:
        """`levels` is at least the number of host frames that the code puts under its parts."""
        self.level += levels
        if self.level > MAX_FUNCTION_LEVELS:
            raise rejection(node.line, "this is nested too deeply; give a part of it a name")
        yield
        self.level -= levels

    @contextmanager
    def private(self, names: list[str]) -> Iterator[None]:
        """For the variables of a comprehension or a lambda, which hide others of the same name."""
        hidden = {name: self.variables.get(name) for name in names}
        self.variables.update({name: self.allot() for name in hidden})
        yield
        for name, slot in hidden.items():
            if slot is None:
                del self.variables[name]
            else:
                self.variables[name] = slot

    def take_price(self, since: int) -> int:
        """What was compiled since the price stood at `since`, for code that pays for itself."""
        price, self.price = self.price - since, since
        return price

    def compile(self, node: Node) -> Code:
        self.price += 1
        with self.nested(node):
            return self._rules[node.kind](self, node)

    def global_name(self, node: Node) -> str:
        """The name that the node is, unless it is anything else or a variable's."""
        return node.value if node.kind == "name" and node.value not in self.variables else ""

    def stored(self, node: Node) -> Stored | None:
        stored = self.module.stored.get(self.global_name(node))
        if stored and not self.in_function:
            raise rejection(node.line, f"only a function can use {stored.name}")
        return stored

    def slot(self, node: Node) -> int | None:
        """Where the frame holds the node's value, if that is a variable or a constant."""
        if node.kind == "name" and node.value in self.variables:
            return self.variables[node.value]
        if node.kind == "constant":
            return self.allot(node.value)
        constants = self.module.constants
        return self.allot(constants[node.value]) if self.global_name(node) in constants else None


def names_in(target: Node) -> list[str]:
    if target.kind in ("tuple", "list", "star"):
        return [name for part in target.parts for name in names_in(part)]
    return [target.value] if target.kind == "name" else []
