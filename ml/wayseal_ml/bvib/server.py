"""A server: it runs the decoder for its vehicles, and is a client of the ledger like any other."""

import asyncio
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from wayseal.training import Run
from wayseal_ml.bvib.averaging import Averaging, Round
from wayseal_ml.bvib.learning import Learner
from wayseal_ml.bvib.line import PATIENCE_S, Line, Tls, Traffic
from wayseal_ml.bvib.messages import Begin, Contribution, Fetch, Finish, Gradients, Predict, Pull, Request, Step
from wayseal_ml.bvib.model import pack, unpack
from wayseal_ml.bvib.recipe import Schedule, recipe_of
from wayseal_ml.bvib.shelf import Shelf
from wayseal_ml.bvib.view import View, viewing
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.limits import MIB
from wayseal_protocol.training import MAX_CALL_PREDICTIONS, Turn

_MAX_LINES = 512


@dataclass
class _Caller:
    name: str
    round: Round | None = None
    """That of the turn which it has begun."""
    decoder: Learner | None = None
    """Each turn has its own copy, so no turn depends on who else is at the server."""


class _Server:
    def __init__(self, view: View, shelf: Shelf, tls: Tls, traffic: Traffic) -> None:
        self._view, self._plan, self._shelf, self._tls, self._traffic = view, view.history.plan, shelf, tls, traffic
        self._is_split = recipe_of(self._plan).method == "bvib"
        self.averaging = Averaging(view, shelf, traffic)
        self._callers: Counter[str] = Counter()
        self._lines = 0

    @property
    def _crowd(self) -> int:
        return sum(self._callers[vehicle] > 0 for vehicle in self._plan.vehicles)

    async def attend(self, line: Line) -> None:
        self._lines += 1
        with closing(line), suppress(WaysealError):
            try:
                if self._lines <= _MAX_LINES:
                    await self._converse(line, _Caller(await line.admit(self._tls, self._view.run, self._view.history)))
            except WaysealError as error:
                await line.answer(error)
            finally:
                self._lines -= 1

    async def _converse(self, line: Line, caller: _Caller) -> None:
        self._callers[caller.name] += 1
        try:
            while True:
                await line.answer(await self._answer(caller, await line.request()))
        finally:
            self._callers[caller.name] -= 1

    async def _answer(self, caller: _Caller, request: Request) -> object:
        is_vehicle = caller.name in self._plan.vehicles
        match request:
            case Fetch(model):
                return self._shelf.get(model)
            case Pull() if not is_vehicle:
                return await self.averaging.offer(request)
            case Begin() if is_vehicle:
                return await self._begin(caller, request)
            case Step() if caller.round and caller.decoder and caller.decoder.step < caller.decoder.steps:
                return self._step(caller.round, caller.decoder, request)
            case Finish() if caller.round:
                self._finish(caller, caller.round, request)
                return None
            case Predict() if is_vehicle:
                await self._predict(caller.name, request)
                return None
        raise Refused("out-of-turn", f"{caller.name} may not send {type(request).__name__} now")

    async def _round_from(self, number: int) -> Round:
        """The open round, once this server has caught up with the caller."""
        await self._view.until(lambda: (round := self.averaging.round) and round.number >= number, PATIENCE_S / 2)
        if (round := self.averaging.round) is None or round.number < number:
            raise Unavailable("behind", f"the server does not have the model of round {number}")
        return round

    async def _begin(self, caller: _Caller, begin: Begin) -> int | None:
        round = await self._round_from(begin.round)
        if round.number != begin.round or round.number == self._plan.rounds or caller.name in round.held:
            return None
        schedule = Schedule(self._plan, caller.name, round.number)
        caller.round = round
        caller.decoder = Learner(round.model, schedule, begin.steps, "decoder") if self._is_split else None
        return self._crowd

    def _step(self, round: Round, decoder: Learner, step: Step) -> Gradients:
        code = round.model.design.code
        if max(step.labels) >= len(code.classes):
            raise Refused("malformed", f"the model has {len(code.classes)} classes, and a label is {max(step.labels)}")
        mean, spread = unpack(step.latents, {"latents": (2, len(step.labels), code.latent)})["latents"]
        return Gradients(pack(decoder.decode(mean, spread, np.array(step.labels))), self._crowd)

    def _finish(self, caller: _Caller, round: Round, finish: Finish) -> None:
        weights, batches = finish.weights, finish.batches
        if caller.decoder:
            weights, batches = weights + caller.decoder.packed(), tuple(caller.decoder.batches)
        caller.round = caller.decoder = None
        turn = Turn(caller.name, self._view.run.ledger.profile.name, batches, finish.rates)
        self.averaging.add(round, Contribution(turn, weights))

    async def _predict(self, vehicle: str, request: Predict) -> None:
        decoder = (await self._round_from(self._plan.rounds)).model.decoder
        if len(request.latents) > MAX_CALL_PREDICTIONS * decoder.code.sample_bytes:
            raise Refused("too-large", f"one request has {MAX_CALL_PREDICTIONS:,} latents at most")
        await self._view.run.predict(vehicle, request.start, decoder.predict(request.latents))


async def serve(run: Run, shelf: Shelf, tls: Tls, traffic: Traffic, host: str = "127.0.0.1") -> None:
    """Until it is cancelled. At least one of the run's servers must have the last recorded model on its shelf."""
    async with viewing(run) as view, asyncio.TaskGroup() as group:
        server = _Server(view, shelf, tls, traffic)

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            group.create_task(server.attend(Line(reader, writer, traffic)))

        with closing(await asyncio.start_server(accept, host, 0, ssl=tls.context, limit=MIB)) as listener:
            await run.post(f"{f'[{host}]' if ':' in host else host}:{listener.sockets[0].getsockname()[1]}", tls.key)
            await server.averaging.run()
