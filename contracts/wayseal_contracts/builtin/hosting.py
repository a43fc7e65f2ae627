"""Members' contracts in a chain's state: putting one in force, and running its functions."""

from dataclasses import replace

from wayseal_contracts.builtin import register
from wayseal_contracts.builtin.lookups import LOOKUPS
from wayseal_contracts.call import Call
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_contracts.vm import execution, prices
from wayseal_contracts.vm.machine import Machine
from wayseal_contracts.vm.meter import Fault
from wayseal_contracts.vm.program import Program, compile_program
from wayseal_protocol.deployment import Deployment, pack
from wayseal_protocol.errors import Refused, Unproved

deployed = Table("deployments", "deployed", Deployment)
"""By name: the version in force."""
sources = Table("deployments", "source", str)
"""By name and version."""
_storage = Table("deployments", "storage", str)
"""By name and the name of a variable or map, for all that any version has declared: its type."""

_compiled: dict[str, tuple[str, Program]] = {}
"""By name, with the source's hash. Nothing is evicted, so no order of calls can force compilation, which is paid for
once, at deployment. A program holds no state, and its gas is the same whether or not it was found here."""


def find_program(state: State, name: str) -> Program | None:
    if (row := deployed.get(state, name)) is None:
        return None
    hash, program = _compiled.get(name) or ("", None)
    if hash != row.hash:
        source = sources.get(state, name, row.version)
        assert source is not None
        _compiled[name] = (row.hash, program := compile_program(source))
    return program


def require_program(state: State, name: str) -> Program:
    return register.require(find_program(state, name), "contract", name)


def _no_function(contract: str, function: str) -> Refused:
    return Refused("unknown-function", f"there is no function {contract}.{function[:64]} that can be called")


def _look_up(machine: Machine, contract: str, name: str, arguments: bytes) -> bytes:
    if (function := LOOKUPS[contract].functions.get(name)) is None:
        raise _no_function(contract, name)
    machine.charge(prices.LOOKUP)
    call = replace(machine.call, gas=0)
    try:
        return function.invoke(call, arguments)
    except Unproved as error:
        raise Refused(error.code, error.message) from None
    finally:
        machine.charge(call.gas)


def _reach(machine: Machine, contract: str, name: str, arguments: bytes) -> bytes:
    if contract in LOOKUPS:
        return _look_up(machine, contract, name, arguments)
    program = find_program(machine.call.state, contract)
    if program is None or name not in program.entries:
        raise _no_function(contract, name)
    return execution.enter(machine, contract, *program.entries[name], arguments)


def _reach_nothing(machine: Machine, contract: str, name: str, arguments: bytes) -> bytes:
    raise Fault("not-allowed", "a migration calls no other contract, because its signer did not send it")


def run(call: Call, gas: int, contract: str, program: Program, name: str, arguments: bytes) -> bytes:
    if name not in program.entries:
        raise _no_function(contract, name)
    machine, (entry, routine) = Machine(call, gas, _reach), program.entries[name]
    return execution.run(machine, lambda: execution.enter(machine, contract, entry, routine, arguments))


def examine(call: Call, gas: int, name: str, source: str) -> Program:
    """Compile a contract's next version, and check that it can read what earlier ones stored."""
    call.gas += prices.compilation(len(source.encode()))
    if call.gas > gas:
        call.gas = gas
        raise Refused("out-of-gas", f"compiling this contract takes more than the {gas:,} gas that a call may use")
    program = compile_program(source)
    for variable, shape in program.storage.items():
        if (before := _storage.get(call.state, name, variable)) not in (None, shape):
            raise Refused(
                "storage-changed",
                f"{variable} was {before} and cannot become {shape}; declare a new name, and fill it in a migration",
            )
    return program


def install(call: Call, gas: int, deployment: Deployment, source: str, program: Program) -> None:
    """The migration runs as `call.signer`, with what is left of `gas`."""
    name, state = deployment.name, call.state
    deployed.set(state, (name,), deployment)
    sources.set(state, (name, deployment.version), source)
    for variable, shape in program.storage.items():
        _storage.set(state, (name, variable), shape)
    if program.migration:
        machine, (entry, routine) = Machine(call, gas - call.gas, _reach_nothing), program.migration
        execution.run(machine, lambda: execution.enter(machine, name, entry, routine, pack([deployment.version - 1])))
