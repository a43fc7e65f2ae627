"""Faults in a node's own files."""

from wayseal_protocol.errors import WaysealError


class Damage(WaysealError):
    """Stored data is not what was written."""

    def __init__(self, message: str) -> None:
        super().__init__("damaged", message)


class CannotRun(WaysealError):
    """The node must not go on until its operator has acted."""
