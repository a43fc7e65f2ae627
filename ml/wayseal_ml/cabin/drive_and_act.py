"""Reads the Drive&Act data set's task labels, merged into the classes that Wayseal trains on."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wayseal_ml.cabin.shots import Recording, Span
from wayseal_protocol.errors import Refused

NORMAL = "normal"
DEFAULT_VIEW = "kinect_color"
_LABELS = "tasklevel.chunks_90.csv"
_MAX_FRAMES = 10_000_000
_CLASSES = {
    "watch_video": "watch_video",
    "eat_drink": "eat_drink",
    "work": "work",
    "fasten_seat_belt": "fasten_seat_belt",
    "read_write_magazine": "read_write_magazine_newspaper",
    "read_write_newspaper": "read_write_magazine_newspaper",
    "put_on_jacket": "off_on_jacket",
    "take_off_jacket": "off_on_jacket",
    "put_on_sunglasses": "off_on_sunglasses",
    "take_off_sunglasses": "off_on_sunglasses",
    "final_task": "",
    "hand_over": "",
}
"""An empty class is dropped: it is neither learnt nor taken for normal."""


def activities_in(data: Path) -> Path | None:
    return next(
        (path for name in (".", "iccv_activities_3s") if (path := data / name / "activities_3s").is_dir()), None
    )


def _with_normal(spans: list[Span]) -> Iterator[Span]:
    """Stretches before and between the labels, in shots as long as the longest labelled one."""
    length, free_from = max(span.end - span.start for span in spans), 0
    for span in sorted(spans):
        starts = range(free_from, span.start - length + 1, length)
        yield from (Span(start, start + length, NORMAL) for start in starts)
        free_from = max(free_from, span.end)
        if span.label:
            yield span


def _rows(table: Path) -> Iterator[tuple[str, str, Span]]:
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file, restval="")
        try:
            for row in reader:
                span = Span(int(row["frame_start"]), int(row["frame_end"]), _CLASSES[row["activity"]])
                if not 0 <= span.start <= span.end <= _MAX_FRAMES:
                    raise ValueError(f"frames {span.start} to {span.end} are not a stretch of a video")
                if span.start < span.end:
                    yield row["participant_id"], row["file_id"], span
        except KeyError as error:
            raise Refused("bad-data", f"{table}, line {reader.line_num}: no such column or task as {error}") from None
        except (ValueError, csv.Error) as error:
            raise Refused("bad-data", f"{table}, line {reader.line_num}: {error}") from None


def recordings(data: Path, activities: Path, view: str) -> list[Recording]:
    if not (table := activities / view / _LABELS).is_file():
        views = ", ".join(sorted(path.parent.name for path in activities.glob(f"*/{_LABELS}"))) or "no view"
        raise Refused("bad-data", f"there is no {table}; choose with --view, from the labels that are there: {views}")
    spans: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for driver, name, span in _rows(table):
        spans[driver, name].append(span)
    found = []
    for (driver, name), labelled in spans.items():
        if Path(name).is_absolute() or ".." in Path(name).parts or not (file := data / view / f"{name}.mp4").is_file():
            raise Refused("bad-data", f"{table} names the video {name}.mp4, which is not in {data / view}")
        if kept := list(_with_normal(labelled)):
            found.append(Recording(file, driver, kept))
    if not found:
        raise Refused("bad-data", f"{table} holds no labels")
    return found
