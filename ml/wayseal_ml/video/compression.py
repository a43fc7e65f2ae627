"""Compresses a whole file."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av

from wayseal.files import StrPath, replacing
from wayseal_ml.video.encoders import encoder_named
from wayseal_ml.video.frames import Frame, Sound
from wayseal_ml.video.opening import require_file
from wayseal_ml.video.quality import Quality, measure
from wayseal_ml.video.source import Source, open_source
from wayseal_ml.video.writing import DEFAULT_CRF, Written, write_video
from wayseal_protocol.errors import Refused

Progress = Callable[[str, int, int], None]

_CONTAINERS = {".mp4": "mp4", ".mkv": "matroska", ".webm": "webm"}
_COPIED_SOUND = {
    "mp4": ("aac", "mp3", "opus", "flac"),
    "matroska": ("aac", "mp3", "opus", "flac", "vorbis", "ac3"),
    "webm": ("opus", "vorbis"),
}
_LOWEST_MP3_RATE_IN_MP4 = 16_000


@dataclass(frozen=True)
class Compressed:
    video: Written
    input_bytes: int
    output_bytes: int
    seconds: float
    """To decode, encode and write."""
    left_out: list[str]
    """The kind of each track that was not carried over."""
    damage: str | None
    """If set, the output holds only what could be read."""
    quality: Quality | None


def _is_copied(track: av.AudioStream, container: str) -> bool:
    # Sound in an MPEG stream may change its rate and channels midway, which the output's header cannot say.
    if track.container.format.name in ("mpegts", "mpeg"):
        return False
    coding = track.codec_context.codec.canonical_name
    if (coding, container) == ("mp3", "mp4") and track.codec_context.rate < _LOWEST_MP3_RATE_IN_MP4:
        return False
    return coding in _COPIED_SOUND[container]


def _reporting(media: Iterable[Frame | Sound], source: Source, progress: Progress) -> Iterator[Frame | Sound]:
    for each in media:
        if isinstance(each, Frame):
            progress("seconds encoded", int(each.time_s), int(max(source.duration_s or 0, each.time_s)))
        yield each


def compress(
    path: StrPath,
    output: StrPath,
    *,
    crf: int = DEFAULT_CRF,
    encoder: str | None = None,
    track: int | None = None,
    measured: bool = False,
    progress: Progress = lambda stage, done, total: None,
) -> Compressed:
    """AV1 unless `encoder` names another. The output appears whole or not at all, and the input is never changed."""
    path, output = require_file(path), Path(output)
    if path.exists() and output.exists() and path.samefile(output):
        raise Refused("bad-path", f"will not write over {path}: it is the input, and compression loses detail")
    if not (container := _CONTAINERS.get(output.suffix.lower())):
        raise Refused("bad-path", f"cannot write {output}: its name must end in .mp4, .mkv or .webm")
    chosen = encoder_named(encoder) if encoder else None
    if chosen and container == "webm" and chosen.coding not in ("AV1", "VP9"):
        raise Refused("bad-path", f"WebM cannot hold {chosen.coding}: write .mp4 or .mkv")
    started_s, number = time.monotonic(), 1 if track is None else track
    with open_source(path, track=number) as source:
        if source.video_tracks > 1 and track is None:
            raise Refused("bad-track", f"{path} holds {source.video_tracks} video tracks: choose one with --track")
        copied = {place: each for place, each in enumerate(source.sound_tracks) if _is_copied(each, container)}
        status = path.stat()
        with replacing(output, status.st_mode & 0o066 | 0o600) as file:
            # FFmpeg writes by itself, because a Ctrl-C inside a callback to Python would be swallowed.
            written = write_video(
                _reporting(source.media(copied=copied), source, progress),
                f"file:/dev/fd/{file.fileno()}",
                rate=source.rate,
                tracks={
                    place: copied.get(place, each.codec_context.channels)
                    for place, each in enumerate(source.sound_tracks)
                },
                container_format=container,
                encoder=chosen,
                crf=crf,
                metadata={key: value for key, value in source.metadata.items() if "brand" not in key.lower()},
            )
    seconds, quality = time.monotonic() - started_s, None
    if measured:
        with open_source(path, track=number) as original, open_source(output) as copy:
            quality = measure(original.frames(), copy.frames())
    left_out = ["video"] * (source.video_tracks - 1) + [*source.other_tracks]
    return Compressed(written, status.st_size, output.stat().st_size, seconds, left_out, source.damage, quality)
