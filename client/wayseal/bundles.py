"""Exporting evidence as a bundle, and the custody log."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from wayseal.bundle.custody import CustodyEntry, custody_log, is_custodial
from wayseal.bundle.entries import read_entry
from wayseal.bundle.export import export
from wayseal.bundle.findings import Findings
from wayseal.bundle.signers import Signers
from wayseal.files import StrPath
from wayseal.inputs import check_id, check_name, check_text, window_ms
from wayseal.parts import Parts
from wayseal.transfers import Progress, no_progress
from wayseal.twin import Twin, blocking
from wayseal_protocol.accident import accident_topic, replay
from wayseal_protocol.errors import Refused
from wayseal_protocol.export import Selection
from wayseal_protocol.facts import MAX_REASON_CHARACTERS, Order, Scope
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_TIME_MS

BEFORE_CRASH_MS, AFTER_CRASH_MS = 30 * 60_000, 10 * 60_000


def _topic(order: str | None, accident: str | None) -> str:
    if order is not None and accident is None:
        return order_topic(check_id(order, "an order"))
    if accident is not None and order is None:
        return accident_topic(check_id(accident, "an accident"))
    raise Refused("bad-scope", "name either an order or an accident")


class Bundles:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    async def export(
        self,
        path: StrPath,
        *,
        order: str | None = None,
        accident: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        vehicle: str | None = None,
        kinds: Sequence[str] = (),
        reason: str = "",
        progress: Progress = no_progress,
    ) -> Findings:
        """Write a ZIP of an order's records or, with only a time window, of each of this identity's orders in it.

        An accident's bundle has its votes, the measurements that this identity was granted, and its parties' records
        around the crash from the orders that this identity can read. The export enters the custody log with its scope
        and `reason`, for ever.
        """
        scope = Scope(None if vehicle is None else check_name(vehicle, "vehicle"), *window_ms(since, until))
        kinds = tuple(sorted({check_name(kind, "kind") for kind in ([kinds] if isinstance(kinds, str) else kinds)}))
        check_text(reason, "reason", MAX_REASON_CHARACTERS)
        if order is not None or accident is not None:
            scopes = {_topic(order, accident): scope}
        elif since or until:
            scopes = {order_topic(id): scope for id in await self._orders_within(scope, kinds)}
        else:
            raise Refused("no-scope", "say what to export: an order, an accident or a time window")
        if accident is not None:
            scopes = await self._around_crash(_topic(order, accident), scope)
        selections = [Selection(topic, each, kinds, reason) for topic, each in scopes.items()]
        return await export(self._parts, selections, Path(path), progress)

    async def _around_crash(self, topic: str, asked: Scope) -> dict[str, Scope]:
        ledger, scopes = self._parts.ledger, {topic: Scope()}
        accident = replay([proved.leaf async for _, proved in ledger.follow("notary", topic, wait=False)]).accident
        for order in accident.orders:
            parties = [
                each for each in accident.parties if order in each.orders and asked.vehicle in (None, each.vehicle)
            ]
            if parties and await self._is_party(order):
                # By each party's own clock, which also dated its records.
                times_ms = [party.time_ms for party in parties]
                scopes[order_topic(order)] = Scope(
                    parties[0].vehicle if len(parties) == 1 else None,
                    asked.since_ms or max(0, min(*times_ms, asked.until_ms) - BEFORE_CRASH_MS),
                    asked.until_ms
                    if asked.until_ms < MAX_TIME_MS
                    else min(MAX_TIME_MS, max(*times_ms, asked.since_ms) + AFTER_CRASH_MS),
                )
        return scopes

    async def _is_party(self, order: str) -> bool:
        try:
            await self._parts.register.order(order)
        except Refused as refusal:
            if refusal.code != "no-access":
                raise
            return False
        return True

    async def _orders_within(self, scope: Scope, kinds: tuple[str, ...]) -> list[str]:
        parts, found = self._parts, []
        for order in await parts.register.rows("orders", "mine", (), Order, lambda _: True):
            async for _, notarised in parts.search.batches(
                order.id, scope.vehicle, None, scope.since_ms, scope.until_ms
            ):
                if not kinds or notarised.batch.kind in kinds:
                    found.append(order.id)
                    break
        if not found:
            raise Refused("not-found", f"no order of {parts.profile.name} has such records in that time window")
        return found

    async def custody(self, order: str | None = None, *, accident: str | None = None) -> list[CustodyEntry]:
        """Every request, grant, export, hand-in, hold and erasure, oldest first. Links prove that none is skipped.

        Reading with a key that has already been granted cannot be logged.
        """
        ledger, topic = self._parts.ledger, _topic(order, accident)
        every = (read_entry(proved, ledger.network) async for _, proved in ledger.follow("notary", topic, wait=False))
        entries, signers = [entry async for entry in every if is_custodial(entry)], Signers(ledger.trust)
        await signers.fetch(ledger, topic, entries)
        return custody_log(entries, signers)


class BlockingBundles(Twin):
    export = blocking(Bundles.export)
    custody = blocking(Bundles.custody)
