"""Gas for a built-in function: the storage that it touches and the bytes that it leaves."""

from collections.abc import Iterator
from contextlib import contextmanager

from wayseal_contracts.call import Call
from wayseal_contracts.state import Rows, State
from wayseal_contracts.vm.prices import EVENT, KEPT_BYTE, READ, ROW, SCAN, WRITE


class _Metered(State):
    def __init__(self, state: State) -> None:
        self._state = state
        self.gas = 0

    def get(self, key: bytes) -> bytes | None:
        value = self._state.get(key)
        self.gas += READ + len(value or b"")
        return value

    def set(self, key: bytes, value: bytes | None) -> None:
        self.gas += WRITE + KEPT_BYTE * (len(key) + len(value or b""))
        self._state.set(key, value)

    def scan(self, start: bytes, stop: bytes, limit: int) -> Rows:
        rows = self._state.scan(start, stop, limit)
        self.gas += SCAN + sum(ROW + len(value) for _, value in rows)
        return rows


@contextmanager
def metered(call: Call) -> Iterator[None]:
    """Counts and does not limit: the function's own bounds do that. The gas does count towards its block's."""
    state, meter = call.state, _Metered(call.state)
    call.state = meter
    try:
        yield
    finally:
        call.state = state
    events = sum(EVENT + KEPT_BYTE * len(event.data) for event in call.events)
    # The runtime reads each topic's head, then writes it and the leaf's position.
    call.gas += meter.gas + events + len(call.topics) * (READ + 2 * WRITE)
