"""Labelled footage as shots: a few seconds each, brought to one number of frames."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from wayseal_ml.cabin.footage import listed, sha256_of
from wayseal_ml.cabin.pictures import IMAGE_SUFFIXES, Picture, picture_of, read_picture
from wayseal_ml.video.source import open_source
from wayseal_protocol.errors import Refused

SHOT_S = 3
_NOT_FOOTAGE = (".txt", ".md", ".csv", ".json", ".xml", ".db", ".ini", ".srt", ".thm")


class Span(NamedTuple):
    start: int
    end: int
    """The frame after its last."""
    label: str


@dataclass(frozen=True)
class Recording:
    file: Path
    driver: str | None
    labels: str | Sequence[Span]
    """One for the whole file, or its shots."""

    @property
    def classes(self) -> set[str]:
        return {self.labels} if isinstance(self.labels, str) else {span.label for span in self.labels}

    @cached_property
    def file_digest(self) -> str:
        """Copies of a file share it, whatever their names."""
        return sha256_of(self.file)[:16]

    @property
    def driver_digest(self) -> str | None:
        return self.driver and sha256(self.driver.encode(errors="surrogateescape")).hexdigest()[:16]


class Shot(NamedTuple):
    label: str
    pictures: list[Picture]


def normalised(count: int, frames: int) -> list[int]:
    """Which of `count` frames make `frames`: an even sample, or each repeated. A blend would be no camera's picture."""
    return [(2 * place + 1) * count // (2 * frames) for place in range(frames)]


def _footage_under(folder: Path, depth: int = 8) -> Iterator[Path]:
    for path in listed(folder):
        if path.is_dir():
            if not depth:
                raise Refused("bad-data", f"{path} lies too deep in folders")
            yield from _footage_under(path, depth - 1)
        elif path.suffix.lower() not in _NOT_FOOTAGE:
            yield path


def labelled_folder(data: Path) -> list[Recording]:
    """Of CLASS/DRIVER/FILE, or of CLASS/FILE where the drivers are not known."""
    recordings = []
    for folder in listed(data):
        if folder.is_dir() and folder.name != "__MACOSX":
            if not folder.name.isprintable():
                raise Refused("bad-data", f"the name of the class {folder.name!a} is not printable text")
            if not (files := list(_footage_under(folder))):
                raise Refused("bad-data", f"{folder} holds no clips or images")
            for file in files:
                first, *rest = file.relative_to(folder).parts
                recordings.append(Recording(file, first if rest else None, folder.name))
    if not recordings:
        raise Refused("bad-data", f"{data} holds neither a folder for each class nor Drive&Act's activities_3s")
    if len(examples := {each.driver is None: each.file for each in recordings}) > 1:
        raise Refused("bad-data", f"{examples[False]} is in a driver's folder and {examples[True]} is not; use one way")
    return recordings


def shots_of(recording: Recording, frames: int) -> Iterator[Shot]:
    if not isinstance(recording.labels, str):
        return _spanned(recording.file, recording.labels, frames)
    if recording.file.suffix.lower() in IMAGE_SUFFIXES:
        return iter([Shot(recording.labels, [read_picture(recording.file)])])
    return _cut_up(recording.file, recording.labels, frames)


def _cut_up(file: Path, label: str, frames: int) -> Iterator[Shot]:
    with open_source(file) as source:
        for number, shown in groupby(source.frames(), lambda frame: int(frame.time_s / SHOT_S + 1e-6)):
            pictures = [picture_of(frame) for frame in shown]
            if number == 0 or len(pictures) >= source.rate:
                yield Shot(label, [pictures[index] for index in normalised(len(pictures), frames)])
        if source.damage:
            raise Refused("bad-video", f"cannot learn from {file}: {source.damage}")


def _spanned(file: Path, spans: Sequence[Span], frames: int) -> Iterator[Shot]:
    """In one pass over the file. Spans may overlap."""
    waiting = deque(sorted(spans))
    begun: list[tuple[list[int], Shot]] = []
    with open_source(file) as source:
        for frame in source.frames():
            while waiting and waiting[0].start <= frame.index:
                start, end, label = waiting.popleft()
                begun.append(([start + index for index in normalised(end - start, frames)], Shot(label, [])))
            for wanted, shot in begun:
                if times := wanted.count(frame.index):
                    shot.pictures.extend([picture_of(frame)] * times)
            yield from (shot for _, shot in begun if len(shot.pictures) == frames)
            if not (begun := [each for each in begun if len(each[1].pictures) < frames]) and not waiting:
                return
    # A label that runs just past the last frame is common, and one that starts there belongs to another video.
    if len(waiting) > 1:
        raise Refused("bad-data", f"{file} ends before frame {waiting[0].start:,}, which is labelled")
