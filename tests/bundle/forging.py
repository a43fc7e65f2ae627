"""A vehicle that signs batches one by one, and may keep them, spoil them or leave their uploads undone."""

import os

from wayseal.stream import Sealed, Stream
from wayseal_protocol.payload import PayloadRef, payload_digest

NOON_MS = 1_772_366_400_000


class Signing:
    def __init__(self, vehicle, order):
        self.ledger = vehicle.ledger
        self.stream = Stream(self.ledger.network, vehicle.profile.signer, order.id, order.public_key)
        self.time_ms = NOON_MS

    def seal(self, *records):
        self.time_ms += 10_000
        return self.stream.seal([(data, self.time_ms + 1000 * n, "") for n, data in enumerate(records)])

    def sign(self, sealed, kind="telemetry"):
        return self.stream.sign(sealed, kind, self.ledger.anchor)

    async def submit(self, sealed, kind="telemetry"):
        """Returns the id of the batch's first record."""
        id, transaction = self.sign(sealed, kind)
        await self.ledger.submit("notary", transaction)
        return f"{id.hex()}-0"


def scrambled(sealed):
    return Sealed(sealed.nonce, sealed.openings, os.urandom(len(sealed.payload)))


def for_upload(sealed):
    ref = PayloadRef(payload_digest(sealed.payload), len(sealed.payload), inline=False)
    return Sealed(sealed.nonce, sealed.openings, ref)
