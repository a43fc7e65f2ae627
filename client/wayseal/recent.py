"""A small cache of the results of coroutines."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

K = TypeVar("K")
T = TypeVar("T")


class Recent(Generic[K, T]):
    """The last few results. Callers that ask at once share one run, and a failure is not kept."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: dict[K, asyncio.Future[T]] = {}

    def _add(self, key: K, result: "asyncio.Future[T]") -> None:
        self._results[key] = result
        if len(self._results) > self._size:
            del self._results[next(iter(self._results))]

    def put(self, key: K, value: T) -> None:
        result = asyncio.get_running_loop().create_future()
        result.set_result(value)
        self._add(key, result)

    async def get(self, key: K, make: Callable[[], Coroutine[Any, Any, T]]) -> T:
        result = self._results.get(key)
        if result is None:
            self._add(key, result := asyncio.create_task(make()))
            result.add_done_callback(
                lambda done: (done.cancelled() or done.exception()) and self._results.pop(key, None)
            )
        return result.result() if result.done() else await asyncio.shield(result)
