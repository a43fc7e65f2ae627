"""What the node's own operator may ask of it. The tokens for that are files in the node's folder."""

import asyncio
import hmac
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from wayseal_node import backup
from wayseal_node.server.answers import chain_status, count_backlog
from wayseal_node.server.chains import Chains
from wayseal_node.server.metrics import Metrics
from wayseal_node.server.running import RunningChain
from wayseal_node.server.seat import step_down
from wayseal_node.server.standing import Standing
from wayseal_node.server.upkeep import Upkeep
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.wire import CHAINS, Chain, encode_json


def _json(value: object) -> web.Response:
    return web.Response(body=encode_json(value), content_type="application/json")


async def _copy(running: RunningChain, target: Path) -> int:
    abandoned = False
    async with running.maintenance:
        job = partial(backup.copy_chain, running.store, target, lambda: running.is_open and not abandoned)
        copying = asyncio.create_task(running.read(job))
        try:
            return await asyncio.shield(copying)
        finally:
            # The thread must have stopped writing before an abandoned backup is removed.
            abandoned = True
            await asyncio.gather(copying, return_exceptions=True)


class Operator:
    def __init__(self, standing: Standing, chains: Chains, metrics: Metrics, upkeep: Upkeep) -> None:
        self._standing = standing
        self._chains = chains
        self._metrics = metrics
        self._upkeep = upkeep
        self._tokens = {name: chains.home.token(name, create=True) for name in ("operator", "metrics")}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/health", self._health),
            web.get("/v1/ready", self._ready),
            web.get("/metrics", self._scrape),
            web.get("/v1/operator/status", self._status),
            web.post("/v1/operator/step-down", self._step_down),
            web.post("/v1/operator/scrub", self._scrub),
            web.post("/v1/operator/backup", self._backup),
        ]

    def _require_token(self, request: web.Request, *names: str) -> None:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not any(hmac.compare_digest(given, f"Bearer {self._tokens[name]}".encode()) for name in names):
            raise Refused("unauthenticated", f"send the node's {names[0]}.token as `Authorization: Bearer ...`")

    async def _health(self, request: web.Request) -> web.Response:
        return _json({"status": "up"})

    async def _ready(self, request: web.Request) -> web.Response:
        for running in map(self._chains.get, self._standing.require_keys().seats):
            await running.catch_up()
            if running.replica.raft.ballot.amnesic:
                raise Unavailable("repairing", f"the {running.chain} chain is being repaired")
        self._chains.room.require()
        return _json({"status": "ready"})

    async def _scrape(self, request: web.Request) -> web.Response:
        self._require_token(request, "metrics", "operator")
        for running in list(self._chains.running.values()):
            running.backlog = await running.read(count_backlog)
        return web.Response(body=self._metrics.render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _status(self, request: web.Request) -> web.Response:
        self._require_token(request, "operator")
        chains = list(self._chains.running.values())
        return _json({each.chain: chain_status(each, await each.read(count_backlog)) for each in chains})

    async def _step_down(self, request: web.Request) -> web.Response:
        self._require_token(request, "operator")
        chains, successor = list(self._chains.running.values()), request.query.get("to")
        if successor and successor not in self._standing.peers():
            raise Refused("unknown-node", f"{successor} is not another node of this network")
        for running in chains:
            if successor and running.replica.raft.leading and successor not in running.replica.raft.voters:
                raise Refused("unknown-node", f"{successor} has no vote on the {running.chain} chain")
        leaders = await asyncio.gather(*(step_down(running, successor) for running in chains))
        return _json({running.chain: leader for running, leader in zip(chains, leaders, strict=True)})

    async def _scrub(self, request: web.Request) -> web.Response:
        self._require_token(request, "operator")
        before = self._chains.alarms.counts["damage_found"]
        for chain in filter(self._chains.home.has_run, CHAINS):
            try:
                await self._upkeep.scrub_now(await self._reopened(chain))
            except Unavailable:
                # Damage in LevelDB closes the chain. The rest of its store has yet to be read.
                await self._upkeep.scrub_now(await self._reopened(chain))
        return _json(self._chains.alarms.counts["damage_found"] - before)

    async def _reopened(self, chain: Chain) -> RunningChain:
        """Waits while the chain is being rebuilt, but not for a disk that keeps failing."""
        counts = self._chains.alarms.counts
        failures = counts["disk_failed"]
        while (running := self._chains.running.get(chain)) is None or not running.is_open:
            if counts["disk_failed"] > failures:
                raise Unavailable("disk-failed", f"the disk of the {chain} chain is failing; see the node's log")
            await asyncio.sleep(0.1)
        return running

    async def _backup(self, request: web.Request) -> web.Response:
        self._require_token(request, "operator")
        # A path is bytes, and need not be UTF-8.
        query = dict(parse_qsl(request.rel_url.raw_query_string, errors="surrogateescape"))
        target, heights = Path(query.get("to", "")), dict[Chain, int]()
        if not target.is_absolute() or self._standing.entry is None:
            raise Refused("bad-path", "`to` must be an absolute path, and the node must be in the charter")
        self._chains.home.require_outside(target, "a backup")
        chains = [self._chains.get(chain) for chain in sorted(self._standing.entry.seats, reverse=True)]
        async with backup.writing(target, self._standing.trust.genesis, heights):
            # The notary chain first, so that the copy of the key chain has every fact that it imported.
            for running in chains:
                heights[running.chain] = await _copy(running, target / running.chain)
        return _json(heights)
