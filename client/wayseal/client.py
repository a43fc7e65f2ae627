"""The client: one identity's connection to a network."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from wayseal.access import Accesses
from wayseal.accidents import Accidents
from wayseal.bundles import Bundles
from wayseal.contracts import Contracts
from wayseal.failover import DEFAULT_TIMEOUT_S
from wayseal.files import StrPath, replacing
from wayseal.fleet import Fleet
from wayseal.governance import Governance
from wayseal.inputs import check_id, check_name, check_text, ms_or_now, now_ms, to_ms, window_ms
from wayseal.members import Members
from wayseal.openings import OwnOpenings
from wayseal.orders import Orders
from wayseal.parts import Parts
from wayseal.profile import Profile
from wayseal.receipt import ProvedBatch, Receipt
from wayseal.recent import Recent
from wayseal.records import Description, Record
from wayseal.retention import Retention
from wayseal.transfers import Progress, no_progress
from wayseal.writer import MAX_INLINE_RECORD_BYTES, Writer
from wayseal_protocol.batch import MAX_NAME_CHARACTERS
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import Signer
from wayseal_protocol.tlog import write_policy
from wayseal_protocol.wire import Bytes, Chain


def _as_bytes(data: Bytes) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"a record is bytes, not {type(data).__name__}")
    return bytes(data)


class Client:
    """Make one with `connect`. It fails over between nodes, and verifies every receipt and all that it fetches."""

    def __init__(self, profile: Profile, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        self.profile = profile
        parts = self.parts = Parts(profile, timeout_s)
        self.ledger, self._transfers, self._reader, self._search = (
            parts.ledger,
            parts.transfers,
            parts.reader,
            parts.search,
        )
        self._own_openings = OwnOpenings(profile.path)
        self.members = Members(parts.register)
        self.orders = Orders(parts.register, self.members)
        self.access = Accesses(parts.register, parts.keychain, parts.reader, parts.search)
        self.contracts = Contracts(parts)
        self.accidents = Accidents(parts)
        self.bundles = Bundles(parts)
        self.fleet = Fleet(parts)
        self.governance = Governance(parts)
        self.retention = Retention(parts)
        self._writers: dict[str, Writer] = {}
        self._starting = Recent[str, Writer](1024)

    async def close(self) -> None:
        for writer in list(self._writers.values()):
            await writer.close()
        await self.ledger.nodes.close()

    async def _writer(self, order: str) -> Writer:
        id = check_id(order, "an order")

        async def start() -> Writer:
            row = await self.orders.get(id)
            if not row.public_key:
                raise Refused("order-requested", f"order {id} has not been accepted")
            await self.ledger.refresh_anchor()
            return self._writers.setdefault(id, Writer(self.ledger, self._transfers, id, row.public_key))

        return self._writers.get(id) or await self._starting.get(id, start)

    async def submit(
        self, order: str, data: Bytes, kind: str = "telemetry", *, at: datetime | None = None, name: str = ""
    ) -> Receipt:
        """Seal and notarise one record, captured `at` or now. Returns once a quorum of nodes has synced it."""
        data, time_ms = data if type(data) is bytes else _as_bytes(data), ms_or_now(at)
        check_name(kind, "kind")
        if name:
            check_text(name, "name", MAX_NAME_CHARACTERS)
        writer = self._writers.get(order) or await self._writer(order)
        if len(data) > MAX_INLINE_RECORD_BYTES:
            return await writer.add_file(BytesIO(data), len(data), time_ms, name, kind, no_progress)
        batch, index = writer.add(data, time_ms, name, kind)
        return Receipt(await batch, index)

    async def submit_many(
        self, order: str, records: Iterable[Bytes], kind: str = "telemetry", *, at: Iterable[datetime] | None = None
    ) -> list[Receipt]:
        """A receipt for each record, in order. If only some fail, raises `PartlySubmitted` with the others'."""
        datas = [data if type(data) is bytes else _as_bytes(data) for data in records]
        times_ms = [now_ms()] * len(datas) if at is None else [to_ms(moment) for moment in at]
        if len(times_ms) != len(datas):
            raise Refused("bad-time", f"there are {len(datas):,} records but {len(times_ms):,} times")
        check_name(kind, "kind")
        writer = self._writers.get(order) or await self._writer(order)
        return await writer.add_many(datas, times_ms, kind)

    async def submit_file(
        self,
        order: str,
        file: StrPath | BinaryIO,
        kind: str = "file",
        *,
        at: datetime | None = None,
        name: str | None = None,
        progress: Progress = no_progress,
    ) -> Receipt:
        """Notarise a file or a stream as one record. A large one needs as much room in the temporary folder.

        The record's opening is kept in the profile, so that the vehicle, which has no key to the order, can export
        the receipt later.
        """
        time_ms = ms_or_now(at)
        check_name(kind, "kind")
        with ExitStack() as stack:
            size = 0
            if isinstance(file, str | os.PathLike):
                name = os.fsencode(Path(file).name).decode(errors="replace") if name is None else name
                file = stack.enter_context(Path(file).open("rb"))
                size = os.fstat(file.fileno()).st_size
            name = check_text(name or "", "name", MAX_NAME_CHARACTERS)
            receipt = await (await self._writer(order)).add_file(file, size, time_ms, name, kind, progress)
        await asyncio.to_thread(self._own_openings.keep, receipt.batch)
        return receipt

    async def fetch(self, record: str) -> bytes:
        sink = BytesIO()
        await self._reader.copy(record, sink, no_progress)
        return sink.getvalue()

    async def fetch_file(self, record: str, path: StrPath, *, progress: Progress = no_progress) -> Description:
        """Stream a record of any size to `path`, which appears only once all of it has been verified."""
        with replacing(Path(path)) as sink:
            return Description.of(await self._reader.copy(record, sink, progress))

    async def describe(self, record: str) -> Description:
        return (await self.receipt(record)).description

    async def receipt(self, record: str) -> Receipt:
        """For anyone who can open the record, and for the vehicle if it submitted the record as a file."""
        proved, notarised, index = await self._reader.locate(record)
        openings = self._own_openings.find(notarised) or (await self._reader.open(notarised)).openings
        return Receipt(ProvedBatch(notarised.id, proved, openings, self.ledger.trust), index)

    async def query(
        self,
        order: str | None = None,
        *,
        vehicle: str | None = None,
        kind: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> AsyncIterator[Record]:
        """An order's records by claimed time, both ends included. With no order, those of each order in turn."""
        vehicle = None if vehicle is None else check_name(vehicle, "vehicle")
        kind = None if kind is None else check_name(kind, "kind")
        window = window_ms(since, until)
        orders = [each.id for each in await self.orders.mine()] if order is None else [check_id(order, "an order")]
        for id in orders:
            async for record in self._search.records(id, vehicle, kind, *window):
                yield record

    def subscribe(self, order: str, cursor: str | None = None, *, follow: bool = True) -> AsyncIterator[Record]:
        """An order's records as they become fetchable: from its first, or from after the one that gave `cursor`.

        None is skipped or repeated, whichever nodes fail. Without `follow` it ends once it has caught up.
        """
        return self._search.subscribe(check_id(order, "an order"), cursor, follow=follow)

    async def latest_cursor(self, order: str) -> str:
        """For a subscription to only what comes from now on."""
        return await self._search.latest_cursor(check_id(order, "an order"))

    async def policy(self, chain: Chain = "notary", node_set: int | None = None) -> str:
        """A c2sp.org/tlog-policy for the chain's present node set, or for an earlier one."""
        await self.ledger.failover.attempt(chain, self.ledger.nodes.greet)
        return write_policy(self.ledger.trust, chain, node_set)


@asynccontextmanager
async def connect(
    profile: StrPath | Profile,
    *,
    passphrase: str | None = None,
    signer: Signer | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> AsyncIterator[Client]:
    """`timeout_s` is how long a call goes on trying nodes before it raises `Unavailable`."""
    if not isinstance(profile, Profile):
        profile = Profile(profile, passphrase=passphrase, signer=signer)
    client = Client(profile, timeout_s)
    try:
        yield client
    finally:
        await client.close()
