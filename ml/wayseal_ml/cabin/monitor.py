"""Watches footage, warns of events and records them.

with Recorder(profile, order) as recorder:
    summary = watch("cabin.mp4", load_model("cabin.model"), recorder, tell=print)
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from statistics import median
from threading import Event

import torch
from msgspec.structs import replace

from wayseal.files import StrPath
from wayseal.kinds import CabinEvent, CabinOutcome
from wayseal.recorder import Recorder
from wayseal_ml.cabin.camera import CameraCheck
from wayseal_ml.cabin.episodes import FROZEN_HOLD_S, Episode, Look, Smoother
from wayseal_ml.cabin.evidence import Evidence, Notice, Trail
from wayseal_ml.cabin.footage import looked_at, open_footage, sha256_of
from wayseal_ml.cabin.models import Model
from wayseal_ml.cabin.pictures import Picture, is_near, picture_of
from wayseal_ml.cabin.verdicts import Verdict
from wayseal_ml.video.frames import Frame
from wayseal_ml.video.opening import SILENCE_LIMIT_S
from wayseal_ml.video.source import Source
from wayseal_protocol.errors import Refused, Unavailable, WaysealError

LEAD_S = 3
CLIP_S = 20
"""A longer event has several clips, so memory holds no more than this of it."""
_KEEP_S = CLIP_S + FROZEN_HOLD_S + SILENCE_LIMIT_S
_RETRY_S = 1


@dataclass
class Summary:
    events: int = 0
    watched_s: float = 0
    outcomes_s: dict[CabinOutcome, float] = field(default_factory=dict)
    """How long single pictures were judged so, before smoothing."""
    problems: int = 0
    """How many notices named something that could not be recorded."""
    damage: str | None = None
    """The first sign that some footage could not be read."""


def _now() -> datetime:
    return datetime.now(UTC)


class _Judge:
    """Looks at the frames of one source."""

    def __init__(self, model: Model) -> None:
        self._detector, self._camera = model.detector, CameraCheck()
        self._judged: tuple[Picture, Verdict] | None = None

    def look(self, frame: Frame) -> Look:
        picture = picture_of(frame)
        if not self._judged or not is_near(self._judged[0], picture):
            self._judged = picture, self._detector.judge(picture)
        verdict = self._judged[1]
        if fault := self._camera.fault(picture, frame.time_s):
            verdict = Verdict(fault, None, None, verdict.features)
        return Look(frame.index, frame.time_s, verdict)


class _OpenEvent:
    """An episode whose last record is still to be made."""

    def __init__(self, episode: Episode, source: Source, evidence: Evidence, event: CabinEvent) -> None:
        self.episode, self.trail, self._source, self._evidence, self._event = episode, Trail(), source, evidence, event
        self.clip_from_s = episode.start_s - LEAD_S

    def so_far(self) -> CabinEvent:
        scores = [look.verdict.score for look in self.episode.looks if look.verdict.score is not None]
        duration_s = round(self.episode.last.time_s - self.episode.start_s, 3)
        return replace(self._event, score=round(median(scores), 4) if scores else None, duration_s=duration_s)

    def record_clip(self, to_s: float, *, ongoing: bool) -> None:
        event, looks, stretch = replace(self.so_far(), ongoing=ongoing), self.episode.looks, None
        with suppress(Refused):
            stretch = self._source.cut(self.clip_from_s, to_s)
        self.episode.looks, self.clip_from_s = [], to_s
        self._evidence.add_later(self.trail, event, stretch, looks)


class _Watch:
    def __init__(self, model: Model, evidence: Evidence, stop: Event) -> None:
        self.summary = Summary()
        self._model, self._evidence, self._stop = model, evidence, stop

    def follow(self, source: Source, began: datetime | None, footage_sha256: str | None) -> None:
        """To its end. However that comes, an open event is recorded with all the footage that there is."""
        judge, smoother, summary, last_s = _Judge(self._model), Smoother(), self.summary, 0.0
        current: _OpenEvent | None = None
        try:
            for frame in looked_at(takewhile(lambda _: not self._stop.is_set(), source.frames())):
                episode = smoother.take(look := judge.look(frame))
                step_s, last_s = frame.time_s - last_s, frame.time_s
                summary.watched_s += step_s
                summary.outcomes_s[look.verdict.outcome] = summary.outcomes_s.get(look.verdict.outcome, 0) + step_s
                if current and current.episode is not episode:
                    ended, current = current, None
                    ended.record_clip(last_s, ongoing=False)
                elif current and last_s - current.clip_from_s >= CLIP_S:
                    current.record_clip(last_s, ongoing=True)
                if episode and not current:
                    current = _OpenEvent(episode, source, self._evidence, self._event(episode, began, footage_sha256))
                    summary.events += 1
                    self._evidence.add(current.trail, current.so_far(), frame)
        finally:
            summary.damage = summary.damage or source.damage
            if current:
                current.record_clip(float("inf"), ongoing=False)

    def _event(self, episode: Episode, began: datetime | None, footage_sha256: str | None) -> CabinEvent:
        """What is live is dated by the clock, from which a camera's own time drifts."""
        began = began or _now() - timedelta(seconds=episode.last.time_s)
        return CabinEvent(
            began + timedelta(seconds=episode.start_s),
            *episode.last.verdict.finding,
            model_sha256=self._model.sha256,
            footage_sha256=footage_sha256,
            offset_s=round(episode.start_s, 3),
            ongoing=True,
        )

    def follow_live(self, footage: StrPath, opened: ExitStack, source: Source | None, *, reconnect: bool) -> None:
        while source:
            try:
                self.follow(source, None, None)
                # Only a file that is served over HTTP states its length.
                if self._stop.is_set() or source.duration_s or not reconnect:
                    return
            except WaysealError:
                if not reconnect:
                    self._note_loss(ongoing=False)
                    raise
            opened.close()
            trail, lost = self._note_loss(ongoing=True)
            try:
                source = self._reopen(footage, opened)
            finally:
                duration_s = round((_now() - lost.time).total_seconds(), 3)
                self._evidence.add(trail, replace(lost, duration_s=duration_s, ongoing=False))

    def _note_loss(self, *, ongoing: bool) -> tuple[Trail, CabinEvent]:
        self.summary.events += 1
        self._evidence.add(trail := Trail(), lost := CabinEvent(_now(), "camera-lost", ongoing=ongoing))
        return trail, lost

    def _reopen(self, footage: StrPath, opened: ExitStack) -> Source | None:
        while not self._stop.wait(_RETRY_S):
            with suppress(Refused, Unavailable):
                return opened.enter_context(open_footage(footage, None, keep_s=_KEEP_S))
        return None


