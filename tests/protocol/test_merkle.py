import json
from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import c2sp
from wayseal_protocol.errors import Unproved
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.merkle import Frontier, Tree, check_consistency, check_inclusion, leaf_hash
from wayseal_protocol.payload import PayloadHasher, payload_digest

LEAVES = [leaf_hash(b"%d" % number) for number in range(70)]


def fails(check, *arguments):
    try:
        check(*arguments)
    except Unproved:
        return True
    return False


def cases(data, name):
    vectors = json.loads((data / "vectors" / name).read_text())
    assert len(vectors) == 98
    return [(case, [b64decode(each or "") for each in case["proof"] or []]) for case in vectors]


def test_inclusion_agrees_with_every_published_vector(data):
    for case, path in cases(data, "rfc6962-inclusion.json"):
        leaf, root = b64decode(case["leafHash"] or ""), b64decode(case["root"] or "")
        assert fails(check_inclusion, leaf, case["leafIdx"], case["treeSize"], path, root) == case["wantErr"], case


def test_consistency_agrees_with_every_published_vector(data):
    for case, path in cases(data, "rfc6962-consistency.json"):
        roots = b64decode(case["root1"] or ""), b64decode(case["root2"] or "")
        assert fails(check_consistency, case["size1"], case["size2"], path, *roots) == case["wantErr"], case


def test_every_proof_in_every_small_tree_holds_and_matches_the_recursive_definition():
    frontier, roots = Frontier(), [None]
    for size in range(1, len(LEAVES) + 1):
        frontier.append(LEAVES[size - 1])
        tree = Tree.of(LEAVES[:size])
        roots.append(tree.root())
        assert frontier.root() == tree.root()
        for index in range(size):
            assert c2sp.root_from(LEAVES[index], index, size, tree.inclusion(index)) == tree.root()
            check_inclusion(LEAVES[index], index, size, tree.inclusion(index), tree.root())
            check_consistency(index + 1, size, tree.consistency(index + 1), roots[index + 1], tree.root())


@given(st.data())
def test_a_proof_with_any_hash_changed_fails(data):
    size = data.draw(st.integers(2, len(LEAVES)))
    index, tree = data.draw(st.integers(0, size - 1)), Tree.of(LEAVES[:size])
    path = tree.inclusion(index)
    path[data.draw(st.integers(0, len(path) - 1))] = bytes(32)
    with pytest.raises(Unproved):
        check_inclusion(LEAVES[index], index, size, path, tree.root())


@pytest.mark.parametrize("size", [1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * CHUNK_BYTES])
def test_a_payloads_digest_is_the_root_over_its_chunks_however_it_arrives(size):
    payload = (sha256(b"seed").digest()[:31] * (size // 31 + 1))[:size]
    root = Tree.of(leaf_hash(payload[at : at + CHUNK_BYTES]) for at in range(0, size, CHUNK_BYTES)).root()
    hasher = PayloadHasher()
    for at in range(0, size, 700_001):
        hasher.update(payload[at : at + 700_001])
    assert hasher.finish() == payload_digest(payload) == root
