"""One stream of one recorder for one order, from a first heartbeat to a signed end."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from wayseal import kinds
from wayseal.inputs import check_name, from_ms, now_ms, to_ms
from wayseal.known_orders import KnownOrders
from wayseal.profile import Profile
from wayseal.recorder.folder import SpoolFull
from wayseal.recorder.sealer import Draft, Sealer
from wayseal.recorder.spool import Spool
from wayseal.stream import Item
from wayseal_protocol.errors import Refused
from wayseal_protocol.transaction import new_nonce


def check_kind(kind: str) -> str:
    if kind in (kinds.HEARTBEAT, kinds.END_OF_TRIP):
        raise Refused("bad-name", f"only the recorder itself writes the kind {kind}")
    return check_name(kind, "kind")


class Trip:
    """`label` is an order's id, or `STANDING`. With `late`, the order's being over does not end the trip."""

    def __init__(self, profile: Profile, spool: Spool, label: str, heartbeat_s: float, *, late: bool = False) -> None:
        self.profile, self.spool, self.label = profile, spool, label
        self._known = KnownOrders(profile, spool.path)
        self._late, self._id, self._ended = late, new_nonce(), False
        self._heartbeat_s, self._started, self._refused = heartbeat_s, time.monotonic(), 0
        self._order = label
        self._direct = self._find_direct()
        self._holder = None if self._direct else Sealer(profile, spool, self._id, label, None)
        self.beat()

    def is_over(self) -> bool:
        return not self._late and self._known.is_over(self._order)

    def _find_direct(self) -> Sealer | None:
        if (order := self._known.find(self.label)) is None:
            return None
        self._order = order.id
        return Sealer(self.profile, self.spool, self._id, self.label, order)

    def sealer(self) -> Sealer:
        """A trip stops holding only once all that it held is released, so that its records keep their order."""
        self._require_open()
        if self._holder and self.spool.held(self._id, self.label, 1):
            return self._holder
        self._direct = self._direct or self._find_direct()
        sealer = self._direct or self._holder
        assert sealer
        return sealer

    def _require_open(self) -> None:
        if self._ended:
            raise Refused("closed", "the recorder has signed the end of its trip")

    @contextmanager
    def counting_refusals(self, records: int) -> Iterator[ExitStack]:
        try:
            with ExitStack() as stack:
                yield stack
        except SpoolFull:
            self._refused += records
            raise

    def put(self, sealer: Sealer, drafts: Sequence[Draft]) -> list[tuple[int, list[str | None]]]:
        """Inside `Spool.writing`."""
        self._require_open()
        bulk = sum(draft.size for draft in drafts if draft.body)
        self.spool.require_room(sum(draft.size for draft in drafts), bulk=bulk > 0, written=bulk)
        return [sealer.put(draft) for draft in drafts]

    def record(self, kind: str, items: list[Item]) -> list[str | None]:
        sealer = self.sealer()
        with self.counting_refusals(len(items)) as stack:
            drafts = sealer.seal(stack, kind, items)
            with self.spool.writing():
                return [id for _, ids in self.put(sealer, drafts) for id in ids]

    def _mark(self, contents: kinds.Heartbeat | kinds.EndOfTrip) -> None:
        """These ignore the spool's limit, since they are how a full spool comes to show on the chain."""
        item = (contents.encode(), to_ms(contents.time), "")
        # Sealed under the lock, so that no other thread's held batch can come to follow the end of the trip.
        with self.spool.writing():
            sealer = self.sealer()
            sealer.put(sealer.seal_small(contents.kind, [item]))
            self._ended = isinstance(contents, kinds.EndOfTrip)

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._started, 3)

    def beat(self) -> None:
        now = from_ms(now_ms())
        self._mark(kinds.Heartbeat(now, self._elapsed_s(), self._heartbeat_s, self.spool.size, self._refused))

    def end(self) -> None:
        try:
            self._mark(kinds.EndOfTrip(from_ms(now_ms()), self._elapsed_s(), self._refused))
        finally:
            self._ended = True
