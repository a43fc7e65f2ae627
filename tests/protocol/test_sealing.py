import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayseal_protocol import keyfile
from wayseal_protocol.api import Request
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.parcel import Contents, open_parcel, seal_parcel
from wayseal_protocol.sealing import Opener
from wayseal_protocol.transaction import Header
from wayseal_protocol.wire import decode

NETWORK = bytes(32)


def test_a_parcel_opens_only_with_its_recipients_key_and_in_its_own_network():
    first, second = Opener(b"1" * 32), Opener(b"2" * 32)
    parcel = seal_parcel(NETWORK, [("first", first.public_key, Contents("secret terms"))])
    assert b"secret" not in parcel
    assert open_parcel(NETWORK, parcel, "first", first).terms == "secret terms"
    for network, opener in ((NETWORK, second), (b"x" * 32, first)):
        with pytest.raises(Unproved):
            open_parcel(network, parcel, "first", opener)


def test_a_locked_key_needs_its_passphrase_however_the_accent_was_typed():
    seed = bytes(range(32))
    locked = keyfile.lock(seed, "caf\N{LATIN SMALL LETTER E WITH ACUTE}")
    assert keyfile.unlock(locked, "cafe\N{COMBINING ACUTE ACCENT}") == seed
    for passphrase, code in ((None, "passphrase-needed"), ("cafe", "wrong-passphrase")):
        with pytest.raises(Refused) as refusal:
            keyfile.unlock(locked, passphrase)
        assert refusal.value.code == code


@given(st.binary(max_size=64) | st.just(b"\x91" * 100_000), st.sampled_from([Header, Request]))
def test_arbitrary_bytes_are_refused_as_malformed(data, shape):
    with pytest.raises(Refused, match="malformed"):
        decode(data, shape, "input")
