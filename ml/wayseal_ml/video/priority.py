"""Opened by root, SVT-AV1 gives its caller and its own threads the highest real-time priority, and has no switch.

They would then starve everything else on the machine, and so would any process that the caller starts.
"""

import os
import sys
import threading
from contextlib import suppress

import av
import psutil


def open_at_own_priority(encoder: av.CodecContext) -> None:
    if sys.platform != "linux":
        encoder.open()
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    others = _threads() - {threading.get_native_id()}
    try:
        encoder.open()
    finally:
        for thread in _threads() - others:
            with suppress(ProcessLookupError):
                if os.sched_getscheduler(thread) == os.SCHED_FIFO:
                    os.sched_setscheduler(thread, policy, parameters)


def _threads() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}
