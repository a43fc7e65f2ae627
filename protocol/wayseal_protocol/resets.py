"""uvloop and aiofastnet log a traceback when a TLS connection is reset at an awkward moment. The caller hears of it."""

import logging
import traceback


def _is_news(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if str(record.msg).startswith("SSL handshake failed") and not isinstance(error, Exception):
        # aiofastnet gives the class of a reset, and no instance.
        return False
    if isinstance(error, ConnectionResetError) and str(record.msg).startswith("Future exception was never retrieved"):
        frames = traceback.extract_tb(error.__traceback__)
        return [frame.name.rpartition(".")[2] for frame in frames] != ["_on_handshake_complete"]
    is_reset = isinstance(error, RuntimeError) and str(error).endswith("the handler is closed")
    return not (is_reset and str(record.msg).startswith("Fatal error on SSL protocol"))


def hush_resets() -> None:
    logging.getLogger("asyncio").addFilter(_is_news)
