"""How a caller and a node come to trust each other, with no certificate authority.

The node's greeting is public. It carries the changes of the node set, which the caller verifies from genesis, and
the node's certificate, whose key must be the one in the charter. The caller then pins that certificate, and signs
the network, that key and the node's challenge. The credential is therefore of no use at any other node.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from wayseal_protocol.charter import Node
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.keys import ED25519, PublicKey, Signature, Signer, is_signed
from wayseal_protocol.trust import Transitions, Trust
from wayseal_protocol.wire import Hash, Wire, decode, encode

MAX_GREETING_BYTES = 64 << 20
CHALLENGE_LIFETIME_S = 600
_SCHEME = "Wayseal "


class Greeting(Wire, frozen=True):
    format: Literal[1]
    network: Hash
    certificate: bytes
    challenge: bytes
    transitions: Transitions


class Credential(Wire, frozen=True):
    key: PublicKey
    challenge: bytes
    signature: Signature

    @classmethod
    def parse(cls, authorization: str) -> "Credential":
        if not authorization.startswith(_SCHEME):
            raise Refused("unauthenticated", "the request has no `Authorization: Wayseal ...` header")
        try:
            return decode(b64decode(authorization.removeprefix(_SCHEME), validate=True), cls, "credential")
        except (ValueError, Refused):
            raise Refused("unauthenticated", "the credential is malformed") from None

    def check(self, network: bytes, tls_key: bytes) -> None:
        """Whether the challenge is fresh is for the node to say."""
        if not is_signed(self.key, _message(network, tls_key, self.challenge), self.signature):
            raise Refused("unauthenticated", "the credential is not signed for this network and this node")


def _message(network: bytes, tls_key: bytes, challenge: bytes) -> bytes:
    return b"wayseal/credential\n" + network + tls_key + challenge


class Ticket(NamedTuple):
    """What a caller needs for each request to one node."""

    certificate_sha256: bytes
    headers: dict[str, str]


def read_greeting(data: bytes, trust: Trust) -> Greeting:
    """Also extends `trust` by what the greeting proves."""
    greeting = decode(data, Greeting, "greeting")
    if greeting.network != trust.network:
        raise Unproved("wrong-network", f"it serves network {greeting.network.hex()}, not {trust.network.hex()}")
    trust.learn(greeting.transitions)
    return greeting


def answer_greeting(greeting: Greeting, entries: Iterable[Node], signer: Signer) -> Ticket:
    """Check that the greeting is from the node that has these charter entries, and sign its challenge."""
    try:
        key = x509.load_der_x509_certificate(greeting.certificate).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise Unproved("wrong-node", "its certificate is malformed") from None
    tls_key = ED25519 + key.public_bytes_raw() if isinstance(key, Ed25519PublicKey) else b""
    if all(tls_key != entry.tls_key for entry in entries):
        raise Unproved("wrong-node", "its TLS key is not the one that the charter gives for it")
    signature = signer.sign(_message(greeting.network, tls_key, greeting.challenge))
    credential = encode(Credential(signer.public_key, greeting.challenge, signature))
    return Ticket(sha256(greeting.certificate).digest(), {"Authorization": _SCHEME + b64encode(credential).decode()})
