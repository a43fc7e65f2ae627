"""Faults in a node's own files."""

from wayseal_protocol.errors import WaysealError


class Damage(OSError):
    """Stored data is not what was written. Were it a `WaysealError`, execution would record it as an outcome."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class BucketError(OSError):
    """The S3 store has failed. The local disk is not in doubt."""


class CannotRun(WaysealError):
    """The node must not go on until its operator has acted."""
