"""What the attacks sign, and how they find out what became of it."""

import secrets
import time
from dataclasses import dataclass
from hashlib import sha256

from wayseal import Client
from wayseal.stream import Sealed, Stream
from wayseal_lab.attacks.arena import HONEST, Arena
from wayseal_lab.attacks.verdict import Verdict, require
from wayseal_protocol.batch import Opening
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import SEED_BYTES, SeedSigner
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.payload import PayloadRef
from wayseal_protocol.transaction import Transaction, new_nonce
from wayseal_protocol.wire import Chain

_NO_ANCHOR = Checkpoint("", 0, b"")


def new_key() -> SeedSigner:
    return SeedSigner(secrets.token_bytes(SEED_BYTES))


@dataclass(frozen=True)
class Forger:
    """Names another's key, and signs with one of its own."""

    public_key: bytes

    def sign(self, message: bytes) -> bytes:
        return new_key().sign(message)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def batch(stream: Stream, data: bytes = b"synthetic", time_ms: int | None = None) -> Transaction:
    return stream.sign(stream.seal([(data, time_ms or now_ms(), "")]), "telemetry", _NO_ANCHOR)[1]


def batch_without_bytes(stream: Stream, size: int) -> Transaction:
    """The header of an upload that nobody can complete."""
    digest = sha256(new_nonce()).digest()
    sealed = Sealed(new_nonce(), [Opening(new_nonce(), digest, size, now_ms(), "")], PayloadRef(digest, size, False))
    return stream.sign(sealed, "video", _NO_ANCHOR)[1]


async def refusal_of(client: Client, transaction: Transaction, chain: Chain, node: str) -> str:
    try:
        await client.ledger.submit(chain, transaction, node=node)
    except Refused as refusal:
        return refusal.code
    return ""


async def press(arena: Arena, client: Client, transaction: Transaction, code: str, chain: Chain = "notary") -> Verdict:
    """Send a transaction to each honest node, then see whether the chain has it.

    A refusal with another code than `code` would mean that the attack was botched, and never met the defence.
    """
    codes = {await refusal_of(client, transaction, chain, node) for node in HONEST}
    if proved := await arena.recorded(transaction, chain):
        return Verdict("succeeded", f"the {chain} chain recorded it in block {proved.leaf.height}")
    require(codes == {code}, f"the nodes answered {sorted(codes)}, not `{code}`")
    return Verdict("rejected", f"the nodes refused it as `{code}`, and the {chain} chain does not have it")
