"""Changes to the production code, made inside one of the lab's own processes and undone afterwards."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

Change = tuple[object, str, object]
"""An object, the name of one of its attributes, and the value to put there."""

Patch = Callable[..., Iterable[Change]]

PATCHES: dict[str, Patch] = {}


def patch(changes: Patch) -> Patch:
    """Make it known by its name, so that a lab node can be told to apply it."""
    PATCHES[changes.__name__] = changes
    return changes


def around(owner: object, name: str, wrapper: Callable[..., Any]) -> Change:
    """Calls go to `wrapper`, which gets the true function before their arguments."""
    call = partial(wrapper, getattr(owner, name))
    return owner, name, lambda *arguments, **keywords: call(*arguments, **keywords)


def always(owner: object, name: str, result: object = None) -> Change:
    return owner, name, lambda *_, **__: result


@contextmanager
def applied(changes: Iterable[Change]) -> Iterator[None]:
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        yield
