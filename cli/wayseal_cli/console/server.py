"""The server: every request passes the guard, and every error becomes a page that names its cause."""

import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

import wayseal
from wayseal import Profile
from wayseal_cli.console.drawing import templates
from wayseal_cli.console.guard import HOST, Guard, add_headers
from wayseal_cli.console.seat import Seat
from wayseal_cli.console.views import access, bundles, evidence, incidents, lab, network, orders, proposals
from wayseal_cli.console.visit import BY_SCRIPT, View, Visit
from wayseal_lab.workbench import Workbench
from wayseal_protocol.errors import Refused, Unavailable, Unproved, WaysealError

_TIMEOUT_S = 8.0
"""Long enough for an election, and short enough for a person who is waiting for a page."""
_MAX_FORM_BYTES = 4 << 20
_STATIC = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HOMES = {"platform": "orders", "enterprise": "orders", "regulator": "incidents", "insurer": "incidents"}


def _status(error: WaysealError) -> int:
    if isinstance(error, Unavailable | Unproved):
        return 503 if isinstance(error, Unavailable) else 502
    if error.code == "not-found" or error.code.startswith("unknown-"):
        return 404
    return 403 if error.code in ("no-access", "not-allowed", "not-enrolled", "revoked") else 400


def _outside(message: str, status: int = 200, go: str | None = None) -> web.Response:
    """A page for a browser that has no session yet. It shows no path unless the token has just been given."""
    page = templates().get_template("outside.html").render(message=message, go=go)
    return web.Response(text=page, status=status, content_type="text/html")


async def _static(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _STATIC:
        raise web.HTTPNotFound
    return web.Response(body=(files(__package__) / "static" / name).read_bytes(), content_type=_STATIC[name])


async def _home(visit: Visit) -> web.StreamResponse:
    identity = visit.seat.identity
    raise web.HTTPSeeOther(visit.url(_HOMES.get(identity.role if identity else "", "network")))


async def _nowhere(visit: Visit) -> web.StreamResponse:
    raise Refused("not-found", "the console has no such page")


class _Console:
    def __init__(self, guard: Guard, seats: dict[str, Seat], workbench: Workbench | None, first_page: str) -> None:
        self._guard, self._seats, self._workbench, self._first_page = guard, seats, workbench, first_page

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._guard.check_host(request)
            if request.match_info.route.name not in ("enter", "static"):
                self._guard.admit(request)
            return await handler(request)
        except Refused as refusal:
            if BY_SCRIPT in request.headers:
                return web.Response(text=refusal.message, status=403)
            return _outside(refusal.message, 403)

    async def _enter(self, request: web.Request) -> web.Response:
        # A redirect would count as coming from wherever the link was clicked, and so would go without the cookie.
        go = f"{self._guard.root}/{next(iter(self._seats))}/{self._first_page}"
        self._guard.enter(request, response := _outside("opening the console", go=go))
        return response

    async def _visit(self, view: View, request: web.Request) -> web.StreamResponse:
        if (seat := self._seats.get(request.match_info["seat"])) is None:
            raise Refused("not-found", "the console was not started with that profile")
        form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
        fields = {**request.query, **form, **request.match_info}
        visit = Visit(request, fields, self._guard.root, seat, [*self._seats], self._workbench)
        await seat.identify()
        try:
            return await view(visit)
        except (WaysealError, OSError) as cause:
            error = cause if isinstance(cause, WaysealError) else Refused("file-error", str(cause))
        if BY_SCRIPT in request.headers:
            return web.Response(body=error.message.encode(errors="replace"), status=_status(error))
        return visit.show("error.html", _status(error), error=error, code=_status(error))

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guarded], client_max_size=_MAX_FORM_BYTES)
        application.on_response_prepare.append(add_headers)
        application.router.add_get("/enter/{token}", self._enter, name="enter", allow_head=False)
        application.router.add_get("/static/{name}", _static, name="static")
        parts = (network, proposals, orders, access, evidence, incidents, bundles, lab)
        routes = [each for part in parts for each in part.routes]
        for method, path, view in (("GET", "", _home), *routes, ("GET", "{rest:.*}", _nowhere)):
            application.router.add_route(method, "/{root}/{seat}/" + path, partial(self._visit, view))
        return application


def listening(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise Refused("bad-port", f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None


@asynccontextmanager
async def serving(
    listener: socket.socket, profiles: Sequence[Profile], workbench: Workbench | None, first_page: str = ""
) -> AsyncIterator[str]:
    """Yields the link that opens the console, once, as the first of `profiles`."""
    async with AsyncExitStack() as stack:
        seats = {}
        for profile in profiles:
            if profile.name in seats:
                raise Refused("same-name", f"two of the profiles are named {profile.name}")
            client = await stack.enter_async_context(wayseal.connect(profile, timeout_s=_TIMEOUT_S))
            seats[profile.name] = seat = Seat(client)
            stack.push_async_callback(seat.close)
        guard = Guard(listener.getsockname()[1])
        application = _Console(guard, seats, workbench, first_page).application()
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        yield guard.link
