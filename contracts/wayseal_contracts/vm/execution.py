"""Entering a compiled contract, and turning its failure into a refusal."""

from collections.abc import Callable

from wayseal_contracts.keycode import encode_key
from wayseal_contracts.vm import boundary, prices
from wayseal_contracts.vm.machine import Machine
from wayseal_contracts.vm.meter import Fault
from wayseal_contracts.vm.scope import FIRST_PARAMETER, MACHINE, RESULT, Routine
from wayseal_protocol.deployment import EntryPoint, contract_topic
from wayseal_protocol.errors import Refused


def enter(machine: Machine, contract: str, entry: EntryPoint, routine: Routine, arguments: bytes) -> bytes:
    if contract in machine.running:
        raise Fault("re-entry", f"{contract} is already running, and cannot be entered again")
    outer = (machine.prefix, machine.read_only)
    machine.running.append(contract)
    machine.prefix = encode_key((contract_topic(contract),))
    machine.read_only |= entry.is_view
    try:
        machine.charge(prices.ENTRY + routine.price)
        values = boundary.read_arguments(machine, arguments, entry)
        frame = routine.template[:]
        frame[MACHINE] = machine
        frame[FIRST_PARAMETER : FIRST_PARAMETER + len(values)] = values
        routine.body(frame)
        result = boundary.write(machine, frame[RESULT], entry.result, f"the result of {entry.name}")
    except Fault as fault:
        # No line of a calling contract is to be shown under this one's name.
        fault.at(0)
        raise
    machine.running.pop()
    machine.prefix, machine.read_only = outer
    return result


def _with_room(job: Callable[[], bytes]) -> bytes:
    return job()


# CPython keeps frames in chunks, and maps and unmaps one on each call that crosses a chunk's end. A contract that
# looped at just that depth would run many times slower than it pays for. A frame this large gets a chunk of twice
# its size, and all that the VM can nest fits in the rest.
_with_room.__code__ = _with_room.__code__.replace(co_stacksize=1 << 15)


def run(machine: Machine, job: Callable[[], bytes]) -> bytes:
    """Adds the gas used to the call's, whether the job fails or not. After a failure the caller rolls back."""
    allowed = machine.gas
    try:
        return _with_room(job)
    except Fault as fault:
        # A fault leaves the machine as it was, so the innermost contract is still the last.
        place = [*machine.running[-1:], *([f"line {fault.line}"] if fault.line else [])]
        refusal = Refused(fault.code, f"{', '.join(place)}: {fault.message}" if place else fault.message)
    finally:
        machine.call.gas += allowed - max(machine.gas, 0)
        machine.release()
    # Raised out here so that it keeps none of the contract's frames alive.
    raise refusal
