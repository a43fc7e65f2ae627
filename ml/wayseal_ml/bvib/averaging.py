"""How the servers come to one model after each round, with none of them in charge.

Each server pulls from the others the contributions that it lacks, averages them when it has all, and reports. If a
server dies, what it had passed on spreads from those who got it, and what it had not is asked of its vehicles again.
A turn may thus be contributed twice. The one with the lower digest stands, so that all reports come to agree.
"""

import asyncio
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import sha256

from wayseal_ml.bvib.line import Line, Traffic
from wayseal_ml.bvib.messages import Contribution, Fetch, Pull
from wayseal_ml.bvib.model import Model, unpack
from wayseal_ml.bvib.shelf import Shelf
from wayseal_ml.bvib.view import View
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.training import MAX_ROUND_BATCHES
from wayseal_protocol.wire import encode

_POLL_S = 2.0
_RETRY_S = 0.5


@dataclass(frozen=True)
class _Held:
    contribution: Contribution
    digest: bytes
    since_s: float


@dataclass
class Round:
    number: int
    file: bytes
    model: Model
    """The one that the round starts from."""
    held: dict[str, _Held] = field(default_factory=dict)

    def digests(self) -> dict[str, bytes]:
        return {vehicle: each.digest for vehicle, each in self.held.items()}


class Averaging:
    def __init__(self, view: View, shelf: Shelf, traffic: Traffic) -> None:
        self._view, self._history, self._shelf, self._traffic = view, view.history, shelf, traffic
        self._name = view.run.ledger.profile.name
        self._round: Round | None = None
        self._fetching = asyncio.Lock()

    @property
    def round(self) -> Round | None:
        """The open round, or None until this server has its model."""
        return self._round if self._round and self._round.number == self._history.round else None

    def add(self, round: Round, contribution: Contribution) -> None:
        turn, plan = contribution.turn, self._history.plan
        if turn.vehicle not in plan.vehicles or turn.server not in plan.servers:
            raise Refused("malformed", "the contribution names someone with no part in the run")
        if not 0 < len(turn.batches) <= MAX_ROUND_BATCHES // len(plan.vehicles):
            raise Refused("malformed", f"a turn cannot have {len(turn.batches):,} batches")
        unpack(contribution.weights, round.model.design.layout())
        digest = sha256(encode(contribution)).digest()
        if turn.vehicle not in round.held or digest < round.held[turn.vehicle].digest:
            round.held[turn.vehicle] = _Held(contribution, digest, time.monotonic())
            self._view.wake()

    async def offer(self, pull: Pull) -> Contribution | None:
        """Another server's contribution is passed on only if the caller has had time to get it from there."""
        asked_s = time.monotonic()

        def lacking() -> Contribution | None:
            for vehicle, each in self.round.held.items() if self.round and self.round.number == pull.round else ():
                is_due = each.contribution.turn.server == self._name or each.since_s < asked_s - _POLL_S
                if is_due and (vehicle not in pull.held or each.digest < pull.held[vehicle]):
                    return each.contribution
            return None

        await self._view.until(lambda: self._history.round > pull.round or lacking(), _POLL_S)
        return lacking()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._report())
            for peer in set(self._history.plan.servers) - {self._name}:
                group.create_task(self._keep_in_touch(peer))
            while True:
                number = self._history.round
                if file := self._shelf.get(self._history.model):
                    self._open(number, file)
                await self._view.past(number)

    def _open(self, number: int, file: bytes) -> None:
        if self.round is None and number == self._history.round:
            self._round = Round(number, file, Model.from_bytes(file, "the run's model"))
            self._view.wake()
            recorded = [self._history.plan.model, *(closed.report.model for closed in self._history.rounds)]
            for old in set(recorded[-4:-2]) - set(recorded[-2:]):
                self._shelf.discard(old)

    async def _report(self) -> None:
        vehicles = self._history.plan.vehicles
        reported: tuple[int, dict[str, bytes]] | None = None

        def is_due() -> bool:
            round = self.round
            return bool(round and len(round.held) == len(vehicles) and (round.number, round.digests()) != reported)

        while await self._view.until(is_due):
            round = self.round
            assert round
            digests, each = round.digests(), [round.held[vehicle].contribution for vehicle in vehicles]
            model = round.model.averaged([contribution.weights for contribution in each])
            report = self._shelf.report(round.number, tuple(contribution.turn for contribution in each), model)
            with suppress(Unavailable):
                await self._view.run.report(report)
                reported = (round.number, digests)

    async def _keep_in_touch(self, peer: str) -> None:
        await self._view.until(lambda: peer in self._history.posts)
        while not (self._history.is_trained and self.round):
            try:
                with closing(await Line.dial(self._history.posts[peer], self._view.run, self._traffic)) as line:
                    while not (self._history.is_trained and self.round):
                        await (self._pull(line, self.round) if self.round else self._fetch(line))
            except WaysealError:
                await asyncio.sleep(_RETRY_S)

    async def _pull(self, line: Line, round: Round) -> None:
        if contribution := await line.ask(Pull(round.number, round.digests()), Contribution | None):
            self.add(round, contribution)
        else:
            await self._view.past(round.number, _RETRY_S)

    async def _fetch(self, line: Line) -> None:
        """For a server that was not among the majority, or was away."""
        async with self._fetching:
            number, digest = self._history.round, self._history.model
            if self.round is None:
                file = self._shelf.get(digest) or await line.ask(Fetch(digest), bytes | None)
                if file and sha256(file).digest() == digest:
                    self._shelf.put(file)
                    self._open(number, file)
        await self._view.until(lambda: self.round, _RETRY_S)
