"""Emptying a spool onto the chain: headers and small batches first, oldest first, and then large payloads."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TypeVar

from wayseal.known_orders import STANDING, KnownOrders
from wayseal.members import Members
from wayseal.orders import Orders
from wayseal.parts import Parts
from wayseal.profile import Profile
from wayseal.recorder.courier import Courier
from wayseal.recorder.folder import SpoolFull, try_lock
from wayseal.recorder.pace import Pace
from wayseal.recorder.sealer import Sealer
from wayseal.recorder.spool import EVERY_BATCH, Backlog, Entry, Spool
from wayseal.transfers import Progress, no_progress
from wayseal_protocol.batch import Notarised, read_submission
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.facts import Order
from wayseal_protocol.fleet import is_standing
from wayseal_protocol.limits import KIB
from wayseal_protocol.transaction import read_header, transaction_id

T = TypeVar("T")

_WINDOW_BATCHES, _WINDOW_BYTES = 64, 256 * KIB
_POLL_S, _PAUSE_S = 0.1, 2.0
_REFRESH_S, _ASK_AGAIN_S, _RETRY_REFUSED_S = 60.0, 10.0, 900.0

log = logging.getLogger("wayseal.recorder")


@dataclass(slots=True)
class Delivery:
    """Counts of records, and what is still in the spool of those that it had at the start."""

    sent: int
    late: int
    """Of those sent, how many had to be handed in."""
    already_notarised: int
    left: list[Backlog]


class Sync:
    """`vehicle` opens held batches. It is `parts.profile`, except when a party hands in the spool."""

    def __init__(
        self, parts: Parts, spool: Spool, vehicle: Profile | None, pace: Pace | None, progress: Progress = no_progress
    ) -> None:
        self._parts, self._spool, self._vehicle = parts, spool, vehicle
        self._members = Members(parts.register)
        self._known = KnownOrders(parts.profile, spool.path if vehicle is parts.profile else None)
        self._orders = Orders(parts.register, self._members, self._known)
        self._courier = Courier(parts, spool, pace, progress)
        self._delivery = Delivery(0, 0, 0, [])
        self._keys: dict[str, Order] = {}
        self._due: dict[object, float] = {}

    def _is_due(self, chore: object, every_s: float) -> bool:
        now = time.monotonic()
        if due := now >= self._due.get(chore, now):
            self._due[chore] = now + every_s
        return due

    async def drain(self) -> Delivery:
        """Send what the spool holds now. Raises `Unavailable` if the nodes are out of reach."""
        spool = self._spool
        up_to, timeout_s = spool.last_number(), self._parts.ledger.failover.timeout_s
        deadline = time.monotonic() + timeout_s
        with (spool.path / "sync.lock").open("ab") as lock:
            # If another process is the sync, wait for it to do the work, or to end.
            while not (alone := try_lock(lock)) and not spool.is_settled(up_to):
                if not (problem := spool.sync_problem()):
                    deadline = time.monotonic() + timeout_s
                elif time.monotonic() > deadline:
                    raise Unavailable(
                        "sync-stopped", f"another process is syncing {spool.path}, and reports: {problem}"
                    )
                await asyncio.sleep(_POLL_S)
            if alone:
                await self._attempt(up_to)
        self._delivery.left = spool.status(up_to).backlog
        return self._delivery

    async def follow(self) -> None:
        """For ever, through any outage. Of several processes that call this, one works and the others stand by."""
        with (self._spool.path / "sync.lock").open("ab") as lock:
            while not try_lock(lock):
                await asyncio.sleep(5 * _POLL_S)
            while True:
                try:
                    await self._attempt(EVERY_BATCH)
                except (WaysealError, OSError) as error:
                    if self._is_due(("complaint", type(error)), _RETRY_REFUSED_S):
                        log.warning("the spool %s is not being sent: %s", self._spool.path, error)
                    await asyncio.sleep(_REFRESH_S if isinstance(error, Refused) else _PAUSE_S)

    async def release_all(self) -> int:
        """Returns how many held records were on the chain already."""
        up_to = self._spool.last_number()
        while await self._release(up_to):
            pass
        return self._delivery.already_notarised

    async def _attempt(self, up_to: int) -> None:
        self._due.pop("refresh", None)
        try:
            await _in_thread(self._spool.sweep)
            await self._work(up_to)
        except (WaysealError, OSError) as error:
            with suppress(WaysealError):
                self._spool.set_sync_problem(str(error))
            raise

    async def _work(self, up_to: int) -> None:
        spool, upload = self._spool, None
        try:
            while True:
                if self._is_due("refresh", _REFRESH_S):
                    await self._refresh()
                if self._is_due("retry", _RETRY_REFUSED_S):
                    await _in_thread(spool.retry_refused)
                released = await self._release(up_to)
                waiting = spool.oldest("waiting", _WINDOW_BATCHES, up_to)
                window = _window(waiting)
                await self._send(window)
                if released or len(window) < len(waiting) or len(waiting) == _WINDOW_BATCHES:
                    continue
                if upload and upload.done():
                    upload = upload.result()
                if not upload and (entries := spool.oldest("uploading", 1, up_to)):
                    upload = asyncio.create_task(self._upload(entries[0]))
                if upload:
                    await asyncio.wait([upload], timeout=_POLL_S)
                elif up_to != EVERY_BATCH:
                    return
                elif not window:
                    await asyncio.sleep(_POLL_S)
        finally:
            if upload:
                upload.cancel()
                await asyncio.gather(upload, return_exceptions=True)

    async def _refresh(self) -> None:
        """Learn, while there is a network, what recording without one will need."""
        ledger = self._parts.ledger
        await ledger.refresh_anchor()
        if self._vehicle is self._parts.profile:
            (await self._members.me()).require_role("sync a spool", "vehicle")
            assigned = {order.id for order in await self._orders.assigned()}
            for id in await _in_thread(self._known.running) - assigned:
                # This keeps the receipt that shows the order to be over, on which its recorders leave it.
                with suppress(Refused):
                    await self._orders.get(id)
        self._keys.clear()

        def note() -> None:
            with self._spool.writing():
                self._spool.note_anchor(ledger.anchor)
            self._spool.set_sync_problem(None)

        await _in_thread(note)

    async def _order_for(self, label: str) -> Order:
        name = self._spool.vehicle
        if label != STANDING:
            order = await self._orders.get(label)
            if not order.public_key:
                raise Refused("order-requested", f"order {label} has not been accepted")
            return order
        orders = await (self._orders.assigned() if self._vehicle is self._parts.profile else self._orders.mine())
        for order in sorted(orders, key=lambda each: each.status != "open"):
            if is_standing(order) and name in order.vehicles:
                return order
        raise Refused("no-standing-order", f"{name} has no standing order; its platform runs `wayseal order standing`")

    async def _release(self, up_to: int) -> bool:
        """Some of the held batches whose order's key can now be had. Returns whether there were any."""
        spool, stop = self._spool, Event()

        def on_read(_: int) -> None:
            if stop.is_set():
                raise InterruptedError

        if self._vehicle is None:
            return False
        for trip, label in spool.held_trips(up_to):
            if time.monotonic() < self._due.get((trip, label), 0):
                continue
            try:
                order = self._keys[label] = self._keys.get(label) or await self._order_for(label)
                sealer = Sealer(self._vehicle, spool, trip, label, order)
                window = _window(spool.held(trip, label, _WINDOW_BATCHES), bodies=True)
                stored = {} if self._vehicle is self._parts.profile else await self._stored(order, sealer, window)
                repeated = await _in_thread(partial(sealer.release, window, stored, on_read), stop)
                self._delivery.already_notarised += repeated
                return True
            except Refused as refusal:
                problem = "there is no room to seal it to its order" if isinstance(refusal, SpoolFull) else str(refusal)
                self._is_due((trip, label), _ASK_AGAIN_S)
                await _in_thread(partial(spool.explain_held, trip, label, problem))
        return False

    async def _stored(self, order: Order, sealer: Sealer, held: list[Entry]) -> dict[int, Notarised]:
        """By their first number, the batches of this trip and time that another copy of the spool has delivered."""
        batches, found = [], {}
        for entry in held:
            with suppress(WaysealError):
                batches.append(read_submission(read_header(entry.header))[0])
        if batches:
            window = min(each.start_ms for each in batches), max(each.end_ms for each in batches)
            async for _, notarised in self._parts.search.batches(order.id, self._spool.vehicle, None, *window):
                if notarised.batch.stream == sealer.stream_id:
                    with suppress(Refused):
                        await self._parts.reader.require_stored(notarised.signed_id)
                        found[notarised.batch.first] = notarised
        return found

    async def _send(self, window: list[Entry]) -> None:
        if not window:
            return
        results = await asyncio.gather(*map(self._courier.notarise, window), return_exceptions=True)

        def settle() -> None:
            with self._spool.writing():
                for entry, result in zip(window, results, strict=True):
                    if isinstance(result, Refused):
                        self._refused(entry, result)
                    elif isinstance(result, bytes) and entry.body:
                        self._spool.mark(entry, "uploading", upload=result)
                    elif not isinstance(result, BaseException):
                        self._done(entry, result)
                self._spool.note_anchor(self._parts.ledger.anchor)
            for entry in window:
                self._spool.drop_body(entry.body)

        await _in_thread(settle)
        for result in results:
            if isinstance(result, BaseException) and (not isinstance(result, Refused) or result.code == "revoked"):
                raise result

    async def _upload(self, entry: Entry) -> None:
        refusal = None
        try:
            await self._courier.upload(entry)
        except Refused as error:
            refusal = error

        def settle() -> None:
            with self._spool.writing():
                if refusal:
                    self._refused(entry, refusal)
                else:
                    self._done(entry, entry.upload)
            self._spool.drop_body(entry.body)

        await _in_thread(settle)

    def _refused(self, entry: Entry, refusal: Refused) -> None:
        """It stays: a refusal is one node's word, and may also stop being true."""
        self._spool.mark(entry, "damaged" if refusal.code == "damaged" else "refused", refusal.message)
        if self._is_due(("refusal", refusal.code), _RETRY_REFUSED_S):
            log.warning("a batch for order %s stays in the spool: %s", entry.label, refusal)

    def _done(self, entry: Entry, transaction: bytes | None) -> None:
        self._spool.remove(entry)
        if transaction is None:
            self._delivery.already_notarised += entry.records
        else:
            self._delivery.sent += entry.records
            if transaction != transaction_id(entry.header):
                self._delivery.late += entry.records
                if self._is_due(("late", entry.label), _REFRESH_S):
                    self._due.pop("refresh", None)


def _window(entries: list[Entry], *, bodies: bool = False) -> list[Entry]:
    """The first few, little enough for a weak link."""
    size = 0
    for count, entry in enumerate(entries):
        size += entry.size if bodies or not entry.body else len(entry.header)
        if count and size > _WINDOW_BYTES:
            return entries[:count]
    return entries


async def _in_thread(job: Callable[[], T], stop: Event | None = None) -> T:
    """A cancelled caller sets `stop` and waits for the job, so that the spool is not closed under it."""
    future = asyncio.ensure_future(asyncio.to_thread(job))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        await asyncio.gather(future, return_exceptions=True)
        raise
