"""What all commands share: `--json`, `--as`, the event loop, and showing the result."""

import inspect
import os
import re
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from wayseal_cli.output import Result, say, to_json
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal import Client, Profile

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Result | Awaitable[Result | None] | None])

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ProfileOption = Annotated[
    Path | None, typer.Option("--as", metavar="DIR", help="The profile to act as. Default: $WAYSEAL_PROFILE.")
]
PassphraseOption = Annotated[
    bool, typer.Option("--passphrase", help="Lock the key with a passphrase: $WAYSEAL_PASSPHRASE, or typed.")
]


@dataclass
class _Options:
    json: bool = False
    profile: Path | None = None
    has_printed: bool = False
    """A streaming command has begun its JSON document, so an error must not add a second."""


options = _Options()


def take_options(json: JsonOption = False, profile_dir: ProfileOption = None) -> None:
    """They may stand before or after the command's name."""
    options.json |= json
    options.profile = profile_dir or options.profile


def _summary(help: str) -> str:
    """The first sentence, whole. A list of commands would otherwise cut it off at the end of the line."""
    return re.split(r"(?<=\.)\s", " ".join(help.split()))[0]


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        short_help=_summary(help),
        no_args_is_help=True,
        rich_markup_mode=None,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a library that is not installed into the name of the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        hint = f"run `pip install '.[{extra}]'` in Wayseal's folder"
        raise Refused("missing-extra", f"this needs the `{extra}` extra, for {error.name}: {hint}") from None


def command(app: typer.Typer, name: str | None = None, *, extra: str | None = None) -> Callable[[Command], Command]:
    """Register a function, plain or async, that returns a `Result`, or None if it has printed for itself."""

    def register(body: Command) -> Command:
        @wraps(body)
        def run(json: bool, profile_dir: Path | None, **arguments: object) -> None:
            take_options(json, profile_dir)
            with needing(extra) if extra else nullcontext():
                result = body(**arguments)
                _show(_run_async(result) if inspect.isawaitable(result) else result)

        shared = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(take_options).parameters.values()]
        run.__signature__ = inspect.Signature([*inspect.signature(body).parameters.values(), *shared])  # type: ignore[attr-defined]
        run.__annotations__ = body.__annotations__ | take_options.__annotations__
        app.command(name, short_help=_summary(body.__doc__ or ""))(run)
        return body

    return register


def _stop_signals(*more: int) -> list[int]:
    """So that `timeout` and service managers get the same clean-up as Ctrl-C."""
    numbers = (signal.SIGTERM, signal.SIGHUP, *more)
    return [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]


@contextmanager
def _handling(numbers: list[int], handler: Callable[..., object]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def interruptible() -> AbstractContextManager[None]:
    """For a command with no event loop that must clean up after itself."""
    return _handling(_stop_signals(), signal.default_int_handler)


@contextmanager
def stopping_on_signals() -> Iterator[Event]:
    """For work that must choose where it stops. A signal only sets the event, however often it is sent."""
    stop = Event()
    with _handling(_stop_signals(signal.SIGINT), lambda *_: stop.set()):
        yield stop


def _run_async(awaitable: Awaitable[T]) -> T:
    import asyncio

    import uvloop

    async def main() -> T:
        task: Any = asyncio.current_task()
        for number in _stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await awaitable

    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _show(result: Result | None) -> None:
    if result is None:
        return
    if not options.json:
        for line in result.lines:
            say(line)
        for line in result.remarks:
            say(line, error=True)
    elif not options.has_printed:
        print(to_json(result.data))
    if result.failure:
        say(f"error: {result.failure}", error=True)
        raise typer.Exit(1)


def with_passphrase(action: Callable[[str | None], T]) -> T:
    """Ask for a passphrase only if a key turns out to be locked and someone is there to type it."""
    try:
        return action(None)
    except Refused as refusal:
        if refusal.code != "passphrase-needed" or not sys.stdin.isatty():
            raise
    return action(typer.prompt("Passphrase", hide_input=True, err=True))


def new_passphrase(wanted: bool, variable: str = "WAYSEAL_PASSPHRASE") -> str | None:
    if not wanted:
        return None
    if given := os.environ.get(variable):
        return given
    if not sys.stdin.isatty():
        raise Refused("passphrase-needed", f"give the new passphrase in {variable}, or run this in a terminal")
    return str(typer.prompt("New passphrase", hide_input=True, confirmation_prompt=True, err=True))


def profile() -> "Profile":
    from wayseal import Profile

    path = options.profile or os.environ.get("WAYSEAL_PROFILE")
    if not path:
        raise Refused("no-profile", "say who is acting, with `--as DIR` or WAYSEAL_PROFILE")
    return with_passphrase(lambda passphrase: Profile(path, passphrase=passphrase))


def connect() -> AbstractAsyncContextManager["Client"]:
    import wayseal

    return wayseal.connect(profile())


def parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not an ISO 8601 time, such as 2027-03-01T14:30:00Z") from None
    if moment.tzinfo is None:
        raise typer.BadParameter(f"{text!r} has no time zone; end it with Z or an offset such as +01:00")
    return moment


def time_option(help: str) -> Any:
    return typer.Option(parser=parse_time, metavar="TIME", help=f"{help} ISO 8601, with a zone.")
