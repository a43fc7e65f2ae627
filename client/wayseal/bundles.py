"""Exporting evidence as a bundle, and the custody log."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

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
from wayseal_protocol.facts import MAX_REASON_CHARACTERS, Order
from wayseal_protocol.fleet import is_standing
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_TIME_MS

BEFORE_CRASH_MS, AFTER_CRASH_MS = 30 * 60_000, 10 * 60_000
"""How much of a standing order, which has no end, goes with an accident."""


def _around(selection: Selection, crash_ms: list[int]) -> Selection:
    """`crash_ms` are by the parties' own clocks, which also dated their records."""
    since_ms, until_ms = max(0, min(crash_ms) - BEFORE_CRASH_MS), min(MAX_TIME_MS, max(crash_ms) + AFTER_CRASH_MS)
    return replace(selection, since_ms=since_ms, until_ms=until_ms)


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
        from the orders that this identity can read. The export enters the custody log with its scope and `reason`.
        """
        asked = Selection(
            "",
            () if vehicle is None else (check_name(vehicle, "vehicle"),),
            tuple(sorted({check_name(kind, "kind") for kind in ([kinds] if isinstance(kinds, str) else kinds)})),
            *window_ms(since, until),
            check_text(reason, "reason", MAX_REASON_CHARACTERS),
        )
        if accident is not None:
            selections = await self._of_accident(replace(asked, topic=_topic(order, accident)))
        elif order is not None:
            selections = [replace(asked, topic=_topic(order, accident))]
        elif since or until:
            selections = await self._of_window(asked)
        else:
            raise Refused("no-scope", "say what to export: an order, an accident or a time window")
        return await export(self._parts, selections, Path(path), progress)

    async def _of_accident(self, asked: Selection) -> list[Selection]:
        """An order is one trip and goes whole, since a wrong clock could put the crash anywhere in it."""
        leaves = [proved.leaf async for _, proved in self._parts.ledger.follow("notary", asked.topic, wait=False)]
        accident, selections = replay(leaves).accident, [Selection(asked.topic, kinds=asked.kinds, reason=asked.reason)]
        for id in accident.orders:
            try:
                order = await self._parts.register.order(id)
            except Refused as refusal:
                if refusal.code != "no-access":
                    raise
                continue
            parties = [each for each in accident.parties if id in each.orders or each.vehicle in order.vehicles]
            if vehicles := tuple(party.vehicle for party in parties if asked.takes_vehicle(party.vehicle)):
                selection = replace(asked, topic=order_topic(id), vehicles=vehicles)
                if is_standing(order) and (asked.since_ms, asked.until_ms) == (0, MAX_TIME_MS):
                    selection = _around(selection, [party.time_ms for party in parties if party.report])
                selections.append(selection)
        return selections

    async def _of_window(self, asked: Selection) -> list[Selection]:
        orders = await self._parts.register.rows("orders", "mine", (), Order, lambda _: True)
        found = [order.id for order in orders if await self._has_any(order.id, asked)]
        if not found:
            raise Refused("not-found", f"no order of {self._parts.profile.name} has such records in that time window")
        return [replace(asked, topic=order_topic(id)) for id in found]

    async def _has_any(self, order: str, asked: Selection) -> bool:
        vehicle = asked.vehicles[0] if asked.vehicles else None
        async for _, notarised in self._parts.search.batches(order, vehicle, None, asked.since_ms, asked.until_ms):
            if asked.takes_kind(notarised.batch.kind):
                return True
        return False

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
