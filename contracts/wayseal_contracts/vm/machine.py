"""One transaction's or view's way through members' contracts."""

from collections.abc import Callable

from wayseal_contracts.call import Call
from wayseal_contracts.vm.meter import Fault, Meter


class Machine(Meter):
    __slots__ = ("call", "event_bytes", "prefix", "reach", "read_only", "running")

    def __init__(self, call: Call, gas: int, reach: Callable[["Machine", str, str, bytes], bytes]) -> None:
        super().__init__(gas)
        self.call = call
        self.reach = reach
        """Calls a function of another contract, given their names and the encoded arguments."""
        self.running: list[str] = []
        """The contracts that have been entered and not left, outermost first."""
        self.prefix = b""
        """Of the innermost one's storage."""
        self.read_only = False
        self.event_bytes = 0

    def require_writable(self, action: str) -> None:
        if self.read_only:
            raise Fault("read-only", f"a view, and whatever it calls, cannot {action}")
