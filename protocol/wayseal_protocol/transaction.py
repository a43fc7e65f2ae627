"""A transaction: a signed header, kept for ever, and perhaps a payload that the header names."""

import secrets
from hashlib import sha256

from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import PublicKey, Signature, Signer, is_signed
from wayseal_protocol.limits import MAX_HEADER_BYTES, MAX_INLINE_BYTES
from wayseal_protocol.payload import PayloadRef, payload_digest
from wayseal_protocol.wire import Chain, Hash, Name, Nonce, Wire, decode, encode

FORMAT = 1
_DOMAIN = b"wayseal/transaction\n"


class Header(Wire, frozen=True):
    format: int
    network: Hash
    chain: Chain
    signer: PublicKey
    nonce: Nonce
    contract: Name
    function: str
    arguments: bytes
    """A MessagePack array."""
    payload: PayloadRef | None


class Transaction(Wire, frozen=True):
    header: bytes
    """The encoded `Header`, exactly as signed."""
    signature: Signature
    payload: bytes | None = None
    """An inline payload in transit. It is never stored with the header."""


def transaction_id(header: bytes) -> bytes:
    return sha256(_DOMAIN + header).digest()


def read_header(header: bytes) -> Header:
    return decode(header, Header, "transaction header")


def new_nonce() -> bytes:
    return secrets.token_bytes(16)


def sign_call(
    signer: Signer,
    network: bytes,
    chain: Chain,
    contract: str,
    function: str,
    arguments: bytes,
    payload: bytes | PayloadRef | None = None,
    nonce: bytes | None = None,
) -> Transaction:
    """Sign a call. A payload given as bytes travels inline; one given as a reference is uploaded later."""
    inline = None
    if isinstance(payload, bytes):
        inline, payload = payload, PayloadRef(payload_digest(payload), len(payload), inline=True)
    header = encode(
        Header(FORMAT, network, chain, signer.public_key, nonce or new_nonce(), contract, function, arguments, payload)
    )
    return Transaction(header, signer.sign(_DOMAIN + header), inline)


def check_transaction(transaction: Transaction, network: bytes, chain: Chain, *, needs_payload: bool = True) -> Header:
    """Make every check that needs no state: size, form, network, chain, signature, payload."""
    if (size := len(transaction.header)) > MAX_HEADER_BYTES:
        raise Refused("too-large", f"the header has {size:,} bytes; the limit is {MAX_HEADER_BYTES:,}")
    header = read_header(transaction.header)
    if header.format != FORMAT:
        raise Refused("unknown-format", f"the transaction has format {header.format}; only {FORMAT} is known")
    if header.network != network:
        raise Refused("wrong-network", f"the transaction is for network {header.network.hex()}, not {network.hex()}")
    if header.chain != chain:
        raise Refused("wrong-chain", f"the transaction is for the {header.chain} chain, not the {chain} chain")
    if not is_signed(header.signer, _DOMAIN + transaction.header, transaction.signature):
        raise Refused("bad-signature", "the signature does not match the header and its signer's key")
    named, payload = header.payload, transaction.payload
    if named is None or not named.inline:
        if payload is not None:
            raise Refused("bad-payload", "the transaction carries a payload that its header does not name as inline")
    elif named.size > MAX_INLINE_BYTES:
        raise Refused("too-large", f"the inline payload has {named.size:,} bytes; the limit is {MAX_INLINE_BYTES:,}")
    elif payload is None:
        if needs_payload:
            raise Refused("bad-payload", "the inline payload that the header names is missing")
    elif not named.names(payload):
        raise Refused("bad-payload", "the payload does not match the digest in the header")
    return header
