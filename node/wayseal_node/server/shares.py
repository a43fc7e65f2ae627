"""How much of a node one member can hold at a time. Peers are not limited."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from wayseal_node.server.caller import Caller
from wayseal_node.server.transfers import MAX_TRANSFERS
from wayseal_protocol.errors import Unavailable
from wayseal_protocol.link import Link

Kind = Literal["calls", "transfers"]

MAX_SESSIONS = 128
MAX_AT_ONCE: dict[Kind, int] = {"calls": 256, "transfers": MAX_TRANSFERS // 2}


@dataclass(slots=True)
class Share:
    held: Counter[Kind] = field(default_factory=Counter)
    sessions: list[Link] = field(default_factory=list)
    """The oldest first."""
    unsent_bytes: int = 0
    users: int = 0


class Shares:
    def __init__(self) -> None:
        self._shares: dict[bytes, Share] = {}

    @contextmanager
    def _share(self, caller: Caller) -> Iterator[Share]:
        if caller.node:
            yield Share()
            return
        share = self._shares.get(caller.key) or self._shares.setdefault(caller.key, Share())
        share.users += 1
        try:
            yield share
        finally:
            share.users -= 1
            if not share.users:
                del self._shares[caller.key]

    @contextmanager
    def take(self, caller: Caller, kind: Kind) -> Iterator[None]:
        with self._share(caller) as share:
            if share.held[kind] >= MAX_AT_ONCE[kind]:
                raise Unavailable("busy", f"a member may have {MAX_AT_ONCE[kind]} {kind} under way at one node")
            share.held[kind] += 1
            try:
                yield
            finally:
                share.held[kind] -= 1

    @contextmanager
    def session(self, caller: Caller, link: Link) -> Iterator[Share]:
        """One too many ends the oldest, so that those a broken link left behind cannot lock a vehicle out."""
        with self._share(caller) as share:
            if len(share.sessions) >= MAX_SESSIONS:
                share.sessions.pop(0).close()
            share.sessions.append(link)
            try:
                yield share
            finally:
                if link in share.sessions:
                    share.sessions.remove(link)
