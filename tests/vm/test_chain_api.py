"""Storage, events, context and calls between contracts, and what none of them can be made to do."""

import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.vm.programs import contract, function
from wayseal_contracts.builtin import hosting
from wayseal_contracts.state import EmptyStore, State
from wayseal_contracts.testing import Refused, Sandbox
from wayseal_contracts.vm import key_order

STORE = contract("""
    rows = Map[tuple[str, int], int]()
    notes = Var[list[str]]([])

    @export
    def put(group: str, number: int, value: int | None) -> None:
        if value is not None:
            rows[group, number] = value
        elif (group, number) in rows:
            del rows[group, number]

    @view
    def page(group: str, after: int | None, limit: int) -> list[tuple[tuple[str, int], int]]:
        return rows.scan(limit, prefix=(group,), after=None if after is None else (group, after))

    @export
    def note(text: str, fail: bool = False) -> list[str]:
        found = notes.get()
        found.append(text)
        notes.set(found)
        emit("noted", [context.signer, context.caller, context.contract])
        assert not fail, "as asked"
        return found

    @view
    def sneak() -> None:
        private()

    def private():
        notes.set(["sneaked"])

    @export
    def call_back(name: str) -> None:
        call_contract(name, "relay", "store", "note", "again")
""")
RELAY = contract("""
    calls = Var[int](0)

    @export
    def relay(name: str, function: str, argument: Any, fail: bool = False) -> Any:
        calls.set(calls.get() + 1)
        result = call_contract(name, function, argument)
        assert not fail, "as asked"
        return result

    @view
    def peek() -> Any:
        return call_contract("store", "note", "from a view")
""")


@pytest.fixture
def sandbox():
    return Sandbox()


@pytest.fixture
def store(sandbox):
    return sandbox.deploy(STORE, "store")


@pytest.fixture
def relay(sandbox, store):
    return sandbox.deploy(RELAY, "relay")


def refused(code, call, *arguments):
    with pytest.raises(Refused) as refusal:
        call(*arguments)
    assert refusal.value.code == code
    return refusal.value.message


def test_context_hashes_and_signatures(sandbox):
    body = """
        key = call_contract("members", "member", "insurer")["key"]
        checks = [verify_signature(k, m, SIGNATURE) for k, m in ((key, b"a"), (key[1:], b"a"), (key, b"b"), (b"", b""))]
        return context.signer, context.organisation, context.role, context.height, context.time_ms, checks, sha256(b"")
    """
    main = sandbox.deploy(function(body, f"SIGNATURE = {sandbox.keys['insurer'].sign(b'a')!r}"))
    sandbox.height, sandbox.time_ms = 7, 9
    *facts, digest = main.view("main", by="vehicle-1")
    assert facts == ["vehicle-1", "platform", "vehicle", 7, 9, [True, True, False, False]]
    assert digest.hex() == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"


GROUPS, NUMBERS = st.sampled_from(["", "a", "a\0", "ab"]), st.sampled_from([-(2**63), -1, 0, 1, 255, 256, 2**63 - 1])


@given(st.lists(st.tuples(GROUPS, NUMBERS, st.none() | st.just(1))), GROUPS, st.none() | NUMBERS, st.integers(0, 4))
def test_scans_are_ordered_and_bounded(writes, group, after, limit):
    store, model = Sandbox().deploy(STORE), {}
    for *key, value in writes:
        store.call("put", *key, value)
        model[tuple(key)] = value
    keys = sorted(
        key for key, value in model.items() if value and key[0] == group and (after is None or key[1] > after)
    )
    assert store.view("page", group, after, limit) == [[list(key), 1] for key in keys[:limit]]


@given(st.lists(st.tuples(st.sampled_from(["set", "delete", "scan", "save", "undo"]), st.integers(0, 9))))
def test_a_scan_sees_pending_writes_and_not_those_rolled_back(steps):
    stored = State(EmptyStore())
    for number in (1, 2, 3, 6):
        stored.set(bytes([number]), b"old")
    state, model, saved = State(stored), dict(stored.writes), []
    for action, number in [*steps, ("scan", 9)]:
        key = bytes([number])
        if action in ("set", "delete"):
            model[key] = b"new" if action == "set" else None
            state.set(key, model[key])
        elif action == "save":
            saved.append((state.savepoint(), dict(model)))
        elif action == "undo" and saved:
            savepoint, model = saved.pop()
            state.roll_back(savepoint)
        else:
            assert (
                state.scan(b"\1", b"\x08", number)
                == sorted(r for r in model.items() if r[1] and 1 <= r[0][0] < 8)[:number]
            )


