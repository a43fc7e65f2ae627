"""The records of training runs: writing them, and reading them back with their receipts verified."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from wayseal.inputs import check_id
from wayseal.ledger import Ledger
from wayseal_protocol.api import Find
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.training import (
    CONTRACT,
    MICRONATS,
    Closed,
    Entry,
    Opened,
    Plan,
    Post,
    Predicted,
    Release,
    Report,
    run_topic,
)
from wayseal_protocol.wire import decode, encode


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1."""
    input_bound: float
    """The mean upper bound on I(Z, X), in nats."""
    label_bound: float
    """The mean lower bound on I(Z, Y), in nats."""
    model_sha256: str


@dataclass
class History:
    """A run, as far as the chain has recorded it."""

    opened: Opened
    posts: dict[str, Post] = field(default_factory=dict)
    rounds: list[Closed] = field(default_factory=list)
    predictions: dict[str, list[int]] = field(default_factory=dict)
    """By vehicle: the number of the class predicted for each of its test samples."""
    release: Release | None = None

    @property
    def plan(self) -> Plan:
        return self.opened.plan

    @property
    def round(self) -> int:
        """The number of the open round."""
        return len(self.rounds)

    @property
    def is_trained(self) -> bool:
        return self.round == self.plan.rounds

    @property
    def model(self) -> bytes:
        """The SHA-256 of the last recorded model."""
        return self.rounds[-1].report.model if self.rounds else self.plan.model

    @property
    def epochs(self) -> list[Epoch]:
        ends = [(closed.means, closed.report.model) for closed in self.rounds if closed.means]
        return [
            Epoch(number, means.input / MICRONATS, means.label / MICRONATS, model.hex())
            for number, (means, model) in enumerate(ends, 1)
        ]

    def add(self, entry: Entry) -> None:
        match entry:
            case Post():
                self.posts[entry.server] = entry
            case Closed():
                self.rounds.append(entry)
            case Predicted():
                self.predictions.setdefault(entry.vehicle, []).extend(entry.classes)
            case Release():
                self.release = entry


def _entry_in(proved: Proved) -> Entry:
    shape: Any = Entry
    entry: Entry | None = proved.leaf.outcome.event(CONTRACT, "entry", shape)
    if entry is None:
        raise Unproved("bad-answer", "the receipt is not for a training record")
    return entry


class Run:
    """One training run's calls: `Run(client.ledger, id)`."""

    def __init__(self, ledger: Ledger, id: str) -> None:
        self.ledger = ledger
        self.id = check_id(id, "a training run")

    @classmethod
    async def begin(cls, ledger: Ledger, plan: Plan) -> "Run":
        proved = await ledger.submit("notary", ledger.sign("notary", CONTRACT, "begin", plan))
        return cls(ledger, decode(proved.leaf.outcome.result, str, "result"))

    async def _call(self, function: str, *arguments: object, done: str = "") -> None:
        """`done` is the refusal which says that another call has had the same effect."""
        try:
            await self.ledger.submit("notary", self.ledger.sign("notary", CONTRACT, function, self.id, *arguments))
        except Refused as refusal:
            if refusal.code != done:
                raise

    async def post(self, address: str, tls_key: bytes) -> None:
        await self._call("post", address, tls_key)

    async def report(self, report: Report) -> None:
        await self._call("report", report, done="round-closed")

    async def predict(self, vehicle: str, start: int, classes: Sequence[int]) -> None:
        await self._call("predict", vehicle, start, classes, done="already-tested")

    async def release(self) -> Release:
        await self._call("release", done="already-released")
        return await self.released()

    async def released(self) -> Release:
        """The finished run's model. Any member may ask."""

        def release_in(leaves: list[Proved]) -> Release:
            match [_entry_in(leaf) for leaf in leaves]:
                case [Release(run=self.id) as release]:
                    return release
            raise Unproved("bad-answer", "the receipt is not for the release asked for")

        leaves, _ = await self.ledger.find(Find("notary", CONTRACT, "released", encode((self.id,))), release_in)
        return release_in(leaves)

    async def require_good_standing(self, name: str) -> None:
        await self.ledger.view("notary", CONTRACT, "in_good_standing", self.id, name, shape=object)

    async def _entries(self, skipped: int, wait: bool) -> AsyncIterator[Entry]:
        async for _, proved in self.ledger.follow("notary", run_topic(self.id), skipped, wait=wait):
            yield _entry_in(proved)

    async def _read(self) -> tuple[History, int]:
        entries = [entry async for entry in self._entries(0, wait=False)]
        if not entries or not isinstance(entries[0], Opened):
            raise Unproved("bad-answer", f"the nodes left out the beginning of run {self.id}")
        history = History(entries[0])
        for entry in entries:
            history.add(entry)
        return history, len(entries)

    async def history(self) -> History:
        return (await self._read())[0]

    async def follow(self) -> AsyncIterator[History]:
        """One history, as it is now and again each time that it has grown. Never ends, and outlasts any outage."""
        history, count = await self._read()
        yield history
        async for entry in self._entries(count, wait=True):
            history.add(entry)
            yield history
