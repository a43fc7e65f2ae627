"""Records events with their key frames and clips.

An event's first record is on the disk as soon as it is known, so a crash that cuts the power loses only the clip.
Clips are encoded on another thread, so that the next warning does not wait for them.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from io import BytesIO
from itertools import takewhile
from threading import Lock

import numpy as np
from msgspec.structs import replace
from PIL import Image

from wayseal import kinds
from wayseal.recorder import Recorder
from wayseal_ml.cabin.clustering import adaptive_cluster
from wayseal_ml.cabin.episodes import Look
from wayseal_ml.video.clips import encode_clip
from wayseal_ml.video.frames import Frame
from wayseal_ml.video.history import Stretch
from wayseal_protocol.errors import WaysealError

_MAX_WAITING_CLIPS = 4
_JPEG_QUALITY = 90


@dataclass(frozen=True)
class Notice:
    """One record of an event."""

    event: kinds.CabinEvent
    record: str | None
    """None while it is held for its order's key, or if it could not be recorded."""
    is_first: bool
    """It is the warning: the event has just begun."""
    problem: str | None = None
    """What could not be recorded, and why."""


class Trail:
    """The records of one event, each of which names the one before."""

    def __init__(self) -> None:
        self.latest: kinds.Source | None = None
        self.is_begun = False


@contextmanager
def _noting(problems: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except (WaysealError, OSError) as error:
        problems.append(f"{what} was not recorded: {error}")


class Evidence:
    def __init__(self, recorder: Recorder, tell: Callable[[Notice], None]) -> None:
        self.problems = 0
        self._recorder, self._tell, self._telling = recorder, tell, Lock()
        self._encoder = ThreadPoolExecutor(1, "wayseal-clips")
        self._waiting: deque[Future[None]] = deque()

    def add(self, trail: Trail, event: kinds.CabinEvent, frame: Frame | None = None) -> None:
        """At once, with at most one key frame."""
        problems: list[str] = []
        with _noting(problems, "the key frame"):
            event = replace(event, key_frames=self._key_frames(event, [frame] if frame else []))
        self._commit(trail, event, problems)

    def add_later(self, trail: Trail, event: kinds.CabinEvent, stretch: Stretch | None, looks: list[Look]) -> None:
        """With the clip of `stretch`, and key frames from among `looks`. It waits only if several clips do."""
        self._waiting.append(self._encoder.submit(self._add_with_clip, trail, event, stretch, looks))
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > _MAX_WAITING_CLIPS):
            self._waiting.popleft().result()

    def close(self) -> None:
        """Returns when all is recorded."""
        self._encoder.shutdown()
        while self._waiting:
            self._waiting.popleft().result()

    def _add_with_clip(self, trail: Trail, event: kinds.CabinEvent, stretch: Stretch | None, looks: list[Look]) -> None:
        problems = [] if stretch else ["the clip was not recorded: its frames were no longer at hand"]
        try:
            if stretch:
                event = replace(event, footage_sha256=event.footage_sha256 or stretch.sha256)
                with _noting(problems, "a key frame"):
                    event = replace(event, key_frames=self._key_frames(event, _chosen(stretch, looks)))
                with _noting(problems, "the clip"):
                    encode_clip(stretch, clip := BytesIO())
                    event = replace(event, clip=self._file(clip, kinds.VIDEO, "mp4", event, stretch.start_s))
        finally:
            self._commit(trail, event, problems)

    def _key_frames(self, event: kinds.CabinEvent, frames: Iterable[Frame]) -> tuple[kinds.Source, ...]:
        recorded = []
        for frame in frames:
            Image.fromarray(frame.rgb()).save(jpeg := BytesIO(), "JPEG", quality=_JPEG_QUALITY)
            recorded.append(self._file(jpeg, kinds.KEY_FRAME, "jpg", event, frame.time_s))
        return tuple(recorded)

    def _file(self, file: BytesIO, kind: str, suffix: str, event: kinds.CabinEvent, offset_s: float) -> kinds.Source:
        at = event.time + timedelta(seconds=offset_s - (event.offset_s or 0))
        name = f"cabin-{at:%Y%m%dT%H%M%S}.{at.microsecond // 1000:03}.{suffix}"
        data = file.getvalue()
        return kinds.Source(sha256(data).hexdigest(), self._recorder.record(data, kind, at=at, name=name))

    def _commit(self, trail: Trail, event: kinds.CabinEvent, problems: list[str]) -> None:
        event, record = replace(event, follows=trail.latest), None
        with _noting(problems, "the event"):
            record = self._recorder.add(event)
            trail.latest = kinds.Source(sha256(event.encode()).hexdigest(), record)
        is_first, trail.is_begun = not trail.is_begun, True
        with self._telling:
            self.problems += bool(problems)
            self._tell(Notice(event, record, is_first, "; ".join(problems) or None))


def _chosen(stretch: Stretch, looks: list[Look]) -> Iterator[Frame]:
    if looks:
        wanted = [looks[place].frame for place in adaptive_cluster(np.stack([each.verdict.features for each in looks]))]
        frames = takewhile(lambda frame: frame.index <= wanted[-1], stretch.frames())
        yield from (frame for frame in frames if frame.index in wanted)
