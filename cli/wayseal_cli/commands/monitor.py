"""`wayseal monitor`"""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.cabin import FpsOption
from wayseal_cli.invocation import command, group, options, profile, stopping_on_signals, time_option
from wayseal_cli.output import say, to_json, when
from wayseal_cli.parameters import Rate, SpoolOption
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal_ml.cabin.evidence import Notice
    from wayseal_ml.cabin.monitor import Summary

app = group("")

_NO_MODEL = (
    "the monitor does not guess, so it needs --model. Make one from this cabin's normal footage with "
    "`wayseal cabin calibrate FOOTAGE -o MODEL`, or from labelled clips with `wayseal cabin train DATA -o MODEL`"
)


def _line(notice: "Notice") -> str:
    event = notice.event
    what = f"{event.outcome}: {event.behaviour}" if event.behaviour else event.outcome
    where = "" if event.offset_s is None else f" at {event.offset_s:.1f} s"
    state = f"{'goes on' if event.ongoing else 'ended'} after {event.duration_s or 0:.1f} s"
    parts = [f"WARNING {what}{where}" if notice.is_first else f"{what}{where} {state}"]
    parts += [f"event {notice.record}"] if notice.record else []
    parts += [f"clip {event.clip.record or 'held'}"] if event.clip else []
    return "  ".join([when(event.time), *parts])


class _Printer:
    """With --json, each record has a line in the list `records` of one document. Nothing piles up in memory."""

    def __init__(self) -> None:
        self._shown = 0

    def tell(self, notice: "Notice") -> None:
        if options.json:
            print("," if self._shown else '{"records": [', to_json(notice), sep="\n", flush=True)
            options.has_printed = True
        else:
            say(_line(notice))
        if notice.problem:
            say(f"warning: {notice.problem}", error=True)
        self._shown += 1

    def end(self, rest: dict[str, object]) -> None:
        if options.json and self._shown:
            print("], " + to_json(rest).removeprefix("{"), flush=True)
        elif options.json:
            print(to_json({"records": []} | rest), flush=True)
        options.has_printed = True


def _summary_lines(summary: "Summary", spooled: int) -> list[str]:
    outcomes = ", ".join(f"{seconds:,.1f} s {outcome}" for outcome, seconds in summary.outcomes_s.items())
    lines = [f"Events: {summary.events:,}. Watched {summary.watched_s:,.1f} s" + (f": {outcomes}" if outcomes else "")]
    return lines + ([f"{spooled:,} records are in the spool; `wayseal spool sync` sends them."] if spooled else [])


@command(app, extra="vision")
def monitor(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file, a folder of images, a camera or a stream's URL.")
    ],
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", envvar="WAYSEAL_CABIN_MODEL", help="From `wayseal cabin`."),
    ] = None,
    order: Annotated[str | None, typer.Option("--order", metavar="ORDER", help="Default: the standing order.")] = None,
    at: Annotated[datetime | None, time_option("When a file begins. Default: it ends now.")] = None,
    fps: FpsOption = None,
    reconnect: Annotated[bool, typer.Option(help="Keep trying a camera or stream that is lost.")] = True,
    spool: SpoolOption = None,
    rate: Rate = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="At the end, give the sync this long.")] = 10,
) -> None:
    """Watch a cabin, warn of events at once, and notarise each with its key frames and clip."""
    if model is None:
        raise Refused("no-model", _NO_MODEL)
    vehicle, printer = profile(), _Printer()
    from wayseal.recorder import Recorder, spool_status
    from wayseal_ml.cabin.models import load_model
    from wayseal_ml.cabin.monitor import watch

    loaded = load_model(model)
    try:
        with Recorder(vehicle, order, spool=spool, rate=rate) as recorder:
            with stopping_on_signals() as stop:
                summary = watch(
                    source, loaded, recorder, tell=printer.tell, stop=stop, at=at, fps=fps, reconnect=reconnect
                )
            recorder.close(wait)
    except BaseException as error:
        if options.has_printed:
            printer.end({"error": {"code": getattr(error, "code", "stopped"), "message": str(error)}})
        raise
    spooled = sum(each.records for each in spool_status(recorder.spool).backlog)
    printer.end(asdict(summary) | {"model_sha256": loaded.sha256, "order": recorder.order, "spooled": spooled})
    if summary.damage:
        say(f"warning: not all the footage could be read: {summary.damage}", error=True)
    for line in () if options.json else _summary_lines(summary, spooled):
        say(line)
    if summary.problems:
        raise Refused("not-recorded", f"{summary.problems:,} records of events are missing or incomplete")
