"""One request, as a view sees it: who is acting, what was typed, and how to answer."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from aiohttp import web

from wayseal_cli.console.drawing import templates
from wayseal_cli.console.seat import Seat
from wayseal_lab.workbench import Workbench
from wayseal_protocol.errors import Refused

BY_SCRIPT = "Wayseal-Script"
"""The header of the page's own script, which wants an error as plain words."""


@dataclass(frozen=True)
class Visit:
    request: web.Request
    fields: Mapping[str, str]
    """From the query, the form and the path."""
    root: str
    seat: Seat
    seats: list[str]
    workbench: Workbench | None

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def optional(self, name: str) -> str | None:
        return self.text(name) or None

    def number(self, name: str, default: int, most: int) -> int:
        text = self.text(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) <= most):
            raise Refused("bad-number", f"`{name}` is a whole number up to {most:,}, not {text!r}")
        return int(text)

    def time(self, name: str) -> datetime | None:
        """The fields are labelled UTC, so that is the zone of a time that names none."""
        if not (text := self.text(name)):
            return None
        try:
            moment = datetime.fromisoformat(text.upper())
        except ValueError:
            raise Refused("bad-time", f"{text!r} is not a time such as 2027-03-01T14:30:00") from None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def url(self, path: str, /, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{self.root}/{self.seat.name}/{path}" + (f"?{given}" if given else "")

    def here(self, **changes: object) -> str:
        return self.url(self.request.path.split("/", 3)[-1], **{**self.request.query, **changes})

    def show(self, template: str, status: int = 200, **context: object) -> web.Response:
        seat, notice = self.seat, ""
        if BY_SCRIPT not in self.request.headers:
            notice, seat.notice = seat.notice, ""
        role = seat.identity.role if seat.identity else None
        shared = {"visit": self, "url": self.url, "me": seat.identity, "role": role, "notice": notice}
        page = templates().get_template(template).render(shared | context)
        return web.Response(
            body=page.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
        )

    def done(self, notice: str, path: str, **query: object) -> web.Response:
        """Ends an action. The script then goes to that page."""
        self.seat.notice = notice
        return web.json_response({"go": self.url(path, **query)})


View = Callable[[Visit], Awaitable[web.StreamResponse]]


class Routes(list[tuple[str, str, View]]):
    """Methods, paths below an identity's own, and their views. Only an action changes anything."""

    def _adding(self, method: str, path: str) -> Callable[[View], View]:
        def add(view: View) -> View:
            self.append((method, path, view))
            return view

        return add

    def page(self, path: str) -> Callable[[View], View]:
        return self._adding("GET", path)

    def action(self, path: str) -> Callable[[View], View]:
        return self._adding("POST", path)
