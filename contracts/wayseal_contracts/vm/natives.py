"""Tables of the functions and methods that contracts can call. A contract reaches nothing that is not in one.

An entry's annotations say which types each argument may have, and are checked before it runs. It is given the
meter first, and charges for its operands before it works on them.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

F = TypeVar("F", bound=Callable[..., Any])

Items = Annotated[Any, "items"]
"""Anything that a loop can run over, which includes `range(...)` and generators."""
Key = Annotated[Any, "key"]
"""A function of one argument, or a lambda."""


class Takes(NamedTuple):
    """What one parameter takes."""

    types: frozenset[type] | None
    """None for any."""
    role: str


class Native(NamedTuple):
    name: str
    body: Callable[..., Any]
    signature: inspect.Signature
    takes: dict[str, Takes]
    price: int
    is_lazy: bool
    """It gives an iterator, which is no value, so it can only stand where something loops over it."""
    failure: str
    """What it means when the host's own function refuses the arguments."""


def _takes(annotation: Any) -> Takes:
    if get_origin(annotation) is Annotated:
        return Takes(None, get_args(annotation)[1])
    if annotation is Any:
        return Takes(None, "value")
    members = (annotation,) if get_origin(annotation) in (None, list, dict, tuple) else get_args(annotation)
    types = {get_origin(member) or member for member in members}
    return Takes(frozenset(types | {bool} if int in types else types), "value")


class Natives(dict[str, Native]):
    def add(self, name: str = "", *, price: int = 0, lazy: bool = False, failure: str = "") -> Callable[[F], F]:
        def enter(body: F) -> F:
            _, *parameters = inspect.signature(body).parameters.values()
            takes = {parameter.name: _takes(parameter.annotation) for parameter in parameters}
            known = name or body.__name__.strip("_")
            self[known] = Native(known, body, inspect.Signature(parameters), takes, price, lazy, failure)
            return body

        return enter
