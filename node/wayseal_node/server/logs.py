"""The node's log: JSON lines on standard error, or colours on a terminal."""

import logging
import os
import sys
from contextlib import suppress

import structlog
from aiohttp.http import HttpProcessingError

from wayseal_protocol.resets import hush_resets


class _Lines:
    def msg(self, line: str) -> None:
        # The log may be on the disk that has filled, and the node must outlast that. Unbuffered, so nothing piles up.
        with suppress(OSError):
            os.write(sys.stderr.fileno(), (line + "\n").encode(errors="backslashreplace"))

    debug = info = warning = error = msg


def configure_logs(level: str) -> None:
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Lines(),
        cache_logger_on_first_use=True,
    )
    hush_resets()
    # aiohttp would print a traceback for each stranger's malformed request.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
    )
