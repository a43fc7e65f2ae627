"""Encodes timed frames and sound into a container, holding only what the encoder looks ahead at."""

import errno
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from typing import Any, BinaryIO

import av
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

from wayseal_ml.video.encoders import Encoder, av1_encoder
from wayseal_ml.video.frames import Frame, Sound
from wayseal_ml.video.priority import open_at_own_priority
from wayseal_protocol.errors import Refused

DEFAULT_CRF = 38
_MAX_SOUNDS_BEFORE_A_FRAME = 20_000
_MAX_MP4_GAP_S = 6 * 3600
_OPUS_RATE = 48_000
_OPUS_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_BT601 = 6


@dataclass(frozen=True)
class Written:
    encoder: str
    crf: int
    width: int
    height: int
    bit_depth: int
    frames: int
    duration_s: float
    sound_tracks: int

    @property
    def raw_bytes(self) -> int:
        """The same frames as uncompressed YUV 4:2:0, which is half the size of RGB."""
        samples = self.width * self.height + 2 * ((self.width + 1) // 2) * ((self.height + 1) // 2)
        return self.frames * samples * self.bit_depth // 8


def bit_depth(picture: av.VideoFrame) -> int:
    """What it is stored with: 8 or 10."""
    return 10 if picture.format.components[0].bits > 8 else 8


def to_yuv(picture: av.VideoFrame, width: int, height: int, format: str, like: av.VideoFrame) -> av.VideoFrame:
    """In the colours of `like`, the video's first picture. It is the same object if nothing has to change."""
    is_rgb = like.format.is_rgb or like.format.has_palette
    colours: dict[str, Any] = {"dst_color_range": like.color_range or None}
    if is_rgb:
        colours = {"dst_color_range": ColorRange.MPEG, "dst_colorspace": "ITU601"}
    elif like.format.name.startswith("yuvj"):
        colours = {"dst_color_range": ColorRange.JPEG}
    elif like.format.name.startswith("gray"):
        colours = {"src_color_range": like.color_range or ColorRange.JPEG}
        colours["dst_color_range"] = colours["src_color_range"]
    converted = VideoReformatter().reformat(
        picture, width, height, format, interpolation="BICUBIC", threads=1, **colours
    )
    if is_rgb:
        converted.colorspace = _BT601
    return converted


class _Pictures:
    def __init__(
        self, container: OutputContainer, first: Frame, rate: float, encoder: Encoder | None, crf: int
    ) -> None:
        self._first = picture = first.picture
        is_deep = bit_depth(picture) > 8
        self.encoder = encoder or av1_encoder(picture.width, picture.height, deep=is_deep)
        deep_format = self.encoder.deep_format if is_deep else None
        self._format, self.depth = (deep_format, 10) if deep_format else ("yuv420p", 8)
        # The rate only guides the encoder, which refuses extreme ones. Each frame keeps its own time.
        nominal = Fraction(min(max(rate, 1), 240)).limit_denominator(1001)
        stream = container.add_stream(self.encoder.name, nominal, self.encoder.options(crf))
        assert isinstance(stream, av.VideoStream)
        self.stream, context = stream, stream.codec_context
        context.width, context.height, context.pix_fmt = picture.width, picture.height, self._format
        stream.time_base = context.time_base = self._tick = Fraction(1, self.encoder.ticks_per_s)
        context.thread_count = 0
        sample = self._converted(picture)
        context.color_range, context.colorspace = sample.color_range, sample.colorspace
        context.color_primaries, context.color_trc = picture.color_primaries, picture.color_trc
        context.sample_aspect_ratio = first.view.pixel_aspect
        stream.set_display_matrix(first.view.matrix)
        open_at_own_priority(context)
        self._durations: dict[int | None, int] = {}
        self.frames, self.end_s = 0, 0.0

    def _converted(self, picture: av.VideoFrame) -> av.VideoFrame:
        return to_yuv(picture, self._first.width, self._first.height, self._format, self._first)

    def encode(self, frame: Frame, time_s: float) -> Iterator["av.Packet[Any]"]:
        picture = self._converted(frame.picture)
        # A decoded picture remembers its type, and the encoder would copy the source's key frames.
        picture.pts, picture.time_base, picture.pict_type = round(time_s / self._tick), self._tick, PictureType.NONE
        self._durations[picture.pts] = max(1, round(frame.duration_s / self._tick))
        self.frames, self.end_s = self.frames + 1, time_s + frame.duration_s
        return self.packets(picture)

    def packets(self, picture: av.VideoFrame | None) -> Iterator["av.Packet[Any]"]:
        for packet in self.stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            if picture is None and self.frames <= 2:
                # x265 leaves the decoding time unset when there are too few frames to reorder.
                packet.dts = packet.pts
            yield packet


class _Track:
    """One sound track: a copy of a source's, or Opus with a number of channels."""

    def __init__(self, container: OutputContainer, kind: av.AudioStream | int) -> None:
        self._is_copy = not isinstance(kind, int)
        if isinstance(kind, int):
            layout = _OPUS_LAYOUTS.get(kind, "stereo")
            self._stream = container.add_stream("libopus", _OPUS_RATE, layout=layout)
        else:
            self._stream = container.add_stream_from_template(kind, opaque=True)
        self._last_stamp: int | None = None
        self._resampler: av.AudioResampler | None = None
        self._input: tuple[str, str, int] | None = None

    def encode(self, sound: Sound | None, origin_s: float) -> Iterator["av.Packet[Any]"]:
        """None ends the track."""
        for packet in self._packets(sound, sound.time_s - origin_s) if sound else self._flush():
            # Sound that overlaps itself, as after damage, would make the container refuse the whole file.
            if self._last_stamp is not None and (packet.pts or 0) <= self._last_stamp:
                packet.pts = packet.dts = self._last_stamp + math.ceil(0.001 / packet.time_base)
            self._last_stamp = packet.pts
            yield packet

    def _packets(self, sound: Sound, time_s: float) -> Iterator["av.Packet[Any]"]:
        content = sound.content
        if isinstance(content, av.Packet):
            content.pts = content.dts = round(time_s / content.time_base)
            content.stream = self._stream
            yield content
            return
        if (shape := (content.format.name, content.layout.name, content.sample_rate)) != self._input:
            yield from self._resampled(None)
            self._input = shape
            context = self._stream.codec_context
            self._resampler = av.AudioResampler(context.format, context.layout, _OPUS_RATE)
        content.pts, content.time_base = round(time_s * content.sample_rate), Fraction(1, content.sample_rate)
        yield from self._resampled(content)

    def _resampled(self, samples: av.AudioFrame | None) -> Iterator["av.Packet[Any]"]:
        for each in self._resampler.resample(samples) if self._resampler else ():
            yield from self._stream.encode(each)

    def _flush(self) -> Iterator["av.Packet[Any]"]:
        if not self._is_copy:
            yield from self._resampled(None)
            yield from self._stream.encode(None)


def write_video(
    media: Iterable[Frame | Sound],
    file: BinaryIO | str,
    *,
    rate: float,
    tracks: Mapping[int, av.AudioStream | int],
    origin_s: float = 0,
    container_format: str = "mp4",
    encoder: Encoder | None = None,
    crf: int = DEFAULT_CRF,
    metadata: Mapping[str, str] | None = None,
) -> Written:
    """`file` is a seekable file or FFmpeg's URL for one.

    `tracks` gives each sound track's stream to copy, or its number of channels.
    """
    rest, opening = iter(media), []
    for first in islice(rest, _MAX_SOUNDS_BEFORE_A_FRAME):
        opening.append(first)
        if isinstance(first, Frame):
            break
    else:
        raise Refused("bad-video", "no frame can be decoded in the first minutes of the video")
    if first.view.pixel_aspect != 1 and container_format != "mp4":
        raise Refused("bad-path", "this video's pixels are not square, and only .mp4 keeps their shape")
    try:
        with av.open(file, "w", container_format) as container:
            container.metadata.update(metadata or {})
            pictures = _Pictures(container, first, rate, encoder, crf)
            sounds = {track: _Track(container, kind) for track, kind in tracks.items()}
            for each in chain(opening, rest):
                if container_format == "mp4" and each.time_s - origin_s - pictures.end_s > _MAX_MP4_GAP_S:
                    raise Refused("bad-path", "this video pauses for over 6 hours, which .mp4 cannot hold: write .mkv")
                if isinstance(each, Frame):
                    container.mux(list(pictures.encode(each, each.time_s - origin_s)))
                else:
                    container.mux(list(sounds[each.track].encode(each, origin_s)))
            container.mux(list(pictures.packets(None)))
            for track in sounds.values():
                container.mux(list(track.encode(None, origin_s)))
    except av.FFmpegError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
            raise Refused("cannot-write", f"cannot write the video: {error.strerror}") from None
        size = f"{first.picture.width}x{first.picture.height}"
        raise Refused("cannot-encode", f"cannot encode this {size} video: {error.strerror}") from None
    size_and_depth = (first.picture.width, first.picture.height, pictures.depth)
    return Written(pictures.encoder.name, crf, *size_and_depth, pictures.frames, pictures.end_s, len(sounds))
