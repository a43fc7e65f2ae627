"""Each member's rate of requests at this node."""

import time

from wayseal_node.server.caller import Caller
from wayseal_node.server.standing import Standing
from wayseal_protocol.errors import Unavailable

_MAX_BUCKETS = 100_000


class Rates:
    """A token bucket that holds one second's worth."""

    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._full_at: dict[bytes, float] = {}

    def spend(self, caller: Caller) -> None:
        if caller.node:
            return
        now, limit = time.monotonic(), self._standing.limits.requests_per_s
        full_at = max(self._full_at.get(caller.key, now), now) + 1 / limit
        if full_at > now + 1:
            raise Unavailable("rate-limited", f"a member may make {limit:,} requests a second at one node")
        if len(self._full_at) >= _MAX_BUCKETS:
            self._full_at = {key: at for key, at in self._full_at.items() if at > now}
        self._full_at[caller.key] = full_at
