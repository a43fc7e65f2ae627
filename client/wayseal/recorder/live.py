"""Cutting a live stream into records. One after another, they give back the stream's exact bytes."""

import os
import select
import time
from collections.abc import Callable, Iterator
from threading import Event

from wayseal.stream import Item
from wayseal_protocol.limits import KIB, MIB

_PIECE_BYTES = 64 * KIB
"""A longer line is cut."""
_GROUP_BYTES, _GROUP_RECORDS = MIB, 16_384
_LINE_WAIT_S = 1.0
"""How long the start of a line may wait in memory for its end."""
_TICK_S = 0.1


def read_live(
    descriptor: int, now_ms: Callable[[], int], *, lines: bool, linger_s: float, stop: Event
) -> Iterator[list[Item]]:
    """Groups to commit: at once after a quiet spell, and otherwise every `linger_s`."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    group: list[Item] = []
    size, due, rest, rest_ms, rest_due, ended = 0, 0.0, b"", 0, 0.0, False
    while not ended:
        wait_s = min(_TICK_S, max(0.0, due - time.monotonic())) if group else _TICK_S
        ended = stop.is_set()
        if not ended and poller.poll(wait_s * 1000):
            data, time_ms = os.read(descriptor, _PIECE_BYTES - len(rest)), now_ms()
            ended, size = not data, size + len(data)
            if not rest:
                rest_ms, rest_due = time_ms, time.monotonic() + _LINE_WAIT_S * lines
            *whole, rest = (rest + data).split(b"\n") if lines else [data]
            if whole:
                group += [(line + b"\n", time_ms, "") for line in whole]
                rest_ms, rest_due = time_ms, time.monotonic() + _LINE_WAIT_S
        now = time.monotonic()
        if rest and (ended or now >= rest_due or len(rest) == _PIECE_BYTES):
            group.append((rest, rest_ms, ""))
            rest = b""
        if group and (ended or now >= due or size >= _GROUP_BYTES or len(group) >= _GROUP_RECORDS):
            yield group
            group, size, due = [], 0, now + linger_s
