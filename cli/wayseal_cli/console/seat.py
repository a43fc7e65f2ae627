"""One identity at the console: its client, and what is kept for it between requests."""

import asyncio
from contextlib import suppress

from wayseal import Client
from wayseal.browse.copies import Copies
from wayseal.browse.examining import Examiner
from wayseal.browse.exports import Exports
from wayseal.browse.health import Health
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.facts import Identity

_PATIENCE_S = 1.0


class Seat:
    def __init__(self, client: Client) -> None:
        self.client, self.parts, self.name = client, client.parts, client.profile.name
        self.health, self.examiner = Health(client.ledger), Examiner(client.parts)
        self.copies, self.exports = Copies(client.parts), Exports(client.bundles)
        self.identity: Identity | None = None
        """None until a quorum has said. The nodes' own status can be shown without it."""
        self.notice = ""
        """What the last action did, for the next page to say."""
        self._asking: asyncio.Task[None] | None = None

    async def _ask(self) -> None:
        with suppress(WaysealError):
            self.identity = await self.client.members.me()

    async def identify(self) -> None:
        """Only the first try is waited out."""
        if self.identity is None and (self._asking is None or self._asking.done()):
            patience_s = _PATIENCE_S if self._asking else None
            self._asking = asyncio.create_task(self._ask())
            await asyncio.wait([self._asking], timeout=patience_s)

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
        await self.exports.close()
        self.copies.close()
