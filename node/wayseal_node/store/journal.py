"""The journal: a chain's Raft log and, beside each entry, its inline payloads, made durable by one sync.

It is only ever appended to. A frame whose first index is already in the log replaces the entries from there on.
Frames stay after they are applied: they are where small payloads live, and the ledger can be rebuilt from them.
"""

from collections.abc import Iterator
from contextlib import closing, suppress

from wayseal_node.proposal import BlockEntry
from wayseal_node.store.folder import File, Folder
from wayseal_node.store.frames import BadFrame, Frame, Place, build_frame, read_frames

SEGMENT_BYTES = 64 << 20
START = Place(0, 0)
_SUFFIX = ".journal"


def segment_name(segment: int) -> str:
    return f"{segment:08d}{_SUFFIX}"


class Journal:
    def __init__(self, folder: Folder, segment_bytes: int = SEGMENT_BYTES) -> None:
        self.folder = folder
        self._segment_bytes = segment_bytes
        self._file: File | None = None
        self.end = START

    def segments(self) -> list[int]:
        stems = [name.removesuffix(_SUFFIX) for name in self.folder.names() if name.endswith(_SUFFIX)]
        return [int(stem) for stem in stems if stem.isdecimal()]

    def open_segment(self, segment: int) -> "closing[File]":
        return closing(self.folder.open(segment_name(segment)))

    def holds(self, place: Place) -> bool:
        """Whether the journal reaches as far as `place`."""
        try:
            with self.open_segment(place.segment) as file:
                return file.size() >= place.offset
        except FileNotFoundError:
            return place.offset == 0

    def frames(self, start: Place) -> Iterator[Frame]:
        """All but fillers. Raises `BadFrame` at the first frame that is not whole."""
        segments = [segment for segment in self.segments() if segment >= start.segment]
        for segment in segments:
            with self.open_segment(segment) as file:
                try:
                    frames = read_frames(file, start if segment == start.segment else Place(segment, 0))
                    yield from (frame for frame in frames if frame.first)
                except BadFrame as bad:
                    raise BadFrame(bad.place, torn=bad.torn and segment == segments[-1]) from None

    def read(self, place: Place, size: int) -> bytes:
        """Safe from any thread."""
        with self.open_segment(place.segment) as file:
            return file.read(place.offset, size)

    def physical_end(self) -> Place:
        for segment in self.segments()[-1:]:
            with self.open_segment(segment) as file:
                return Place(segment, file.size())
        return START

    def sync_last(self) -> None:
        """A killed process leaves writes that can be read but would not survive a power cut."""
        for segment in self.segments()[-1:]:
            with self.open_segment(segment) as file:
                file.sync()

    def cut(self, place: Place) -> None:
        """Drop everything from `place` on."""
        for segment in reversed(self.segments()):
            if segment > place.segment:
                self.folder.remove(segment_name(segment))
            elif segment == place.segment:
                with self.open_segment(segment) as file:
                    file.truncate(min(place.offset, file.size()))
                    file.sync()

    def resume(self, after: Place) -> None:
        """Get ready to append. No place up to `after`, which the ledger may remember, is ever written again."""
        last = max(self.segments(), default=None)
        if last is not None and last >= after.segment and self.holds(after):
            self._file = self.folder.open(segment_name(last))
            self.end = Place(last, self._file.size())
        else:
            self._start_segment(max(last or 0, after.segment) + 1)

    def _start_segment(self, segment: int) -> None:
        file = self.folder.create(segment_name(segment))
        self.close()
        self._file, self.end = file, Place(segment, 0)

    def append(self, first: int, previous_term: int, commit: int, entries: list[BlockEntry]) -> Frame:
        if self.end.offset >= self._segment_bytes:
            self._start_segment(self.end.segment + 1)
        assert self._file is not None
        frame, parts = build_frame(self.end, first, previous_term, commit, entries)
        try:
            self._file.write(self.end.offset, parts)
            self._file.sync()
        except OSError:
            # After a failed sync the page cache may show bytes that the disk never got.
            with suppress(OSError):
                self._file.truncate(self.end.offset)
            raise
        self.end = frame.end
        return frame

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
