"""uvloop logs a traceback when a TLS connection is reset just before a read. The caller hears of the reset anyway."""

import logging


def _is_news(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    is_reset = isinstance(error, RuntimeError) and str(error).endswith("the handler is closed")
    return not (is_reset and str(record.msg).startswith("Fatal error on SSL protocol"))


def hush_resets() -> None:
    logging.getLogger("asyncio").addFilter(_is_news)
