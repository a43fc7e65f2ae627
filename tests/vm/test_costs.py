"""No work is free. `wayseal bench contracts` times these programs; here gas and memory are checked."""

import gc
import resource
import tracemalloc

import pytest

from tests.vm.programs import contract, function
from wayseal_contracts.testing import Refused, Sandbox
from wayseal_lab.bench.costly import COSTLY, SINK
from wayseal_protocol.gas import DEFAULT_CALL_GAS, MAX_GAS


def spend(source, name, gas=DEFAULT_CALL_GAS):
    """The refusal's code, the most memory used, and what is still held with the collector off."""
    sandbox = Sandbox(gas)
    sandbox.deploy(SINK, "sink")
    main = sandbox.deploy(source)
    main.interface()
    gc.disable()
    tracemalloc.start()
    try:
        with pytest.raises(Refused) as refusal:
            main.call(name)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    return refusal.value.code, peak, held


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_program_runs_out_of_gas_within_its_memory(name):
    # Tracing is slow, so only those that set out to fill memory get all the gas.
    gas = DEFAULT_CALL_GAS if name.startswith(("keeping", "doubling")) else DEFAULT_CALL_GAS // 8
    code, peak, held = spend(COSTLY[name], "spend", gas)
    assert code == "out-of-gas"
    assert peak < 50e6 * gas / DEFAULT_CALL_GAS
    assert held < 1e6


@pytest.mark.parametrize(
    "step",
    [
        "10 ** 10 ** 10",
        "1 << 10 ** 12",
        "'a' * 10 ** 12",
        "10 ** 70 * [0]",
        "x = [0]; x *= 10 ** 12",
        "bytes(10 ** 12)",
        "'a'.ljust(10 ** 12)",
        "'1'.zfill(10 ** 70)",
        "(1).to_bytes(10 ** 12)",
        "list(range(10 ** 12))",
        "a, b = range(10 ** 12)",
        "('a' * 100_000).join([''] * 100_000)",
        "''.join(['a' * 100_000] * 100_000)",
        "('a' * 100_000).replace('a', 'b' * 100_000)",
        "str(['a' * 100_000] * 100_000)",
        "return ['a' * 100_000] * 100_000",
        "sorted(['a' * 100_000] * 100_000)",
        "{('a' * 100_000,) * 100_000: 1}",
        "'a' * 99_999 + 'b' in ['a' * 100_000] * 100_000",
    ],
)
def test_one_step_is_paid_for_before_it_is_taken(step):
    code, peak, _ = spend(function(step), "main")
    assert code in ("out-of-gas", "overflow")
    assert peak < 10e6


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n): d[i] = i",
        "for i in range(n): d[str(i)] = i\n    for k in list(d): del d[k]",
        "for i in range(n): xs.append(i)\n    while xs != []: xs.pop()",
        "sum(i * i for i in range(n))",
        "for i in range(n // 10): rows[i] = i\n    for i in range(n // 10): rows.scan(1, after=i)",
    ],
)
def test_everyday_work_costs_gas_in_proportion(body):
    source = f"rows = Map[int, int]()\n@export\ndef f(n: int) -> None:\n    d, xs = {{}}, []\n    {body}"
    small, large = (Sandbox(MAX_GAS).deploy(contract(source)).call("f", n).gas for n in (1000, 10_000))
    # A map's tree gains a level on the way.
    assert 8 * small < large < (14 if "rows" in body else 11) * small


def test_no_depth_of_calls_makes_the_host_map_memory_for_each():
    calls, faults = Sandbox(10_000).deploy(COSTLY["calls"]), []
    for depth in range(100):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        with pytest.raises(Refused, match="out of gas"):
            calls.call("spend", depth)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    assert max(faults[1:]) < 200
