"""Sealing and signing batches for one order. This needs no network."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from itertools import chain
from struct import iter_unpack
from typing import BinaryIO, NamedTuple

from cryptography.cobblestone import Cobblestone256Encryptor

from wayseal_protocol.batch import BODY_CONTEXT, Batch, Opening, batch_key, capsule_context, records_tree, write_front
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import Signer
from wayseal_protocol.limits import CHUNK_BYTES, MAX_FILE_BYTES
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.payload import PayloadHasher, PayloadRef
from wayseal_protocol.sealing import encrypt, new_capsule
from wayseal_protocol.transaction import Transaction, new_nonce, sign_call, transaction_id
from wayseal_protocol.wire import encode

_SECRET_LIFETIME_S = 60.0
"""How far back the secret in a vehicle's memory can open what the vehicle has sealed."""
_SALT_BYTES = 16

Item = tuple[bytes, int, str]
"""A record's bytes, time in milliseconds and name."""


class BatchKey(NamedTuple):
    nonce: bytes
    capsule: bytes
    key: bytes


class Sealed(NamedTuple):
    nonce: bytes
    openings: list[Opening]
    payload: bytes | PayloadRef


class Position(NamedTuple):
    stream: bytes
    sequence: int = 0
    previous: bytes = b""


class Stream:
    def __init__(self, network: bytes, signer: Signer, order: str, order_key: bytes) -> None:
        self._network = network
        self._signer = signer
        self._order = order
        self._order_key = order_key
        self._secret = (0.0, b"", b"")
        self.restart()

    def restart(self) -> None:
        """Begin a new stream, so that a batch that was never recorded does not show as a gap before the next."""
        self.id, self._sequence, self._previous = new_nonce(), 0, b""

    @property
    def position(self) -> Position:
        """Where the next batch goes. A spool keeps this with the batches, so that they are never out of step."""
        return Position(self.id, self._sequence, self._previous)

    @position.setter
    def position(self, position: Position) -> None:
        self.id, self._sequence, self._previous = position

    def new_key(self) -> BatchKey:
        if time.monotonic() >= self._secret[0]:
            fresh = new_capsule(self._order_key, capsule_context(self._network, self._order))
            self._secret = (time.monotonic() + _SECRET_LIFETIME_S, *fresh)
        _, secret, capsule = self._secret
        nonce = new_nonce()
        return BatchKey(nonce, capsule, batch_key(secret, self._signer.public_key, nonce))

    def seal(self, items: list[Item]) -> Sealed:
        return self.seal_columns(*zip(*items, strict=True))

    def seal_columns(self, datas: Sequence[bytes], times_ms: Sequence[int], names: Sequence[str]) -> Sealed:
        nonce, capsule, key = self.new_key()
        salts = chain.from_iterable(iter_unpack(f"{_SALT_BYTES}s", os.urandom(_SALT_BYTES * len(datas))))
        digests = [sha256(data).digest() for data in datas]
        openings = list(map(Opening, salts, digests, map(len, datas), times_ms, names))
        body = encrypt(key, BODY_CONTEXT, b"".join(datas))
        return Sealed(nonce, openings, write_front(capsule, key, openings) + body)

    def sign(self, sealed: Sealed, kind: str, anchor: Checkpoint) -> tuple[bytes, Transaction]:
        """Give a sealed batch the next place in the stream. Returns its id too."""
        openings = sealed.openings
        times_ms = [opening.time_ms for opening in openings]
        batch = Batch(
            self._order,
            kind,
            records_tree(openings).root(),
            len(openings),
            min(times_ms),
            max(times_ms),
            self.id,
            self._sequence,
            self._previous,
            anchor.size,
            anchor.root,
        )
        transaction = sign_call(
            self._signer, self._network, "notary", "evidence", "submit", encode((batch,)), sealed.payload, sealed.nonce
        )
        self._sequence, self._previous = self._sequence + len(openings), transaction_id(transaction.header)
        return self._previous, transaction


def payload_reader(front: bytes, body: BinaryIO) -> Callable[[int, int], bytes]:
    """Reads a payload by offset and size."""

    def read(offset: int, size: int) -> bytes:
        head = front[offset : offset + size]
        return head + os.pread(body.fileno(), size - len(head), max(0, offset - len(front)))

    return read


def seal_file(
    batch_key: BatchKey,
    pieces: Iterable[bytes],
    spool: BinaryIO,
    time_ms: int,
    name: str,
    on_read: Callable[[int], None],
) -> tuple[Sealed, Callable[[int, int], bytes]]:
    """Seal one record of any size. Returns it with a way to read its payload by offset and size.

    Encryption is randomised, so the body is written to `spool` once and read from there for every upload.
    """
    nonce, capsule, key = batch_key
    encryptor, digest, size = Cobblestone256Encryptor(key, BODY_CONTEXT), sha256(), 0
    for data in pieces:
        size += len(data)
        if size > MAX_FILE_BYTES:
            raise Refused("too-large", f"a record can have {MAX_FILE_BYTES:,} bytes")
        digest.update(data)
        spool.write(encryptor.update(data))
        on_read(size)
    spool.write(encryptor.finalize())
    spool.flush()
    openings = [Opening(os.urandom(_SALT_BYTES), digest.digest(), size, time_ms, name)]
    read = payload_reader(write_front(capsule, key, openings), spool)
    hasher = PayloadHasher()
    while data := read(hasher.size, CHUNK_BYTES):
        hasher.update(data)
        on_read(size)
    return Sealed(nonce, openings, PayloadRef(hasher.finish(), hasher.size, inline=False)), read
