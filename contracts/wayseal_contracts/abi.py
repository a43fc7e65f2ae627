"""A contract as its callers see it: named functions from encoded arguments to an encoded result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from wayseal_contracts.call import Call
from wayseal_protocol.api import Page
from wayseal_protocol.wire import CHAINS, Chain, decode, encode

F = TypeVar("F", bound=Callable[..., object])
Check = Callable[..., None]

PayloadRule = Literal["none", "inline", "any"]
"""The payload that a function's transactions must carry."""


@dataclass(frozen=True, slots=True)
class Function:
    invoke: Callable[[Call, bytes], bytes]
    """Raises `Refused` to fail the call. Any other exception is a fault of the host, and stops the replica."""
    is_view: bool
    payload: PayloadRule = "none"
    chains: tuple[Chain, ...] = CHAINS
    gives_pages: bool = False
    """Whether the view names leaves that its caller may see, so that a node may attach their proofs."""
    check: Callable[[Call, bytes], object] | None = None
    """Raises whenever `invoke` would, but writes nothing. The leader runs it in place of a trial."""


class Contract:
    def __init__(self, name: str) -> None:
        self.name = name
        self.functions: dict[str, Function] = {}

    def export(self, *chains: Chain, payload: PayloadRule = "none", check: Check | None = None) -> Callable[[F], F]:
        """Make a built-in function, whose first parameter is the `Call`, an entry point for transactions."""
        return lambda body: self._add(body, False, payload, chains, check)

    def view(self, *chains: Chain) -> Callable[[F], F]:
        return lambda body: self._add(body, True, "none", chains)

    def _add(
        self, body: F, is_view: bool, payload: PayloadRule, chains: tuple[Chain, ...], check: Check | None = None
    ) -> F:
        _, *parameters, result = get_type_hints(body, include_extras=True).values()
        shape: Any = tuple.__class_getitem__(tuple(parameters))
        what = f"arguments of {self.name}.{body.__name__}"

        def invoke(call: Call, arguments: bytes) -> bytes:
            return encode(body(call, *decode(arguments, shape, what)))

        checked = check and (lambda call, arguments: check(call, *decode(arguments, shape, what)))
        self.functions[body.__name__] = Function(invoke, is_view, payload, chains, result is Page, checked)
        return body
