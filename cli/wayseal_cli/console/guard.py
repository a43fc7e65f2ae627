"""Who may use the console: only the browser that opened its link first, and only from the console's own pages.

The link's token is exchanged, once, for two secrets. One is a cookie. Browsers send cookies to every port of a host,
so the other is the first part of every path, and the cookie is confined to that path: another server on loopback is
never sent it. An address seen in a history or over a shoulder is useless without the cookie.
"""

import secrets

from aiohttp import web

from wayseal_protocol.errors import Refused

HOST = "127.0.0.1"

_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _PAGE_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, port: int) -> None:
        self._host = HOST if port == 80 else f"{HOST}:{port}"
        self._origin = f"http://{self._host}"
        self._token, self._session, self._path = (secrets.token_hex(size) for size in (32, 32, 16))
        self._cookie = "wayseal-" + secrets.token_hex(4)
        self._is_open = False
        self.link = f"{self._origin}/enter/{self._token}"
        self.root = f"/{self._path}"

    def check_host(self, request: web.Request) -> None:
        """Another name that resolves to loopback is another site's."""
        if request.headers.get("Host") != self._host:
            raise Refused("wrong-host", f"the console answers only at {self._origin}")

    def enter(self, request: web.Request, response: web.Response) -> None:
        if "Sec-Purpose" in request.headers:
            raise Refused("prefetch", "a browser's look ahead must not use the link up")
        if not _same(request.match_info["token"], self._token):
            raise Refused("bad-token", "this is not the console's link; copy the whole of it from the terminal")
        if self._is_open:
            raise Refused(
                "used-token",
                "this link works once, and has been used. Go back to the tab that it opened, or start the console "
                "again for a new link. If it was not you who used it, stop the console now",
            )
        self._is_open = True
        response.set_cookie(self._cookie, self._session, path=self.root + "/", httponly=True, samesite="Strict")

    def admit(self, request: web.Request) -> None:
        path, cookie = request.path[1:].partition("/")[0], request.cookies.get(self._cookie, "")
        if not (_same(path, self._path) and _same(cookie, self._session)):
            raise Refused("no-session", "open the link that `wayseal console` printed, or start it again for a new one")
        origin = request.headers.get("Origin", self._origin if request.method in ("GET", "HEAD") else None)
        if origin != self._origin or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise Refused("wrong-origin", "the console takes requests only from its own pages")
