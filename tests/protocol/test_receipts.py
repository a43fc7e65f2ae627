from base64 import b64decode

import pytest
from cryptography.exceptions import InvalidSignature
from msgspec.structs import replace

from tests import c2sp
from tests.chains import make_genesis
from wayseal_protocol.charter import Limits, read_genesis
from wayseal_protocol.errors import Unproved, WaysealError
from wayseal_protocol.note import LOG, NoteKey, SignatureLine, join_note, split_note
from wayseal_protocol.tlog import read_proof, write_policy, write_proof
from wayseal_protocol.trust import Trust


def test_the_published_checkpoint_verifies_and_a_changed_one_does_not(data):
    vkey = "example.com/log/testdata+33d7b496+AeHTu4Q3hEIMHNqc6fASMsq3rKNx280NI+oO5xCFkkSx"
    name, _, material = vkey.split("+", 2)
    key = NoteKey(name, LOG, b64decode(material))
    checkpoint, text, (line,) = split_note((data / "vectors" / "checkpoint.txt").read_bytes())
    assert (key.vkey(), checkpoint.size, checkpoint.text()) == (vkey, 15, text)
    assert SignatureLine.parse(line).key_id == key.id
    key.check(text, SignatureLine.parse(line))
    with pytest.raises(Unproved):
        key.check(text.replace(b"15", b"16"), SignatureLine.parse(line))


@pytest.fixture
def proof(chains):
    return chains.proof("key", 1)


def test_the_outside_verifier_accepts_a_proof_and_can_fail(chains, proof):
    text, policy = write_proof(proof).decode(), write_policy(Trust(chains.genesis), "key")
    assert c2sp.verify(text, policy) == proof.leaf
    with pytest.raises(AssertionError):
        c2sp.verify(text.replace("index 1", "index 2"), policy)
    size = split_note(proof.checkpoint)[0].size
    with pytest.raises(InvalidSignature):
        c2sp.verify(text.replace(f"\n{size}\n", f"\n{size + 1}\n"), policy)


def test_a_changed_byte_anywhere_in_an_exported_proof_fails(chains, proof):
    text, trust = write_proof(proof), Trust(chains.genesis)
    assert trust.check_proof("key", read_proof(text.replace(b"\n", b"\r\n"))).proof == proof
    for at in range(len(text)):
        with pytest.raises(WaysealError):
            trust.check_proof("key", read_proof(text[:at] + bytes([text[at] ^ 0x40]) + text[at + 1 :]))


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [((0, 1, 2), "2 of the 3"), ((0, 1, 2, 2), "2 of the 3"), ((1, 2, 3), "as its log")],
    ids=["too few cosigners", "one cosigner twice", "no log"],
)
def test_a_checkpoint_needs_the_log_and_a_quorum_of_different_nodes(chains, proof, lines, complaint):
    _, text, signed = split_note(proof.checkpoint)
    with pytest.raises(Unproved, match=complaint):
        Trust(chains.genesis).check_proof(
            "key", replace(proof, checkpoint=join_note(text, [signed[at] for at in lines]))
        )


def test_a_receipt_holds_for_neither_the_other_chain_nor_another_network(chains, proof):
    for trust, chain in ((Trust(chains.genesis), "notary"), (Trust(make_genesis(nodes=3)), "key")):
        with pytest.raises(Unproved, match="is from wayseal/"):
            trust.check_proof(chain, proof)


@pytest.mark.parametrize(
    ("nodes", "cosigners", "tolerated"),
    [(1, 0, (0, 0)), (3, 0, (1, 0)), (4, 0, (1, 1)), (7, 0, (3, 0)), (7, 5, (2, 2))],
)
def test_what_a_node_set_tolerates(nodes, cosigners, tolerated):
    era = Trust(make_genesis(nodes, Limits(cosigners))).eras["notary"][0]
    assert (era.crashes_tolerated, era.liars_tolerated) == tolerated


def test_a_genesis_file_survives_an_editor_but_not_an_edit():
    genesis = make_genesis()
    contents = genesis.to_file()
    assert read_genesis(b"\xef\xbb\xbf" + contents.replace(b"\n", b"\r\n\t")).digest == genesis.digest
    with pytest.raises(Unproved, match="lacks a valid signature"):
        read_genesis(contents.replace(b"127.0.0.1:1", b"127.0.0.1:9"))
    with pytest.raises(Unproved, match="signature by insurer"):
        read_genesis(replace(genesis, signatures=genesis.signatures[:3]).to_file())
