"""The errors that Wayseal reports. Each has a stable code for programs and a message for people."""


class WaysealError(Exception):
    """Base of every error that Wayseal raises on purpose."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Refused(WaysealError):
    """The request is wrong or not allowed. Sending it again unchanged is unlikely to help."""


class Unavailable(WaysealError):
    """No answer can be given now. A write may or may not have been recorded; sending it again is safe."""


class Unproved(WaysealError):
    """A signature, proof or digest does not hold: what was received must not be trusted."""


def first_cause(error: BaseException) -> BaseException:
    """Task groups wrap an error once for each level that it passes."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
