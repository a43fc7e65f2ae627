"""Getting one spooled batch onto the chain, as its vehicle or as a party that hands it in."""

import asyncio
from hashlib import sha256
from typing import BinaryIO

from wayseal.parts import Parts
from wayseal.recorder.pace import Pace
from wayseal.recorder.spool import Entry, Spool
from wayseal.stream import payload_reader
from wayseal.transfers import Progress
from wayseal_protocol.batch import read_submission
from wayseal_protocol.errors import Refused, WaysealError
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.payload import PayloadHasher, PayloadRef
from wayseal_protocol.transaction import Transaction, read_header, sign_call, transaction_id
from wayseal_protocol.wire import encode

_CAN_BE_HANDED_IN = ("order-closed", "not-assigned", "handed-in")


class Courier:
    def __init__(self, parts: Parts, spool: Spool, pace: Pace | None, progress: Progress) -> None:
        self._parts, self._spool, self._pace, self._progress = parts, spool, pace, progress

    async def notarise(self, entry: Entry) -> bytes | None:
        """Returns the transaction that now records the batch, or None if a receipt shows it to be stored already."""
        ledger, header, id = self._parts.ledger, read_header(entry.header), transaction_id(entry.header)
        if header.signer == ledger.profile.signer.public_key:
            try:
                return await self._submit(entry.transaction)
            except Refused as refusal:
                if refusal.code not in _CAN_BE_HANDED_IN:
                    raise
        # The nonce follows from the batch, so that handing it in again repeats the transaction and resumes its upload.
        nonce = sha256(b"wayseal/hand-in" + id).digest()[:16]
        arguments, payload = encode((entry.header, entry.signature)), header.payload if entry.body else entry.payload
        signer = ledger.profile.signer
        try:
            return await self._submit(
                sign_call(signer, ledger.network, "notary", "evidence", "hand_in", arguments, payload, nonce)
            )
        except Refused as refusal:
            if refusal.code != "already-notarised":
                raise
        # A refusal is only one node's word, and the batch is about to be deleted.
        await self._parts.reader.require_stored(id)
        return None

    async def _submit(self, transaction: Transaction) -> bytes:
        if self._pace:
            await self._pace(len(transaction.header) + len(transaction.payload or b""))
        await self._parts.ledger.submit("notary", transaction)
        return transaction_id(transaction.header)

    async def upload(self, entry: Entry) -> None:
        """Returns once a receipt shows a quorum to hold the payload."""
        assert entry.upload and entry.body
        transfers, (batch, ref) = self._parts.transfers, read_submission(read_header(entry.header))
        if await transfers.stored(entry.upload, batch.order):
            return
        # A node keeps its part of a half-sent file, so every attempt starts at the same one.
        nodes = self._parts.ledger.trust.eras["notary"][-1].nodes.voters
        node = nodes[entry.upload[0] % len(nodes)]
        with self._spool.open_body(entry.body) as body:
            read = payload_reader(entry.payload, body)
            if len(read(ref.size - 1, 2)) != 1:
                raise _damaged(entry)
            try:
                await transfers.upload(
                    entry.upload, batch.order, ref, read, self._progress, first_node=node, pace=self._pace
                )
            except WaysealError as error:
                # Otherwise a damaged file would be sent again and again.
                if error.code == "bad-payload" and not await asyncio.to_thread(_matches, entry, body, ref):
                    raise _damaged(entry) from None
                raise


def _matches(entry: Entry, body: BinaryIO, ref: PayloadRef) -> bool:
    read, hasher = payload_reader(entry.payload, body), PayloadHasher()
    while data := read(hasher.size, CHUNK_BYTES):
        hasher.update(data)
    return hasher.finish() == ref.digest


def _damaged(entry: Entry) -> Refused:
    return Refused("damaged", f"the file bodies/{entry.body} is not what the vehicle signed for")
