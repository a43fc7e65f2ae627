"""The node's TLS 1.3 context. Its certificate only carries the key; callers check that key against the charter."""

import secrets
import ssl
from datetime import datetime
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from wayseal_protocol.link import ALPN

SERVER_NAME = "wayseal-node"

# RFC 5280's date for a certificate that does not expire.
_FOR_EVER = datetime(9999, 12, 31, 23, 59, 59)


def new_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.num_tickets = 0
    context.set_alpn_protocols([ALPN, "http/1.1"])
    return context


def load_key(context: ssl.SSLContext, name: str, seed: bytes) -> bytes:
    """Serve new connections with this key. Returns the certificate in DER."""
    key = Ed25519PrivateKey.from_private_bytes(seed)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, datetime(1970, 1, 1), _FOR_EVER)
    # For Prometheus and curl, which want a name to check.
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), False).sign(key, None)
    # `ssl` reads keys only from files, so the key passes through one under a password that is never stored.
    password = secrets.token_hex(32).encode()
    locked = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    with NamedTemporaryFile() as file:
        file.write(locked + certificate.public_bytes(serialization.Encoding.PEM))
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return certificate.public_bytes(serialization.Encoding.DER)
