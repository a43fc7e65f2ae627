from hypothesis import given
from hypothesis import strategies as st

from wayseal_contracts.keycode import decode_key, encode_key, prefix_end
from wayseal_contracts.state import EmptyStore, State

TEXT, BYTES = st.text("a\x00\x01é", max_size=3), st.lists(st.sampled_from([0, 1, 255]), max_size=3).map(bytes)
KEYS = st.tuples(TEXT, BYTES, st.integers(-(2**63), 2**63 - 1))
SMALL = st.binary(min_size=1, max_size=1).map(lambda key: bytes([key[0] % 12]))


@given(KEYS, KEYS)
def test_keys_keep_their_order_and_a_group_holds_only_its_own(first, second):
    assert decode_key(encode_key(first)) == first
    assert (encode_key(first) < encode_key(second)) == (first < second)
    for length in (1, 2):
        group = encode_key(first[:length])
        assert (group <= encode_key(second) < prefix_end(group)) == (first[:length] == second[:length])


@given(*[st.lists(st.tuples(SMALL, st.none() | SMALL), max_size=12)] * 3, st.integers(1, 6))
def test_scans_see_pending_writes_and_not_those_rolled_back(stored, pending, undone, limit):
    base = State(EmptyStore())
    state = State(base)
    for target, writes in ((base, stored), (state, pending)):
        for key, value in writes:
            target.set(key, value)
    savepoint = state.savepoint()
    for key, value in undone:
        state.set(key, value)
    state.roll_back(savepoint)
    expected = sorted(
        (key, value) for key, value in dict(stored + pending).items() if value and b"\x02" <= key < b"\x0a"
    )
    assert state.scan(b"\x02", b"\x0a", limit) == expected[:limit]
