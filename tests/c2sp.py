"""A verifier written from the C2SP texts alone. It imports nothing of Wayseal's, and uses another Ed25519 library."""

from base64 import b64decode
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def read_vkey(vkey):
    name, key_id, material = vkey.split("+", 2)
    material = b64decode(material)
    assert sha256(name.encode() + b"\n" + material).digest()[:4].hex() == key_id
    return name, bytes.fromhex(key_id), material[0], Ed25519PublicKey.from_public_bytes(material[1:])


def read_policy(text):
    logs, witnesses, groups, quorum = [], {}, {}, None
    for words in (line.split() for line in text.split("\n")):
        match words:
            case ["log", vkey]:
                logs.append(read_vkey(vkey))
            case ["witness", name, vkey]:
                assert name != "none" and name not in witnesses
                witnesses[name] = read_vkey(vkey)
            case ["group", name, threshold, *members]:
                assert set(members) <= witnesses.keys() and 1 <= int(threshold) <= len(members)
                groups[name] = (int(threshold), members)
            case ["quorum", name]:
                assert quorum is None
                quorum = groups[name]
            case _:
                assert not words or words[0].startswith("#")
    return logs, witnesses, quorum


def root_from(digest, index, size, path):
    """By the recursive definition of the tree."""
    if size == 1:
        assert not path
        return digest
    half = 1 << (size - 1).bit_length() - 1
    if index < half:
        return sha256(b"\x01" + root_from(digest, index, half, path[:-1]) + path[-1]).digest()
    return sha256(b"\x01" + path[-1] + root_from(digest, index - half, size - half, path[:-1])).digest()


def verify(proof, policy):
    """Returns the leaf. Raises if the proof does not hold under the policy."""
    logs, witnesses, (threshold, members) = read_policy(policy)
    head, note = proof.split("\n\n", 1)
    magic, extra, index, *path = head.split("\n")
    assert magic == "c2sp.org/tlog-proof@v1" and extra.startswith("extra ") and index.startswith("index ")
    body, signatures = note.rsplit("\n\n", 1)
    body += "\n"
    origin, size, root = body.splitlines()
    assert signatures.endswith("\n")
    logged, cosigned = False, set()
    for line in signatures.splitlines():
        dash, name, encoded = line.split(" ")
        assert dash == "\N{EM DASH}"
        signed = b64decode(encoded)
        for log_name, key_id, kind, key in logs:
            if (log_name, key_id) == (name, signed[:4]):
                assert kind == 1 and log_name == origin
                key.verify(signed[4:], body.encode())
                logged = True
        for witness, (witness_name, key_id, kind, key) in witnesses.items():
            if (witness_name, key_id) == (name, signed[:4]):
                assert kind == 4
                key.verify(signed[12:], f"cosignature/v1\ntime {int.from_bytes(signed[4:12])}\n{body}".encode())
                cosigned.add(witness)
    assert logged and len(cosigned & set(members)) >= threshold
    leaf, position = b64decode(extra[6:]), int(index[6:])
    assert position < int(size)
    assert root_from(sha256(b"\x00" + leaf).digest(), position, int(size), [*map(b64decode, path)]) == b64decode(root)
    return leaf