def test_a_large_map_stays_in_order_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(key_order, "_PAGE_KEYS", 4)
    sandbox, random, model = Sandbox(), Random(1), set()
    store = sandbox.deploy(STORE)
    rows_before = len(sandbox.state.writes)
    for step in range(4000):
        # Filling up, then emptying out, twice.
        number, is_put = random.randrange(300), random.random() < (0.9 if step // 1000 % 2 == 0 else 0.05)
        store.call("put", "a", number, 1 if is_put else None)
        (model.add if is_put else model.discard)(number)
        after = random.randrange(-1, 300)
        assert [key[1] for key, _ in store.view("page", "a", after, 6)] == sorted(n for n in model if n > after)[:6]
    for number in model:
        store.call("put", "a", number, None)
    assert sum(value is not None for value in sandbox.state.writes.values()) == rows_before + 1


def test_a_scan_never_has_the_store_step_over_deleted_rows(sandbox, store, monkeypatch):
    for number, value in [*((number, 1) for number in range(100)), *((number, None) for number in range(99))]:
        store.call("put", "a", number, value)
    monkeypatch.delattr(State, "scan")
    found = store.call("page", "a", None, 5)
    assert found.result == [[["a", 99], 1]]
    assert found.gas < 3000


def test_scans_keys_and_events_have_limits(sandbox, store):
    refused("too-large", store.view, "page", "a", None, 257)
    refused("too-large", store.call, "put", "a", 2**63, 1)
    refused("too-large", store.call, "put", "a" * 600, 1, 1)
    refused("too-large", sandbox.deploy(function("while True: emit('e')")).call, "main")


def test_storage_of_one_name_never_meets_anothers(sandbox):
    source = """
        {} = Map[str, int]()
        @export
        def swap(key: str, value: int) -> int | None:
            before = {}.get(key)
            {}[key] = value
            return before
    """
    for name, variable, key in [("a", "bc", "d"), ("ab", "c", "d"), ("a", "b", "cd"), ("a", "b", "\0\0\2cd")]:
        assert sandbox.deploy(contract(source.replace("{}", variable)), name).view("swap", key, 1) is None


def test_a_private_function_cannot_be_called(store, relay):
    refused("unknown-function", store.call, "private")
    refused("unknown-function", relay.call, "relay", "store", "private", 0)


def test_a_view_cannot_write_or_emit_even_through_others(sandbox, store, relay):
    refused("read-only", store.view, "sneak")
    refused("read-only", relay.view, "peek")
    refused("read-only", sandbox.deploy(function("emit('e')").replace("@export", "@view")).view, "main")


def test_a_callee_sees_who_called_it_and_shares_the_gas(sandbox, store, relay):
    direct, relayed = store.call("note", "a", by="insurer"), relay.call("relay", "store", "note", "b", by="insurer")
    assert direct.events == [("noted", ["insurer", "insurer", "store"])]
    assert relayed.events == [("noted", ["insurer", "contract:relay", "store"])]
    assert relayed.result == ["a", "b"]
    assert relayed.gas > direct.gas
    sandbox.gas = relayed.gas - 1
    refused("out-of-gas", relay.call, "relay", "store", "note", "c")


def test_a_failure_anywhere_undoes_every_contracts_writes(sandbox, store, relay):
    before = sandbox.digest()
    assert refused("assertion-failed", relay.call, "relay", "store", "note", "a", True) == "relay, line 8: as asked"
    assert refused("bad-arguments", relay.call, "relay", "store", "note", 1) == "store: text must be str, not int"
    assert sandbox.digest() == before


def test_a_running_contract_cannot_be_entered_again(store, relay):
    refused("re-entry", store.call, "call_back", "relay")
    refused("re-entry", relay.call, "relay", "relay", "peek", 0)


@pytest.mark.parametrize("name", ["evidence.submit", "deployments.approve", "payloads.attest", "members.revoke"])
def test_no_built_in_that_writes_can_be_reached(relay, name):
    refused("unknown-function", relay.call, "relay", *name.split("."), 0)


def test_a_lookup_shows_only_what_the_signer_may_see(sandbox, relay):
    order = sandbox.open_order()
    record, _ = sandbox.notarise(order, b"x")
    assert relay.view("relay", "evidence", "batch", record, by="enterprise")["order"] == order
    for asked in [("evidence", "batch", record), ("orders", "order", order), ("members", "member", "vehicle-1")]:
        with pytest.raises(Refused, match=r"insurer is not a party|another organisation's"):
            relay.call("relay", *asked, by="insurer")
    refused("unknown-record", relay.call, "relay", "evidence", "batch", record[:-1] + "1")


@pytest.mark.parametrize(
    "arguments",
    [
        *map(msgpack.packb, [[True], [1.0], ["1"], [None], [], [1, [], 3], {}, [1, [{1.5: 1}]], [1, [{True: 1}]]]),
        msgpack.packb([1, [msgpack.Timestamp(0)]]),
        msgpack.packb([msgpack.ExtType(1, b"\x7f" * 33)]),
        b"\x92\x01\x91\x82\x01\x01\x01\x02",
        b"\x92\x01\x91\xa3\xed\xa0\x80",
        b"\x92\x01" + b"\x91" * 40 + b"\x01",
        b"\x92\x01" + b"\x91" * 90_000 + b"\x01",
        b"\xdc\xff\xff" * 30_000,
        b"\x91\x01\x01",
        b"",
    ],
    ids=lambda arguments: arguments[:12].hex(),
)
def test_the_interface_is_enforced(sandbox, arguments):
    sandbox.deploy(contract("@export\ndef f(n: int, rest: list | None = None) -> int:\n    return n"))
    assert sandbox.run("contract", "f", b"\x91\x01").result == 1
    refused("bad-arguments", sandbox.run, "contract", "f", arguments)


def test_results_and_stored_values_are_checked_too(sandbox):
    wrong = sandbox.deploy(contract("@export\ndef f() -> list[int]:\n    return [True]"))
    assert "the result of f must be int, not bool" in refused("wrong-type", wrong.call, "f")
    refused("wrong-type", sandbox.deploy(function("v.set(True)", "v = Var[int](0)")).call, "main")
    refused("wrong-type", sandbox.deploy(function("m[True] = 1", "m = Map[int, int]()")).call, "main")


def test_equal_dicts_are_stored_alike(sandbox):
    main = sandbox.deploy(contract("v = Var[dict]({})\n@export\ndef f(d: dict) -> None:\n    v.set(d)"))
    main.call("f", {"b": 1, "a": 2, 3: 4, -3: 5})
    first = sandbox.digest()
    main.call("f", {-3: 5, 3: 4, "a": 2, "b": 1})
    assert sandbox.digest() == first


def test_nothing_survives_a_call_and_gas_ignores_the_cache(sandbox):
    main = sandbox.deploy(function("xs = v.get()\nxs.append(1)\nreturn xs", "v = Var[list[int]]([])"))
    hosting._compiled.clear()
    cold = main.call("main")
    assert cold.result == [1]
    assert main.call("main") == cold


def test_threads_share_a_program_and_nothing_else():
    source = contract("@view\ndef f(n: int) -> int:\n    return sum(sorted([i * n for i in range(2000)], key=abs))")
    contracts = [Sandbox().deploy(source) for _ in range(4)]
    alone = [contracts[0].call("f", n) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: [contracts[n].call("f", n) for _ in range(20)], range(4))
    assert list(found) == [[each] * 20 for each in alone]


DEEPEST = ["down(n + 1)", "sum(down(n + 1) for _ in 'a')", "[1 for x in zip(enumerate(down(n + 1) for _ in 'a'))]"]


@pytest.mark.parametrize("step", [*DEEPEST, "min('a', key=lambda c: down(n + 1))", "1 in (down(n + 1) for _ in 'a')"])
def test_the_vms_depth_limit_comes_well_before_the_hosts(sandbox, step):
    main = sandbox.deploy(function("down(0)", f"def down(n):\n    return {step}"))

    def from_depth(frames):
        return from_depth(frames - 1) if frames else refused("too-deep", main.call, "main")

    assert sys.getrecursionlimit() == 1000
    from_depth(250)


def test_a_host_that_runs_out_of_stack_gives_no_result(sandbox):
    main, limit = sandbox.deploy(function("main()")), sys.getrecursionlimit()
    sys.setrecursionlimit(200)
    try:
        with pytest.raises(RecursionError):
            main.call("main")
    finally:
        sys.setrecursionlimit(limit)
