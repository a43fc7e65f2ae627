"""Asking for an order's evidence, and granting or refusing it."""

from datetime import datetime

from wayseal.inputs import check_id, check_name, check_text, window_ms
from wayseal.keychain import Keychain
from wayseal.reader import Reader
from wayseal.register import Register, fact_in
from wayseal.search import Search
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.facts import MAX_REASON_CHARACTERS, Access, Scope
from wayseal_protocol.parcel import Contents

_KEYS_PER_PARCEL = 20_000


def _scope(base: Scope | None, vehicle: str | None, since: datetime | None, until: datetime | None) -> Scope | None:
    """`base`, with whatever is given in place of its own."""
    if vehicle is None and since is None and until is None:
        return base
    base, (since_ms, until_ms) = base or Scope(), window_ms(since, until)
    return Scope(
        base.vehicle if vehicle is None else check_name(vehicle, "vehicle"),
        since_ms if since else base.since_ms,
        until_ms if until else base.until_ms,
    )


class Accesses:
    def __init__(self, register: Register, keychain: Keychain, reader: Reader, search: Search) -> None:
        self._register = register
        self._ledger = register.ledger
        self._keychain = keychain
        self._reader = reader
        self._search = search

    async def request(
        self,
        order: str,
        reason: str,
        *,
        vehicle: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Access:
        """The reason stays on the chain for ever, where the order's parties and the nodes' operators can read it."""
        order, reason = check_id(order, "an order"), check_text(reason, "reason", MAX_REASON_CHARACTERS)
        scope = _scope(None, vehicle, since, until)
        return fact_in(await self._ledger.decide("access", "request", order, reason, scope), Access)

    async def grant(
        self, query: str, *, vehicle: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> Access:
        """Grant what was asked for, or less.

        A full grant gives the order's key, and so opens later evidence too. A narrowed one gives the keys of the
        stored batches that lie wholly within its scope; granting the query again adds those that have come since.
        """
        access = await self._register.access(query)
        if access.requester == self._ledger.profile.name:
            raise Refused("not-allowed", "nobody decides their own request")
        opener = await self._keychain.opener(access.order)
        scope = _scope(access.scope, vehicle, since, until)
        if scope is None:
            parts = [Contents(order_seed=opener.seed)]
        else:
            keys = await self._batch_keys(access.order, scope)
            starts = range(0, len(keys) or 1, _KEYS_PER_PARCEL)
            parts = [Contents(batch_keys=tuple(keys[at : at + _KEYS_PER_PARCEL])) for at in starts]
        for part in parts:
            parcel = await self._register.seal({access.requester: part})
            access = fact_in(await self._ledger.decide("access", "grant", access.id, scope, payload=parcel), Access)
        return access

    async def _batch_keys(self, order: str, scope: Scope) -> list[tuple[bytes, bytes]]:
        keys = []
        async for _, notarised in self._search.batches(order, scope.vehicle, None, scope.since_ms, scope.until_ms):
            if scope.covers(notarised.accepted.vehicle, notarised.batch.start_ms, notarised.batch.end_ms):
                # A key is given only once it has opened this batch's own manifest, so it cannot be another's.
                try:
                    keys.append((notarised.id, (await self._reader.open(notarised)).key))
                except (Refused, Unproved) as error:
                    if error.code not in ("pending", "unreadable", "erased"):
                        raise
        return keys

    async def refuse(self, query: str, answer: str = "") -> Access:
        query, answer = check_id(query, "a query"), check_text(answer, "answer", MAX_REASON_CHARACTERS)
        return fact_in(await self._ledger.decide("access", "refuse", query, answer), Access)

    async def get(self, query: str) -> Access:
        return await self._register.access(query)

    async def of_order(self, order: str) -> list[Access]:
        """A party gets every request for the order, and anyone else their own."""
        return await self._register.accesses(order)
