"""What commands print: one JSON document, or text in which other people's words cannot steer the terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class Result:
    data: object
    lines: Sequence[str]
    failure: str | None = None
    """Set when the command ran to its end and found that something does not hold."""
    remarks: Sequence[str] = ()
    """For a person, on standard error, where `lines` is only an id for a script to take."""


def inert(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(line: str, *, error: bool = False) -> None:
    print(inert(line), file=sys.stderr if error else sys.stdout, flush=True)


def _plain(value: object) -> object:
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError(type(value))


def to_json(data: object) -> str:
    import json

    import msgspec

    return json.dumps(msgspec.to_builtins(data, enc_hook=_plain))


def when(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Iterable[Sequence[object]], heading: Sequence[str] | None = None) -> list[str]:
    cells = [[inert(str(cell)) for cell in row] for row in ([heading, *rows] if heading else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


@contextmanager
def progress_bar(*, in_bytes: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """On standard error, and only if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import progress
    from rich.console import Console

    counts = (
        [progress.DownloadColumn(), progress.TransferSpeedColumn()] if in_bytes else [progress.MofNCompleteColumn()]
    )
    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), *counts, progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage)
            bar.update(tasks[stage], completed=done, total=total)

        yield update
