"""A run's history, kept up to date, for tasks that wait on it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from wayseal.training import History, Run
from wayseal_protocol.errors import first_cause


class View:
    def __init__(self, run: Run, history: History) -> None:
        self.run, self.history = run, history
        self._changed = asyncio.Event()

    def wake(self) -> None:
        """Have every waiting task look at its condition again."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._changed.wait()
        return bool(condition())

    async def past(self, round: int, timeout_s: float | None = None) -> bool:
        return await self.until(lambda: self.history.round > round, timeout_s)


@asynccontextmanager
async def viewing(run: Run) -> AsyncIterator[View]:
    histories = run.follow()
    view = View(run, await anext(histories))

    async def keep_up() -> None:
        async for _ in histories:
            view.wake()

    try:
        async with asyncio.TaskGroup() as group:
            following = group.create_task(keep_up())
            yield view
            following.cancel()
    except ExceptionGroup as errors:
        raise first_cause(errors) from None
