"""Makes a blocking twin of an async class, method by method, keeping each signature."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from wayseal_protocol.errors import Refused

P = ParamSpec("P")
T = TypeVar("T")


def _run(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    if loop.is_closed():
        coroutine.close()
        raise Refused("closed", "the client has been closed")
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        future.cancel()


class Twin:
    def __init__(self, target: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._target = target
        self._loop = loop


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Twin, /, *arguments: P.args, **options: P.kwargs) -> T:
        return _run(self._loop, method(self._target, *arguments, **options))

    return call


def blocking_iterator(
    method: Callable[Concatenate[Any, P], AsyncIterator[T]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    @wraps(method)
    def iterate(self: Twin, /, *arguments: P.args, **options: P.kwargs) -> Iterator[T]:
        items = method(self._target, *arguments, **options)

        async def take() -> T | None:
            return await anext(items, None)

        while (item := _run(self._loop, take())) is not None:
            yield item

    return iterate
