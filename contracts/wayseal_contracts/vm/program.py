"""A whole contract, compiled: its top level is read, never run."""

from dataclasses import dataclass
from inspect import Parameter as HostParameter
from inspect import Signature

from wayseal_contracts.keycode import encode_key
from wayseal_contracts.language.parser import ABSENT, Node, parse
from wayseal_contracts.language.tokens import rejection
from wayseal_contracts.vm import boundary, prices
from wayseal_contracts.vm.boundary import ANY, KEY_KINDS, shape_of
from wayseal_contracts.vm.chain import CHAIN
from wayseal_contracts.vm.meter import Fault, Meter
from wayseal_contracts.vm.scope import FIRST_PARAMETER, MACHINE, Module, Routine, Scope
from wayseal_contracts.vm.statements import RULES, assigned_in
from wayseal_contracts.vm.stored import Stored
from wayseal_contracts.vm.values import Unassigned, Value, weigh
from wayseal_protocol.deployment import EntryPoint, Parameter, Shape, clean_source

_DECORATORS = ("export", "view", "migration")
IMPORTS = {
    "wayseal_contracts": (*_DECORATORS, "Var", "Map", "context", *CHAIN),
    "typing": ("Any",),
    "__future__": ("annotations",),
}
_MAX_PARAMETERS = 32


@dataclass(frozen=True, slots=True)
class Program:
    entries: dict[str, tuple[EntryPoint, Routine]]
    migration: tuple[EntryPoint, Routine] | None
    storage: dict[str, str]
    """By name, the type of each variable and map."""

    @property
    def interface(self) -> list[EntryPoint]:
        return [entry for entry, _ in self.entries.values()]


def _is_immutable(value: Value) -> bool:
    return all(map(_is_immutable, value)) if type(value) is tuple else type(value) not in (list, dict)


