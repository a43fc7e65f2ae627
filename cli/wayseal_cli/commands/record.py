"""`wayseal record` and `wayseal spool`"""

import re
import sys
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wayseal_cli.invocation import command, connect, group, profile, time_option, with_passphrase
from wayseal_cli.output import Result, progress_bar, say, table

if TYPE_CHECKING:
    from wayseal.recorder import Backlog, Delivery, RecordedFile, Recorder

app = group("")
spool_app = group("Send, inspect and hand in what the recorder has spooled.")
app.add_typer(spool_app, name="spool")

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,2})?) *(?:([kmgt])(i?))?b?(?:/s)?", re.IGNORECASE)


def _parse_size(text: str) -> int:
    if not (match := _SIZE.fullmatch(text.strip())) or re.search(r"[a-zA-Z]b(/s)?$", text.strip()):
        raise typer.BadParameter(f"{text!r} is not a number of bytes, such as 500000, 500kB or 2GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _size_option(help: str) -> Any:
    return typer.Option(parser=_parse_size, metavar="BYTES", help=help)


SpoolOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the folder `spool` in the profile.")]
Rate = Annotated[int | None, _size_option("The most to send each second, such as 200kB.")]


class EventName(StrEnum):
    automation_on = "automation-on"
    automation_off = "automation-off"
    takeover_request = "takeover-request"
    emergency_manoeuvre = "emergency-manoeuvre"
    collision = "collision"


def _record_input(recorder: "Recorder", kind: str, raw: bool) -> int:
    """A signal ends the stream between two groups of records, so that none that was read is lost."""
    import signal
    from threading import Event

    stop = Event()
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is not signal.SIG_IGN]
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        return recorder.record_stream(sys.stdin, kind, lines=not raw, stop=stop)
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _file_data(each: "RecordedFile") -> dict[str, object]:
    fields = ("file", "record", "sha256", "size", "repeated", "samples", "unread")
    error = each.error and {"code": each.error.code, "message": each.error.message}
    return {field: getattr(each, field) for field in fields} | {"error": error}


def _file_line(each: "RecordedFile") -> str:
    notes = [f"{each.size:,} B", each.samples and f"{each.samples:,} samples", each.repeated and "recorded before"]
    return f"{each.record or 'held'}  {each.file}  {', '.join(note for note in notes if note)}"


@command(app)
def record(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Any files, or - for a live stream on standard input."),
    ] = None,
    order: Annotated[str | None, typer.Option("--order", metavar="ORDER", help="Default: the standing order.")] = None,
    late: Annotated[bool, typer.Option("--late", help="Keep to ORDER even if it is known to be over.")] = False,
    kind: Annotated[
        str | None, typer.Option(help="Visible to node operators. Default: file, video or telemetry.")
    ] = None,
    at: Annotated[datetime | None, time_option("When the files or the event were captured, if not now.")] = None,
    event: Annotated[EventName | None, typer.Option(metavar="NAME", help=f"One of {', '.join(EventName)}.")] = None,
    lat: Annotated[float | None, typer.Option(min=-90, max=90, help="The event's.")] = None,
    lon: Annotated[float | None, typer.Option(min=-180, max=180, help="The event's.")] = None,
    speed_mps: Annotated[float | None, typer.Option(help="The event's.")] = None,
    detail: Annotated[str, typer.Option(metavar="TEXT", help="The event's.")] = "",
    raw: Annotated[bool, typer.Option("--raw", help="Record standard input in pieces, not lines.")] = False,
    tz: Annotated[str | None, typer.Option(metavar="ZONE", help="For a log's times that have no zone.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="For a log's dates like 01/02/2027.")
    ] = None,
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="For a log's numbers like 1,234.")] = None,
    speed_unit: Annotated[str | None, typer.Option(metavar="UNIT", help="If a log's heading gives none.")] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of a log.")] = "utf-8",
    spool: SpoolOption = None,
    limit: Annotated[int | None, _size_option("The most that the spool may hold. Default: its disk.")] = None,
    rate: Rate = None,
    heartbeat: Annotated[float, typer.Option(metavar="SECONDS", help="Between heartbeats.")] = 10,
    sync: Annotated[bool, typer.Option(help="Send the spool in the background while recording.")] = True,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Then give the sync up to this long.")] = 0,
) -> Result:
    """Seal files, an event or a live stream to the vehicle's spool. It needs no network and never waits for one."""
    from wayseal.recorder import Recorder, spool_status

    paths = [file for file in files or () if str(file) != "-"]
    live = len(paths) < len(files or ()) or not (files or event)
    if live and (sys.stdin is None or (not files and sys.stdin.isatty())):
        raise typer.BadParameter("Name files, give --event, or pipe a stream in.")
    if not event and (detail or (lat, lon, speed_mps) != (None, None, None)):
        raise typer.BadParameter("--lat, --lon, --speed-mps and --detail describe an --event.")
    data: dict[str, object] = {}
    lines = []
    sync = sync and (live or wait > 0)
    with Recorder(
        profile(), order, spool=spool, limit=limit, sync=sync, rate=rate, heartbeat_s=heartbeat, late=late
    ) as recorder:
        if event:
            id = recorder.event(event.value, at=at, lat=lat, lon=lon, speed_mps=speed_mps, detail=detail)
            data["event"], data["record"] = event.value, id
            lines.append(f"{id or 'held'}  {event.value}")
        recorded = recorder.record_files(
            paths, kind, at=at, tz=tz, date_order=date_order, decimal=decimal, speed_unit=speed_unit, encoding=encoding
        )
        for each in recorded:
            if each.unread:
                say(f"warning: {each.file} is recorded as it is, but gave no samples: {each.unread}", error=True)
        if live:
            data["streamed"] = count = _record_input(recorder, kind or "telemetry", raw)
            lines.append(f"{count:,} records from standard input")
        recorder.close(wait)
    status = spool_status(recorder.spool)
    if recorded:
        data |= {"record": recorded[0].record, "files": [*map(_file_data, recorded)]}
    lines = [_file_line(each) for each in recorded if each.sha256] + lines
    if status.backlog:
        lines.append(f"{_count(status.backlog):,} records are in the spool; `wayseal spool sync` sends them.")
    failure = "; ".join(f"{each.file}: {each.error}" for each in recorded if each.error)
    return Result(data | {"order": recorder.order, "spooled": _count(status.backlog)}, lines, failure or None)


