"""Waking the tasks that wait for something to change."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


class Signals:
    def __init__(self) -> None:
        self._watchers: dict[Hashable, set[asyncio.Event]] = {}

    @contextmanager
    def watch(self, *subjects: Hashable) -> Iterator[asyncio.Event]:
        """Watch first and look second, so that no change falls in between."""
        event = asyncio.Event()
        for subject in subjects:
            self._watchers.setdefault(subject, set()).add(event)
        try:
            yield event
        finally:
            for subject in subjects:
                watchers = self._watchers[subject]
                watchers.discard(event)
                if not watchers:
                    del self._watchers[subject]

    def fire(self, subject: Hashable) -> None:
        for event in self._watchers.get(subject, ()):
            event.set()

    def fire_all(self) -> None:
        for subject in self._watchers:
            self.fire(subject)


async def wait_for(event: asyncio.Event, timeout_s: float) -> bool:
    """Whether the event came in time. It is cleared for the next wait."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()
    came = event.is_set()
    event.clear()
    return came


def settle(future: "asyncio.Future[Any]", result: object) -> None:
    if not future.done():
        if isinstance(result, BaseException):
            future.set_exception(result)
        else:
            future.set_result(result)
