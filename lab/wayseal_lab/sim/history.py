"""Linearizability of what clients see.

The object is a list that only grows: a write returns its position and a read the list's length. The referee checks
that all nodes hold one list, which leaves only one order to try. In it, a history is linearizable exactly when each
operation falls after every one that had ended before it began.
"""

from wayseal_lab.sim.world import Violation


class History:
    def __init__(self) -> None:
        self.size = 0
        """The longest list that an ended operation has seen. Each operation notes it when it begins."""

    def wrote(self, size_at_start: int, position: int) -> None:
        if position < size_at_start:
            raise Violation("linearizable", f"a write lands at {position}, after {size_at_start} leaves were seen")
        self.size = max(self.size, position + 1)

    def read(self, size_at_start: int, size: int) -> None:
        if size < size_at_start:
            raise Violation("linearizable", f"a read sees {size} leaves, after {size_at_start} were seen")
        self.size = max(self.size, size)
