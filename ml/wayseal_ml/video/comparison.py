"""Every encoder on the same frames: at one CRF, as in the paper's Table 4, and at one PSNR."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from wayseal.files import StrPath
from wayseal_ml.video.compression import Progress
from wayseal_ml.video.encoders import ENCODERS, Encoder, encoder_named
from wayseal_ml.video.frames import Frame
from wayseal_ml.video.opening import require_file
from wayseal_ml.video.quality import measure
from wayseal_ml.video.source import open_source
from wayseal_ml.video.writing import to_yuv, write_video
from wayseal_protocol.errors import Refused

_MIN_SIDE = 16
_TYPICAL_DB_PER_SCALE = 22
"""From an encoder's best level to its worst. It only guides the search's first step."""


@dataclass(frozen=True)
class Trial:
    encoder: str
    coding: str
    crf: int
    bytes: int
    ratio: float
    """Against raw frames."""
    kbit_per_s: float
    seconds: float
    fps: float
    psnr_db: float
    ssim: float
    bytes_at_target: int | None = None
    """At equal PSNR: the size at exactly the target, interpolated between the levels on either side, if both exist."""


@dataclass(frozen=True)
class Comparison:
    width: int
    height: int
    frames: int
    duration_s: float
    is_whole_file: bool
    raw_bytes: int
    crf: int
    target_psnr_db: float
    equal_crf: list[Trial]
    equal_psnr: list[Trial]
    """Each encoder's coarsest level that reaches the target, or its finest if none does."""
    trials: list[Trial]
    absent: list[str]
    damage: str | None


class _Reference:
    """The frames that every encoder is given, decoded afresh each time: 8-bit 4:2:0 with even sides, which all take."""

    def __init__(self, path: Path, seconds: float) -> None:
        self._path, self._seconds = path, seconds
        self.count, self.is_whole_file = 0, True
        for frame in self.frames():
            self.count, self.duration_s = self.count + 1, frame.time_s + frame.duration_s
        self.width, self.height = frame.picture.width, frame.picture.height
        self.raw_bytes = self.count * self.width * self.height * 3 // 2

    def frames(self) -> Iterator[Frame]:
        with open_source(self._path) as source:
            self.rate, first = source.rate, None
            for frame in source.frames():
                first = first or frame
                if frame is not first and frame.time_s - first.time_s > self._seconds - 1e-6:
                    self.is_whole_file = False
                    break
                width, height = first.picture.width // 2 * 2, first.picture.height // 2 * 2
                if min(width, height) < _MIN_SIDE:
                    raise Refused("bad-video", f"{self._path} is too small to compare: under {_MIN_SIDE} pixels a side")
                picture = to_yuv(frame.picture, width, height, "yuv420p", first.picture)
                yield replace(frame, time_s=frame.time_s - first.time_s, picture=picture)
            self.damage = source.damage


def _try(reference: _Reference, scratch: Path, encoder: Encoder, level: int) -> Trial:
    started_s = time.monotonic()
    write_video(reference.frames(), f"file:{scratch}", rate=reference.rate, tracks={}, encoder=encoder, crf=level)
    seconds, size = time.monotonic() - started_s, scratch.stat().st_size
    with open_source(scratch) as copy:
        quality = measure(reference.frames(), copy.frames())
    return Trial(
        encoder=encoder.name,
        coding=encoder.coding,
        crf=level,
        bytes=size,
        ratio=reference.raw_bytes / size,
        kbit_per_s=size * 8 / 1000 / reference.duration_s,
        seconds=seconds,
        fps=reference.count / seconds,
        psnr_db=quality.psnr_db,
        ssim=quality.ssim,
    )


def at_psnr(target_db: float, levels: range, start: int, trial: Callable[[int], Trial]) -> Trial:
    """Close in on the two levels around the target. PSNR is nearly linear in the level, so secants are quick."""
    passing, failing = levels[0] - 1, levels[-1] + 1
    last, slope = trial(start), -_TYPICAL_DB_PER_SCALE / len(levels)
    while True:
        passing, failing = (last.crf, failing) if last.psnr_db >= target_db else (passing, last.crf)
        if failing - passing == 1:
            break
        guess = round(last.crf + (target_db - last.psnr_db) / slope) if slope < 0 else (passing + failing) // 2
        before, last = last, trial(min(max(guess, passing + 1), failing - 1))
        slope = (last.psnr_db - before.psnr_db) / (last.crf - before.crf)
    if passing not in levels or failing not in levels:
        return trial(max(passing, levels[0]))
    above, below = trial(passing), trial(failing)
    way = (above.psnr_db - target_db) / (above.psnr_db - below.psnr_db)
    return replace(above, bytes_at_target=round(above.bytes * (below.bytes / above.bytes) ** way))


def compare(
    path: StrPath,
    *,
    crf: int = 30,
    psnr_db: float = 40,
    seconds: float = 10,
    encoders: Sequence[str] = (),
    progress: Progress = lambda stage, done, total: None,
) -> Comparison:
    """On the first `seconds` of the file, or all of it for 0, with the encoders named or else all that open."""
    if not 1 <= crf <= 63:
        raise Refused("bad-quality", f"the CRF must be from 1 to 63, not {crf}")
    if not 10 <= psnr_db <= 70:
        raise Refused("bad-quality", f"the PSNR must be from 10 to 70 dB, not {psnr_db:g}")
    if not seconds >= 0:
        raise Refused("bad-length", f"the number of seconds must be 0 or more, not {seconds:g}")
    wanted = [encoder_named(name) for name in dict.fromkeys(encoders)] or ENCODERS
    reference = _Reference(require_file(path), seconds or math.inf)
    if not (present := [each for each in wanted if each.opens(reference.width, reference.height)]):
        raise Refused("no-encoder", f"none of these encoders takes {reference.width}x{reference.height}")
    trials: list[Trial] = []
    equal_crf: list[Trial] = []
    equal_psnr = []
    with TemporaryDirectory(prefix="wayseal-") as folder:

        @cache
        def trial(encoder: Encoder, level: int) -> Trial:
            trials.append(_try(reference, Path(folder) / "trial.mp4", encoder, level))
            return trials[-1]

        for encoder in present:
            progress("encoders", len(equal_crf), len(present))
            level = min(crf, encoder.levels[-1])
            equal_crf.append(trial(encoder, level))
            equal_psnr.append(at_psnr(psnr_db, encoder.levels, level, partial(trial, encoder)))
    return Comparison(
        width=reference.width,
        height=reference.height,
        frames=reference.count,
        duration_s=reference.duration_s,
        is_whole_file=reference.is_whole_file,
        raw_bytes=reference.raw_bytes,
        crf=crf,
        target_psnr_db=psnr_db,
        equal_crf=equal_crf,
        equal_psnr=equal_psnr,
        trials=trials,
        absent=[each.name for each in wanted if each not in present],
        damage=reference.damage,
    )
