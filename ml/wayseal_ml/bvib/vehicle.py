"""A vehicle: it holds its own data, runs the encoder, and moves on when its server fails.

It keeps nothing between turns. Each starts from the model that the chain names, so any server can take it over.
"""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256

from wayseal.training import History, Run
from wayseal_ml.bvib.dataset import Array, Share
from wayseal_ml.bvib.learning import Learner
from wayseal_ml.bvib.line import Line, Traffic
from wayseal_ml.bvib.messages import Begin, Crowd, Fetch, Finish, Gradients, Predict, Step
from wayseal_ml.bvib.model import Model, pack, unpack
from wayseal_ml.bvib.pace import Pace
from wayseal_ml.bvib.recipe import Schedule
from wayseal_ml.bvib.shelf import Shelf
from wayseal_ml.bvib.view import View, viewing
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.training import Plan, Post, Turn

_POLL_S = 1.0
_TEST_BATCH = 1024


def _servers_for(plan: Plan, vehicle: str) -> list[str]:
    """Its own first. The vehicles of one server have different second choices."""
    lap, home = divmod(plan.vehicles.index(vehicle), len(plan.servers))
    others = [*plan.servers[home + 1 :], *plan.servers[:home]]
    lap %= len(others) or 1
    return [plan.servers[home], *others[lap:], *others[:lap]]


def _untested(history: History, vehicle: str, test: Array) -> Iterator[tuple[int, Array]]:
    for start in range(len(history.predictions.get(vehicle, ())), len(test), _TEST_BATCH):
        yield start, test[start : start + _TEST_BATCH]


class _Vehicle:
    def __init__(self, view: View, share: Share, traffic: Traffic) -> None:
        self._view, self._history, self._share, self._traffic = view, view.history, share, traffic
        self._name = view.run.ledger.profile.name
        self._failed: set[Post] = set()

    def _best_post(self) -> Post | None:
        """A server that has started again has posted again, so its vehicles come back."""
        posts = map(self._history.posts.get, _servers_for(self._history.plan, self._name))
        return next((post for post in posts if post and post not in self._failed), None)

    async def run(self) -> None:
        while True:
            if (post := self._best_post()) is None:
                await self._view.until(self._best_post, _POLL_S)
                self._failed.clear()
                continue
            try:
                with closing(await Line.dial(post, self._view.run, self._traffic)) as line:
                    while self._best_post() == post:
                        if self._history.is_trained:
                            return await self._test(line)
                        await self._take_turn(line)
            except WaysealError as error:
                if error.code in ("diverged", "bad-data"):
                    raise
                self._failed.add(post)

    async def _model(self, line: Line, digest: bytes) -> Model:
        file = await line.ask(Fetch(digest), bytes | None)
        if file is None or sha256(file).digest() != digest:
            raise Unavailable("no-model", "the server did not give the model that the chain names")
        return Model.from_bytes(file, "the run's model")

    async def _take_turn(self, line: Line) -> None:
        """If the server still needs it. Asking again and again is also how a vehicle finds that its server is gone."""
        round, digest = self._history.round, self._history.model
        schedule = Schedule(self._history.plan, self._name, round)
        steps = len(schedule.picks(len(self._share.train)))
        if crowd := await line.ask(Begin(round, steps), Crowd | None):
            model = await self._model(line, digest)
            if schedule.recipe.method == "bvib":
                finish = await self._learn_split(
                    line, Learner(model, schedule, steps, "encoder"), schedule, Pace(crowd)
                )
            else:
                learner = await _learn_unsplit(model, schedule, self._share)
                finish = Finish(learner.packed(), (), tuple(learner.batches))
            await line.ask(finish, None)
        await self._view.past(round, _POLL_S)

    async def _learn_split(self, line: Line, encoder: Learner, schedule: Schedule, pace: Pace) -> Finish:
        for batch in schedule.batches(self._share.train):
            await pace.next_extraction()
            mean, spread = encoder.encode(batch.features)
            step = Step(pack([mean.detach().numpy(), spread.detach().numpy()]), batch.labels.tolist())
            answer = await line.ask(step, Gradients)
            by_mean, by_spread = unpack(answer.values, {"gradients": (2, *mean.shape)})["gradients"]
            encoder.correct((mean, spread), (by_mean, by_spread))
            pace.tune(answer.crowd)
        return Finish(encoder.packed(), pace.rates, ())

    async def _test(self, line: Line) -> None:
        await line.ask(Begin(self._history.round, 1), None)
        model = await self._model(line, self._history.model)
        self._traffic.is_in_use = True
        for start, features in _untested(self._history, self._name, self._share.test):
            await line.ask(Predict(start, model.compress(features)), None)


async def _learn_unsplit(model: Model, schedule: Schedule, share: Share) -> Learner:
    learner = Learner(model, schedule, len(schedule.picks(len(share.train))))
    for batch in schedule.batches(share.train):
        learner.learn_unsplit(batch)
        await asyncio.sleep(0)
    return learner


async def drive(run: Run, share: Share, traffic: Traffic) -> None:
    """Take part in a run until the chain has the predictions for this vehicle's test samples."""
    async with viewing(run) as view:
        await _Vehicle(view, share, traffic).run()


async def drive_alone(run: Run, share: Share, shelf: Shelf) -> None:
    """For the baselines that have no server: the run's one vehicle also reports."""
    name, history = run.ledger.profile.name, await run.history()
    if (file := shelf.get(history.model)) is None:
        raise Refused("no-model", f"{name} does not have the last recorded model, {history.model.hex()}")
    model, previous = Model.from_bytes(file, "the run's model"), history.model
    for round in range(history.round, history.plan.rounds):
        learner = await _learn_unsplit(model, Schedule(history.plan, name, round), share)
        model = model.averaged([learner.packed()])
        await run.report(report := shelf.report(round, (Turn(name, name, tuple(learner.batches), ()),), model))
        if previous != report.model:
            shelf.discard(previous)
        previous = report.model
    for start, features in _untested(history, name, share.test):
        await run.predict(name, start, model.decoder.predict(model.compress(features)))
