"""Receipts and trust as text for other people's verifiers: c2sp.org/tlog-proof and c2sp.org/tlog-policy."""

import re
from base64 import b64encode

from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.leaf import Proof
from wayseal_protocol.note import from_base64
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import Chain

_FIRST_LINE = b"c2sp.org/tlog-proof@v1\n"
_PROOF = re.compile(
    re.escape(_FIRST_LINE) + rb"extra (\S+)\nindex (0|[1-9][0-9]{0,18})\n((?:\S{44}\n){0,64})\n(.*)", re.DOTALL
)


def write_proof(proof: Proof) -> bytes:
    path = b"".join(b64encode(digest) + b"\n" for digest in proof.path)
    return b"%bextra %b\nindex %d\n%b\n%b" % (
        _FIRST_LINE,
        b64encode(proof.leaf),
        proof.position,
        path,
        proof.checkpoint,
    )


def read_proof(text: bytes) -> Proof:
    # No line of a proof holds a carriage return, so any found were added by mail or by Windows.
    match = _PROOF.fullmatch(text.replace(b"\r\n", b"\n").rstrip() + b"\n")
    if match is None:
        raise Unproved("bad-proof", "this is not a c2sp.org/tlog-proof@v1 file with its leaf on the extra line")
    return Proof(int(match[2]), from_base64(match[1]), [from_base64(line) for line in match[3].split()], match[4])


def write_policy(trust: Trust, chain: Chain, node_set: int | None = None) -> str:
    """The policy for the checkpoints of one node set: by default, the newest known."""
    eras = trust.eras[chain]
    number = len(eras) - 1 if node_set is None else node_set
    if not 0 <= number < len(eras):
        raise Refused("not-found", f"the {chain} chain has had node sets 0 to {len(eras) - 1}")
    era, end = eras[number], min((later.start for later in eras[number + 1 :]), default=None)
    # Node names cannot hold a colon, so they never meet the group's name or the reserved "none".
    names = {f"node:{name}": key for name, key in era.witnesses.items()}
    lines = [
        f"# Wayseal network {era.charter.name}, {era.chain} chain, node set {era.nodes.number}",
        f"# Holds for tree sizes from {era.start + 1}" + (f" to {end}" if end else " until the node set changes"),
        *(f"log {key.vkey()}" for key in era.logs.values()),
        *(f"witness {name} {key.vkey()}" for name, key in names.items()),
        f"group nodes {era.cosigners} {' '.join(names)}",
        "quorum nodes",
    ]
    return "\n".join(lines) + "\n"