class _TopLevel:
    def __init__(self) -> None:
        self.module = Module()
        self.meter = Meter(prices.CONSTANTS)

    def claim(self, name: str, line: int) -> str:
        if name in self.module:
            raise rejection(line, f"{name} is defined twice")
        return name

    def shape(self, annotation: Node) -> Shape:
        return ANY if annotation is ABSENT else shape_of(annotation, self.module.aliases)

    def evaluate(self, node: Node) -> Value:
        scope = Scope(self.module, RULES, in_function=False)
        code = scope.compile(node)
        scope.template[MACHINE] = self.meter
        value = code(scope.template)
        weigh(self.meter, value)
        return value

    def constant(self, node: Node) -> Value:
        if not _is_immutable(value := self.evaluate(node)):
            raise rejection(
                node.line,
                "a constant or a default cannot hold a list or a dict, because calls would share it; "
                "use a tuple, a function that returns it, or a Var",
            )
        return value

    def take(self, statement: Node) -> None:
        kind, line, _, parts = statement
        if kind == "import":
            self.take_import(statement)
        elif kind == "declare":
            shape_of(parts[0], self.module.aliases, is_checked=False)
            self.take(parts[1])
        elif kind == "assign" and len(parts) == 2 and parts[0].kind == "name":
            self.define(self.claim(parts[0].value, line), parts[1])
        elif kind == "def":
            self.declare(statement)
        elif kind != "do" or parts[0].kind != "constant":
            raise rejection(line, "the top level holds only imports, constants, types, storage and functions")

    def take_import(self, statement: Node) -> None:
        offered = IMPORTS.get(statement.value)
        if offered is None:
            raise rejection(statement.line, f"a contract imports only from wayseal_contracts, not {statement.value}")
        for _, line, name, _ in statement.parts:
            if name not in offered:
                raise rejection(line, f"from {statement.value} a contract imports only {', '.join(offered)}")
            self.module.imported.add(self.claim(name, line))
            if name == "Any":
                self.module.aliases[name] = ANY

    def is_type(self, node: Node) -> bool:
        while node.kind == "index" or (node.kind, node.value) == ("binary", "|"):
            node = node.parts[0]
        return node.kind == "name" and (
            node.value in self.module.aliases or (node.value in boundary.NAMED and node.value not in self.module)
        )

    def define(self, name: str, value: Node) -> None:
        maker = value.parts[0] if value.kind == "call" else ABSENT
        maker = maker.parts[0] if maker.kind == "index" else maker
        if maker.kind == "name" and maker.value in ("Var", "Map"):
            if maker.value not in self.module.imported:
                raise rejection(value.line, f"{maker.value} must be imported from wayseal_contracts")
            self.module.stored[name] = self.storage(name, maker.value, value)
        elif self.is_type(value):
            self.module.aliases[name] = self.shape(value)
        else:
            self.module.constants[name] = self.constant(value)

    def storage(self, name: str, maker: str, call: Node) -> Stored:
        callee, *arguments = call.parts
        types, prefix = callee.parts[1] if callee.kind == "index" else ABSENT, encode_key((name,))
        if maker == "Var" and types is not ABSENT and len(arguments) == 1:
            shape = self.shape(types)
            return Stored(
                name, prefix, None, shape, boundary.write(self.meter, self.evaluate(arguments[0]), shape, name)
            )
        if maker == "Map" and types.kind == "tuple" and len(types.parts) == 2 and not arguments:
            key, shape = map(self.shape, types.parts)
            if not (parts := key.parts if key.kind == "row" else (key,)) or any(p.kind not in KEY_KINDS for p in parts):
                raise rejection(call.line, "a map's key is an int, str or bytes, or a tuple of those")
            return Stored(name, prefix, key, shape)
        raise rejection(call.line, "declare storage as Var[TYPE](FIRST_VALUE) or Map[KEY, VALUE]()")

    def declare(self, function: Node) -> None:
        parameters: dict[str, HostParameter] = {}
        default = HostParameter.empty
        for _, line, name, (_, given) in function.parts[:-2]:
            if name in parameters or len(parameters) == _MAX_PARAMETERS:
                raise rejection(line, f"a function has at most {_MAX_PARAMETERS} parameters, each with its own name")
            if given is ABSENT and default is not HostParameter.empty:
                raise rejection(line, f"{name} needs a default, as the parameter before it has one")
            default = default if given is ABSENT else self.constant(given)
            parameters[name] = HostParameter(name, HostParameter.POSITIONAL_OR_KEYWORD, default=default)
        name = self.claim(function.value[0], function.line)
        self.module.routines[name] = Routine(name, Signature([*parameters.values()]))

    def compile(self, function: Node) -> Routine:
        *parameters, result, block = function.parts
        for annotation in (*(parameter.parts[0] for parameter in parameters), result):
            if annotation is not ABSENT:
                shape_of(annotation, self.module.aliases, is_checked=False)
        routine, scope = self.module.routines[function.value[0]], Scope(self.module, RULES, in_function=True)
        for name, each in routine.signature.parameters.items():
            scope.variables[name] = scope.allot(Unassigned if each.default is each.empty else each.default)
        for _, line, name, _ in assigned_in(block):
            if name in self.module.stored and name not in routine.signature.parameters:
                raise rejection(line, f"this would hide the storage {name}; write with {name}.set(...) or {name}[key]")
            if name not in scope.variables:
                scope.variables[name] = scope.allot()
        routine.body = scope.compile(block)
        routine.template, routine.price = scope.template, len(scope.template) // 8
        return routine

    def entry(self, function: Node, routine: Routine) -> EntryPoint:
        (name, decorator), (*given, result, _) = function.value, function.parts
        if decorator not in _DECORATORS:
            raise rejection(function.line, "the decorators are export, view and migration, from wayseal_contracts")
        if decorator not in self.module.imported:
            raise rejection(function.line, f"{decorator} must be imported from wayseal_contracts")
        parameters = [Parameter(each.value, self.shape(each.parts[0]), each.parts[1] is not ABSENT) for each in given]
        for each, default in zip(parameters, routine.template[FIRST_PARAMETER:], strict=False):
            if each.is_optional:
                boundary.write(self.meter, default, each.shape, f"the default of {each.name}")
        return EntryPoint(name, decorator == "view", tuple(parameters), self.shape(result))


def compile_program(source: str | bytes) -> Program:
    """Raises `Refused` with the line and the reason."""
    statements, top = parse(clean_source(source)), _TopLevel()
    entries, migration, statement = {}, None, ABSENT
    try:
        for statement in statements:
            top.take(statement)
        for statement in statements:
            if statement.kind != "def":
                continue
            routine, decorator = top.compile(statement), statement.value[1]
            if decorator == "migration":
                entry = top.entry(statement, routine)
                if migration or [str(each.shape) for each in entry.parameters] not in (["int"], ["Any"]):
                    raise rejection(statement.line, "there is one migration at most, and it takes the last version")
                migration = (entry, routine)
            elif decorator:
                entries[routine.name] = (top.entry(statement, routine), routine)
    except Fault as fault:
        reason = "the constants take too much gas" if fault.code == "out-of-gas" else fault.message
        raise rejection(statement.line, reason) from None
    return Program(entries, migration, {name: str(stored) for name, stored in top.module.stored.items()})