def _count(backlog: list["Backlog"]) -> int:
    return sum(each.records for each in backlog)


def _backlog_lines(backlog: list["Backlog"]) -> list[str]:
    rows = [(each.order, each.state, f"{each.records:,}", f"{each.size:,}", each.problem or "") for each in backlog]
    return table(rows, ("ORDER", "STATE", "RECORDS", "BYTES", "PROBLEM")) if rows else []


def _delivered(delivery: "Delivery") -> Result:
    line = f"Sent {delivery.sent:,} records" + (f", {delivery.late:,} of them late" if delivery.late else "")
    line += f"; {delivery.already_notarised:,} were already notarised." if delivery.already_notarised else "."
    failure = f"{_count(delivery.left):,} records stay in the spool" if delivery.left else None
    return Result(delivery, [line, *_backlog_lines(delivery.left)], failure)


@command(spool_app, "sync")
async def sync_spool(
    follow: Annotated[bool, typer.Option("--follow", help="Go on, through any outage, until interrupted.")] = False,
    spool: SpoolOption = None,
    rate: Rate = None,
) -> Result:
    """Send the spool, as its vehicle, and learn the keys of its orders for recording offline."""
    import asyncio
    from contextlib import suppress

    async with connect() as client:
        if follow:
            with suppress(asyncio.CancelledError):
                await client.fleet.keep_syncing(spool, rate=rate)
            return Result({"stopped": True}, [])
        with progress_bar() as progress:
            return _delivered(await client.fleet.sync(spool, rate=rate, progress=progress))


@command(spool_app)
def status(spool: SpoolOption = None) -> Result:
    """Show what the spool holds, and why any of it cannot be sent. It needs no network."""
    from wayseal.recorder import spool_status

    found = spool_status(spool or profile())
    lines = _backlog_lines(found.backlog) or ["The spool is empty."]
    return Result(
        found, lines + ([f"The sync last stopped because {found.sync_problem}"] if found.sync_problem else [])
    )


@command(spool_app, "hand-in")
async def hand_in(
    spool: Annotated[Path, typer.Argument(metavar="SPOOL", help="A vehicle's spool, or a copy.")],
    vehicle_profile: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Needed only for held batches, which it rewrites in SPOOL.")
    ] = None,
) -> Result:
    """Notarise a vehicle's spool, as a party to its orders. The records are marked late."""
    from wayseal import Profile

    vehicle = with_passphrase(lambda word: Profile(vehicle_profile, passphrase=word)) if vehicle_profile else None
    async with connect() as client:
        with progress_bar() as progress:
            return _delivered(await client.fleet.hand_in(spool, vehicle=vehicle, progress=progress))


@command(spool_app)
def redirect(
    order: Annotated[str, typer.Argument(metavar="ORDER", help="The mistaken id, or `standing`.")],
    to: Annotated[str, typer.Option(metavar="ORDER", help="The right id, or `standing`.")],
    spool: SpoolOption = None,
) -> Result:
    """Give the records that are held for a mistaken order to another."""
    from wayseal.recorder import default_spool, redirect_held

    records = redirect_held(spool or default_spool(profile()), order, to)
    return Result({"records": records}, [f"{records:,} records now wait for {to}"])
