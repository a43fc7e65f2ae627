"""`wayseal record`"""

import sys
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group, profile, stopping_on_signals, time_option
from wayseal_cli.output import Result, counted, say
from wayseal_cli.parameters import DateOrder, DecimalMark, Encoding, Rate, SpeedUnit, SpoolOption, Zone, size_option

if TYPE_CHECKING:
    from wayseal.recorder import RecordedFile

app = group("")


class EventName(StrEnum):
    automation_on = "automation-on"
    automation_off = "automation-off"
    takeover_request = "takeover-request"
    emergency_manoeuvre = "emergency-manoeuvre"
    collision = "collision"


def _file_data(each: "RecordedFile") -> dict[str, object]:
    fields = ("file", "record", "sha256", "size", "repeated", "samples", "unread")
    error = each.error and {"code": each.error.code, "message": each.error.message}
    return {field: getattr(each, field) for field in fields} | {"error": error}


def _file_line(each: "RecordedFile") -> str:
    notes = [f"{each.size:,} B", each.samples and counted(each.samples, "sample"), each.repeated and "recorded before"]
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
        str | None,
        typer.Option("--kind", metavar="KIND", help="Visible to node operators. Default: file, video or telemetry."),
    ] = None,
    at: Annotated[datetime | None, time_option("When the files or the event were captured, if not now.")] = None,
    event: Annotated[EventName | None, typer.Option(metavar="NAME", help=f"One of {', '.join(EventName)}.")] = None,
    lat: Annotated[float | None, typer.Option(min=-90, max=90, metavar="DEGREES", help="The event's.")] = None,
    lon: Annotated[float | None, typer.Option(min=-180, max=180, metavar="DEGREES", help="The event's.")] = None,
    speed_mps: Annotated[float | None, typer.Option(metavar="M/S", help="The event's.")] = None,
    detail: Annotated[str, typer.Option(metavar="TEXT", help="The event's.")] = "",
    raw: Annotated[bool, typer.Option("--raw", help="Record standard input in pieces, not lines.")] = False,
    tz: Zone = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    speed_unit: SpeedUnit = None,
    encoding: Encoding = "utf-8",
    spool: SpoolOption = None,
    limit: Annotated[int | None, size_option("The most that the spool may hold. Default: its disk.")] = None,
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
            # A signal ends the stream between two groups of records, so that none that was read is lost.
            with stopping_on_signals() as stop:
                count = recorder.record_stream(sys.stdin, kind or "telemetry", lines=not raw, stop=stop)
            data["streamed"] = count
            lines.append(f"{counted(count, 'record')} from standard input")
        recorder.close(wait)
    status = spool_status(recorder.spool)
    spooled = sum(each.records for each in status.backlog)
    if recorded:
        data |= {"record": recorded[0].record, "files": [*map(_file_data, recorded)]}
    lines = [_file_line(each) for each in recorded if each.sha256] + lines
    if status.backlog:
        lines.append(f"The spool holds {counted(spooled, 'record')}, which `wayseal spool sync` sends.")
    else:
        lines.append("Everything is sent and notarised.")
    failure = "; ".join(f"{each.file}: {each.error}" for each in recorded if each.error)
    return Result(data | {"order": recorder.order, "spooled": spooled}, lines, failure or None)