@contextmanager
def _one_thread() -> Iterator[None]:
    """One small picture at a time gains nothing from more, and their spinning would slow the encoder."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def watch(
    footage: StrPath,
    model: Model,
    recorder: Recorder,
    *,
    tell: Callable[[Notice], None] = lambda notice: None,
    stop: Event | None = None,
    at: datetime | None = None,
    fps: float | None = None,
    reconnect: bool = True,
) -> Summary:
    """Watch a file, folder of images, camera or stream until it ends or `stop` is set, and all is in the spool.

    `tell` hears of each record, from either of two threads but one at a time. An event's first is its warning.
    `at` is when a file begins. Without it, the file is taken to end now.
    """
    evidence = Evidence(recorder, tell)
    watching = _Watch(model, evidence, stop or Event())
    with _one_thread(), ExitStack() as opened:
        try:
            source = opened.enter_context(open_footage(footage, fps, keep_s=_KEEP_S))
            if not source.is_live:
                began = at or _now() - timedelta(seconds=source.duration_s or 0)
                watching.follow(source, began, sha256_of(Path(footage)))
            elif at:
                raise Refused("bad-time", f"{source.name} is live, so it is dated by the clock and takes no --at")
            else:
                watching.follow_live(footage, opened, source, reconnect=reconnect)
        finally:
            evidence.close()
    summary = watching.summary
    summary.problems, summary.watched_s = evidence.problems, round(summary.watched_s, 2)
    summary.outcomes_s = {outcome: round(seconds, 2) for outcome, seconds in summary.outcomes_s.items()}
    return summary
