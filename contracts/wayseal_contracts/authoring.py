"""What a contract imports, for editors and type checkers. The VM reads a contract's source and never runs these."""

from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar, overload

F = TypeVar("F", bound=Callable[..., object])
K = TypeVar("K")
V = TypeVar("V")
D = TypeVar("D")


def _outside() -> NoReturn:
    raise RuntimeError("a contract runs only in the VM: use `wayseal contract run` or wayseal_contracts.testing")


def export(function: F) -> F:
    """Make a function an entry point for transactions. Its annotations are its interface, and are enforced."""
    return function


def view(function: F) -> F:
    """Make a function an entry point that only reads."""
    return function


def migration(function: Callable[[int], None]) -> Callable[[int], None]:
    """Run a function when this source comes into force. It is given the version before, which is 0 at first."""
    return function


class Var(Generic[V]):
    """A stored variable: `count = Var[int](0)`."""

    def __init__(self, first_value: V, /) -> None:
        pass

    def get(self) -> V:
        """A copy of the value."""
        _outside()

    def set(self, value: V, /) -> None:
        _outside()


class Map(Generic[K, V]):
    """A stored map, ordered by key: `owners = Map[int, str]()`. Each read gives a copy."""

    def __getitem__(self, key: K) -> V:
        _outside()

    def __setitem__(self, key: K, value: V) -> None:
        _outside()

    def __delitem__(self, key: K) -> None:
        _outside()

    def __contains__(self, key: K) -> bool:
        _outside()

    @overload
    def get(self, key: K, /) -> V | None: ...
    @overload
    def get(self, key: K, default: V | D, /) -> V | D: ...
    def get(self, key: K, default: object = None, /) -> object:
        _outside()

    def scan(
        self, limit: int, *, after: K | None = None, prefix: tuple[int | str | bytes, ...] | None = None
    ) -> list[tuple[K, V]]:
        """Up to 256 rows in order of key: those past `after`, whose keys begin with the parts in `prefix`."""
        _outside()


class Context:
    signer: str
    """The name of whoever signed the transaction, however many contracts it has passed through."""
    organisation: str
    role: str
    """The signer's."""
    caller: str
    """The signer's name, or `contract:NAME` where another contract made this call. Base authority on this."""
    contract: str
    height: int
    time_ms: int
    """The block's."""
    network: bytes


context = Context()


def emit(name: str, data: object = None) -> None:
    """Add an event to the call's receipt. Every member can read it."""
    _outside()


def call_contract(contract: str, function: str, /, *arguments: object) -> Any:
    """Call another contract, or look something up in a built-in one. If that fails, so does the whole call."""
    _outside()


def sha256(data: bytes) -> bytes:
    _outside()


def verify_signature(key: bytes, message: bytes, signature: bytes) -> bool:
    """Ed25519. The key has 32 bytes, or 33 as Wayseal writes them."""
    _outside()
