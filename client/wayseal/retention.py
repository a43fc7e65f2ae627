"""Erasing payloads, and the legal holds that prevent it."""

import re

from wayseal.inputs import check_id, check_text
from wayseal.parts import Parts
from wayseal.register import fact_in
from wayseal.twin import Twin, blocking
from wayseal_protocol.api import Find
from wayseal_protocol.batch import Notarised
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.facts import MAX_REASON_CHARACTERS, Erasure, Hold, fact_of
from wayseal_protocol.wire import encode

_BATCH = re.compile(r"([0-9a-f]{64})(-[0-9]+)?")


def _reason(text: str) -> str:
    if not text.strip():
        raise Refused("no-reason", "give a reason; it is kept on the chain")
    return check_text(text, "reason", MAX_REASON_CHARACTERS)


class Retention:
    def __init__(self, parts: Parts) -> None:
        self._ledger = parts.ledger

    async def propose_erasure(self, order: str, reason: str, *, batch: str | None = None) -> Erasure:
        """As an admin, whose approval this is. `batch` is a batch's id, or that of any record in it: all of it goes."""
        id, order = None, check_id(order, "an order")
        if batch is not None:
            if not (match := _BATCH.fullmatch(batch.strip().lower())):
                raise Refused("bad-id", f"{batch!r} is not the id of a batch or of a record")
            notarised = await self._find(bytes.fromhex(match[1]))
            # An erasure that named another order's batch would pass, and erase nothing.
            if notarised.batch.order != order:
                raise Refused("not-found", f"order {order} has no batch {match[1]}")
            id = notarised.signed_id
        return fact_in(await self._ledger.decide("retention", "propose_erasure", order, id, _reason(reason)), Erasure)

    async def _find(self, id: bytes) -> Notarised:
        """By the id of any copy. Its vehicle's own id then covers them all."""
        handed_in, _ = await self._ledger.find(Find("notary", "evidence", "hand_ins", encode((id,))))
        for proved in handed_in:
            if (notarised := Notarised.read(proved.leaf)).signed_id == id:
                return notarised
        return Notarised.read((await self._ledger.lookup("notary", id)).leaf)

    async def approve_erasure(self, erasure: str) -> Erasure:
        """With a majority, the payloads can no longer be fetched, and each node removes them from its disk."""
        return fact_in(
            await self._ledger.decide("retention", "approve_erasure", check_id(erasure, "an erasure")), Erasure
        )

    async def hold(self, order: str, reason: str) -> Hold:
        """As any admin or a regulator."""
        return fact_in(
            await self._ledger.decide("retention", "hold", check_id(order, "an order"), _reason(reason), True), Hold
        )

    async def release(self, order: str) -> Hold:
        """Lift this organisation's own hold."""
        return fact_in(await self._ledger.decide("retention", "hold", check_id(order, "an order"), "", False), Hold)

    async def proposed(self) -> list[Erasure]:
        """As an admin: the erasures, of any order, that await a majority."""

        def erasures(leaves: list[Proved]) -> list[Erasure]:
            return [fact_in(each, Erasure) for each in leaves]

        return erasures([each async for each in self._ledger.pages("key", "retention", "proposed", (), erasures)])

    async def of_order(self, order: str) -> list[Erasure | Hold]:
        order = check_id(order, "an order")

        def facts(leaves: list[Proved]) -> list[Erasure | Hold]:
            found = [fact_of(each.leaf.outcome) for each in leaves]
            wanted = [each for each in found if isinstance(each, Erasure | Hold) and each.order == order]
            if len(wanted) != len(found):
                raise Unproved("bad-answer", "the receipt is not for what was asked")
            return wanted

        return facts([each async for each in self._ledger.pages("key", "retention", "of_order", (order,), facts)])


class BlockingRetention(Twin):
    propose_erasure = blocking(Retention.propose_erasure)
    approve_erasure = blocking(Retention.approve_erasure)
    hold = blocking(Retention.hold)
    release = blocking(Retention.release)
    proposed = blocking(Retention.proposed)
    of_order = blocking(Retention.of_order)
