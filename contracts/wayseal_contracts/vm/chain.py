"""What a contract imports from `wayseal_contracts`, as the VM runs it. `authoring` has the same for type checkers."""

import hashlib
import re
from collections.abc import Callable

from wayseal_contracts.vm import boundary, prices
from wayseal_contracts.vm.machine import Machine
from wayseal_contracts.vm.meter import MAX_FUNCTION_LEVELS, MAX_LEVELS, Fault, Meter, too_deep
from wayseal_contracts.vm.natives import Natives
from wayseal_contracts.vm.values import Value
from wayseal_protocol.deployment import contract_topic
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import ED25519, is_signed
from wayseal_protocol.leaf import Event

CHAIN = Natives()

CONTEXT: dict[str, Callable[[Machine], Value]] = {
    "signer": lambda machine: machine.call.signer.name,
    "organisation": lambda machine: machine.call.signer.organisation,
    "role": lambda machine: machine.call.signer.role,
    "caller": lambda machine: contract_topic(machine.running[-2]) if machine.running[1:] else machine.call.signer.name,
    "contract": lambda machine: machine.running[-1],
    "height": lambda machine: machine.call.block.height,
    "time_ms": lambda machine: machine.call.block.time_ms,
    "network": lambda machine: machine.call.block.network,
}

_EVENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_EVENT_OVERHEAD_BYTES = 160


@CHAIN.add(price=prices.EVENT)
def _emit(machine: Machine, name: str, data: Value = None) -> None:
    machine.require_writable("emit an event")
    if not _EVENT_NAME.fullmatch(name):
        raise Fault("bad-value", "an event's name is 1 to 64 letters, digits, dots, dashes or underscores")
    encoded = boundary.write(machine, data, boundary.ANY, "an event's data")
    machine.event_bytes += _EVENT_OVERHEAD_BYTES + len(encoded)
    if machine.event_bytes > boundary.MAX_VALUE_BYTES:
        raise Fault("too-large", f"the events of one call have at most {boundary.MAX_VALUE_BYTES:,} bytes")
    topic = contract_topic(machine.running[-1])
    machine.call.events.append(Event(topic, name, encoded))
    machine.call.link(topic)


@CHAIN.add(price=20)
def _sha256(meter: Meter, data: bytes) -> bytes:
    meter.charge_copy(data, len(data))
    return hashlib.sha256(data).digest()


@CHAIN.add(price=prices.SIGNATURE)
def _verify_signature(meter: Meter, key: bytes, message: bytes, signature: bytes) -> bool:
    meter.charge(len(message) // 4)
    return is_signed(ED25519 + key if len(key) == 32 else key, message, signature)


@CHAIN.add(price=prices.READ)
def _call_contract(machine: Machine, contract: str, function: str, /, *arguments: Value) -> Value:
    encoded = boundary.write(machine, arguments, boundary.ANY, "an argument")
    machine.levels += MAX_FUNCTION_LEVELS
    # The host may have to compile the contract here, so the room for that is required whether or not it does.
    if machine.levels + MAX_FUNCTION_LEVELS > MAX_LEVELS:
        raise too_deep()
    try:
        result = machine.reach(machine, contract[:65], function[:65], encoded)
    except Refused as refusal:
        raise Fault(refusal.code, refusal.message) from None
    machine.levels -= MAX_FUNCTION_LEVELS
    return boundary.read(machine, result, boundary.ANY)
