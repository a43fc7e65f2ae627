"""The HTTP API. `docs/http-api.md` describes it for callers."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from aiohttp import web
from aiohttp.typedefs import Handler

from wayseal_node.server.answers import answer, locate_payload, read_current
from wayseal_node.server.caller import Caller
from wayseal_node.server.chains import Chains
from wayseal_node.server.gate import Gate
from wayseal_node.server.metrics import Metrics
from wayseal_node.server.running import RunningChain
from wayseal_node.server.session import read_request
from wayseal_node.server.transfers import Transfers, want
from wayseal_node.store.payloads import Named
from wayseal_node.store.reader import Reader
from wayseal_protocol.api import FAILURE_HEADER, Failure, Request, Submit
from wayseal_protocol.errors import Refused, Unavailable, WaysealError
from wayseal_protocol.limits import CHUNK_BYTES, MAX_FRAME_BYTES
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import encode

_MSGPACK = "application/msgpack"
_STALL_S = 120
"""For the body of a call to arrive."""
_PAYLOAD = "/v1/{chain:key|notary}/payloads/{transaction:[0-9a-f]{64}}"
_STATUSES = {
    "unauthenticated": 401,
    "stale-challenge": 401,
    "not-enrolled": 401,
    "revoked": 401,
    "no-access": 403,
    "not-allowed": 403,
    "not-found": 404,
    "erased": 410,
    "too-large": 413,
    "rate-limited": 429,
}


@web.middleware
async def _failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        failure = Failure("too-large", f"a request may have {MAX_FRAME_BYTES:,} bytes", False)
    except WaysealError as error:
        failure = Failure.of(error)
    except (OSError, TimeoutError, web.RequestPayloadError) as error:
        failure = Failure("transfer-failed", f"the transfer failed: {error or 'no data came'}", True)
    status = _STATUSES.get(failure.code, 503 if failure.retry else 400)
    text = failure.to_header()
    return web.Response(status=status, text=text, content_type="application/json", headers={FAILURE_HEADER: text})


def _number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise Refused("malformed", f"`{name}` must be a whole number")
    return int(text)


class Routes:
    def __init__(self, chains: Chains, gate: Gate, transfers: Transfers, metrics: Metrics) -> None:
        self._chains = chains
        self._gate = gate
        self._transfers = transfers
        self._metrics = metrics

    def application(self) -> web.Application:
        application = web.Application(middlewares=[_failures], client_max_size=MAX_FRAME_BYTES)
        application.add_routes(
            [
                web.get("/v1/greeting", self._greeting),
                web.post("/v1/call", self._call),
                web.get(_PAYLOAD, self._transfer(self._download), allow_head=False),
                web.put(_PAYLOAD, self._transfer(self._upload)),
                web.get(_PAYLOAD + "/received", self._received),
            ]
        )
        return application

    async def _admit(self, request: web.Request) -> Caller:
        return await self._gate.admit(request.headers.get("Authorization", ""))

    async def _greeting(self, request: web.Request) -> web.Response:
        return web.Response(body=self._gate.greeting(), content_type=_MSGPACK)

    async def _call(self, request: web.Request) -> web.Response:
        caller = await self._admit(request)
        with self._gate.shares.take(caller, "calls"):
            async with asyncio.timeout(_STALL_S):
                call = read_request(await request.read())
            return await self._answer(caller, call)

    async def _answer(self, caller: Caller, call: Request) -> web.Response:
        running, started = self._chains.get(call.chain), time.monotonic()
        try:
            result = await (
                running.submit(call.transaction) if isinstance(call, Submit) else answer(running, caller, call)
            )
        except WaysealError as error:
            self._metrics.answered(False, error, 0)
            raise
        self._metrics.answered(isinstance(call, Submit), result, time.monotonic() - started)
        return web.Response(body=encode(result), content_type=_MSGPACK)

    def _transfer(self, handle: Callable[[web.Request, Caller], Awaitable[web.StreamResponse]]) -> Handler:
        async def within_share(request: web.Request) -> web.StreamResponse:
            caller = await self._admit(request)
            with self._gate.shares.take(caller, "transfers"):
                return await handle(request, caller)

        return within_share

    async def _named(self, request: web.Request, caller: Caller, *, to_write: bool) -> tuple[RunningChain, Named]:
        running = self._chains.get("key" if request.match_info["chain"] == "key" else "notary")

        def look_up(reader: Reader) -> Named:
            named, leaf = locate_payload(caller, bytes.fromhex(request.match_info["transaction"]), reader)
            if to_write and named.ref.inline:
                raise Refused("not-found", "the transaction has no such payload")
            if to_write and read_header(leaf.header).signer != caller.key:
                raise Refused("not-allowed", "only the signer of a transaction uploads its payload")
            return named

        # Peers fetch payloads to get a chain going again, so they must not have to wait for its leader.
        return running, await (running.read(look_up) if caller.node else read_current(running, look_up))

    async def _received(self, request: web.Request) -> web.Response:
        running, named = await self._named(request, await self._admit(request), to_write=True)
        return web.Response(
            body=encode(await self._transfers.received(running, named, "upload")), content_type=_MSGPACK
        )

    async def _upload(self, request: web.Request, caller: Caller) -> web.Response:
        running, named = await self._named(request, caller, to_write=True)
        if await self._transfers.received(running, named, "upload") < named.ref.size:
            await self._transfers.receive(running, named, "upload", _number(request, "offset", 0), request.content)
        await want(running, named)
        return web.Response()

    async def _download(self, request: web.Request, caller: Caller) -> web.StreamResponse:
        running, named = await self._named(request, caller, to_write=False)
        offset = _number(request, "offset", 0)
        left = min(_number(request, "length", named.ref.size), named.ref.size - offset)
        if left <= 0:
            raise Refused("malformed", f"the payload has {named.ref.size:,} bytes, and none in that range")
        first, skip = divmod(offset, CHUNK_BYTES)
        response = web.StreamResponse(headers={"Content-Length": str(left)})
        try:
            async with aclosing(self._transfers.chunks(running, named, first)) as chunks:
                async for chunk in chunks:
                    await response.prepare(request)
                    part = memoryview(chunk)[skip : skip + left]
                    await response.write(part)
                    skip, left = 0, left - len(part)
                    if not left:
                        break
        except (Unavailable, ConnectionError):
            if not response.prepared:
                raise
            # Too late for a status. The caller sees the body end early, and asks another node for the rest.
            response.force_close()
        return response
