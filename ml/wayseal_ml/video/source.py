"""Reads a file, a camera or a stream as timed frames."""

import math
import struct
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import av
from av.stream import Disposition

from wayseal.files import StrPath
from wayseal_ml.video.frames import Frame, Sound, View
from wayseal_ml.video.history import Coded, Coding, History, Stretch
from wayseal_ml.video.opening import SILENCE_LIMIT_S, Opened, open_input
from wayseal_protocol.errors import Refused, Unavailable

MAX_PIXELS = 8192 * 4352
_MAX_PACKETS_IN_DECODER = 256
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe")
"""FFmpeg would call these 25 frames a second, whatever the camera does."""


@contextmanager
def open_source(source: StrPath, *, keep_s: float = 0, track: int = 1) -> Iterator["Source"]:
    """With `keep_s`, that many seconds before the latest frame stay at hand for `Source.cut`.

    `track` counts from 1, and chooses among the cameras of a source that holds several.
    """
    opened = open_input(source)
    with opened.container:
        yield Source(opened, keep_s, track)


class _Clock:
    """Makes one track's times rise. Gaps are kept; a missing time or a restarted clock continues from the last."""

    def __init__(self, origin_s: float | None) -> None:
        self._origin_s = origin_s
        self._last_s = -math.inf
        self.end_s = 0.0
        self._was_stamped = True

    def place(self, stamp_s: float | None, duration_s: float) -> float:
        time_s = self.end_s
        if stamp_s is not None:
            earliest_s = self._last_s - 0.25 if self._was_stamped else self._last_s + 1e-4
            if self._origin_s is None or stamp_s - self._origin_s < earliest_s:
                self._origin_s = stamp_s - self.end_s
            time_s = stamp_s - self._origin_s
        if time_s < self._last_s + 1e-4:
            time_s = self._last_s + 1e-3
        self._last_s, self.end_s, self._was_stamped = time_s, time_s + duration_s, stamp_s is not None
        return time_s


class Source:
    """It is read once, from start to end."""

    def __init__(self, opened: Opened, keep_s: float, track: int) -> None:
        self.name, self.path, self._container = opened.name, opened.path, opened.container
        streams = self._container.streams
        videos = [each for each in streams.video if not each.disposition & Disposition.attached_pic]
        if not videos:
            raise Refused("bad-video", f"{self.name} holds no video")
        if not 1 <= track <= len(videos):
            raise Refused("bad-track", f"{self.name} has no video track {track}; it has {len(videos)}")
        self._video, self.video_tracks = videos[track - 1], len(videos)
        self.other_tracks = [each.type for each in streams if each.type not in ("video", "audio")]
        """Subtitles and data, which are not read."""
        self.metadata = self._container.metadata
        if not (context := self._video.codec_context):
            raise Refused("bad-video", f"{self.name} holds video in a coding that FFmpeg cannot decode")
        if context.width * context.height > MAX_PIXELS:
            raise Refused("too-large", f"{self.name} is {context.width}x{context.height}; the limit is 8192x4352")
        context.options = {"max_pixels": str(MAX_PIXELS)}
        self.sound_tracks = [each for each in streams.audio if each.codec_context and each.codec_context.channels]
        self.rate = float(self._video.guessed_rate or self._video.average_rate or 25)
        """Nominal frames a second. Each frame's own time is what counts."""
        self.duration_s = (self._container.duration or 0) / av.time_base or None
        """As the file states it."""
        self.damage: str | None = None
        """The first sign that something could not be read. Reading goes on past it."""
        if len(self.sound_tracks) < len(streams.audio):
            self.damage = "a sound track cannot be decoded"
        self._is_timed_by_arrival = self.is_live and self._container.format.name in _UNTIMED_FORMATS
        start = None if self._is_timed_by_arrival else self._container.start_time
        self._origin_s = None if start is None else start / av.time_base
        self._clock = _Clock(self._origin_s)
        self._history = History(keep_s) if keep_s else None
        self._in_decoder: dict[int, tuple[float | None, float, Coded | None]] = {}
        self._packets = self._frames = 0
        self._read_to_s = 0.0
        self._view: View | None = None
        self._coding = Coding.of(context)

    @property
    def is_live(self) -> bool:
        return self.path is None

    def frames(self) -> Iterator[Frame]:
        """Raises `Refused` if there is not one frame, and `Unavailable` if a camera or stream breaks off."""
        return (each for each in self.media(sound=self._history is not None) if isinstance(each, Frame))

    def cut(self, start_s: float, end_s: float) -> Stretch:
        """What has been read between two times, as far as it is still kept. Quick: nothing is decoded."""
        kept = self._history and self._view and self._history.cut(start_s, end_s, self.rate, self._coding, self._view)
        if not kept:
            raise Refused("not-kept", f"no frame of {self.name} from {start_s:.2f} s to {end_s:.2f} s is kept")
        return kept

    def media(self, *, sound: bool = True, copied: Collection[int] = ()) -> Iterator[Frame | Sound]:
        """Frames and sound as they are stored. The sound tracks in `copied` come as packets."""
        tracks = {each.index: (track, _Clock(self._origin_s)) for track, each in enumerate(self.sound_tracks)}
        for packet in self._demux():
            if packet.stream_index == self._video.index:
                yield from self._decode(packet)
            elif sound and packet.stream_index in tracks:
                track, clock = tracks[packet.stream_index]
                yield from self._sounds(packet, track, clock, copy=track in copied)
        yield from self._decode(None)
        if not self._frames:
            raise Refused("bad-video", f"{self.name} holds no frame that can be decoded")
        read_to_s = max(self._read_to_s, self._clock.end_s)
        if self.duration_s and read_to_s < self.duration_s - max(0.5, 3 * self._clock.end_s / self._frames):
            self.damage = f"it ends at {read_to_s:.1f} s of the {self.duration_s:.1f} s that it states"

    def _demux(self) -> Iterator["av.Packet[Any]"]:
        try:
            for packet in self._container.demux():
                if packet.is_corrupt:
                    self._damaged()
                if packet.pts is not None:
                    # Some formats count their stated duration from zero, the others from their first packet.
                    end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    origin_s = 0 if self._container.format.name in ("matroska,webm", "nut") else self._origin_s or 0
                    self._read_to_s = max(self._read_to_s, end_s - origin_s)
                if packet.size:
                    yield packet
        except IndexError:
            # After the last packet, PyAV stumbles over any track that first appeared midway.
            return
        except av.FFmpegError as error:
            if self.is_live:
                reason = f"silent for {SILENCE_LIMIT_S} s" if isinstance(error, av.error.ExitError) else error.strerror
                raise Unavailable("source-lost", f"lost {self.name} at {self._clock.end_s:.1f} s: {reason}") from None
            self._damaged()

    def _damaged(self) -> None:
        self.damage = self.damage or f"it is damaged near {self._clock.end_s:.1f} s"

    def _decode(self, packet: "av.Packet[Any] | None") -> Iterator[Frame]:
        tick = self._video.time_base or Fraction(1)
        if packet is not None:
            coded = None
            if self._history:
                self._history.add_packet(coded := Coded(bytes(packet), packet.is_keyframe or not self._packets))
            stamp_s = None if packet.pts is None else float(packet.pts * tick)
            if self._is_timed_by_arrival:
                stamp_s = time.monotonic()
            duration_s = float(max(packet.duration or 0, 0) * tick) or 1 / self.rate
            # Stamps may be missing or repeat, so a serial number tells which packet a frame came from.
            self._in_decoder[self._packets] = (stamp_s, duration_s, coded)
            self._in_decoder.pop(self._packets - _MAX_PACKETS_IN_DECODER, None)
            packet.pts = self._packets
            self._packets += 1
        try:
            pictures = self._video.codec_context.decode(packet)
        except av.FFmpegError:
            self._damaged()
            return
        for picture in pictures:
            serial = -1 if picture.pts is None else picture.pts
            stamp_s, duration_s, coded = self._in_decoder.pop(serial, (None, 1 / self.rate, None))
            if self._container.format.name == "avi":
                # AVI stores only the order of decoding.
                stamp_s = (
                    None
                    if picture.dts is None
                    else float((picture.dts - self._video.codec_context.reorder_depth) * tick)
                )
            if picture.is_corrupt:
                self._damaged()
            self._view = self._view or _view_of(picture, self._video)
            shows = (self._frames, self._clock.place(stamp_s, duration_s), duration_s)
            self._frames += 1
            if self._history and coded:
                coded.shows = shows
                self._history.advance(shows[1])
            yield Frame(*shows, picture, self._view)

    def _sounds(self, packet: "av.Packet[Any]", track: int, clock: _Clock, *, copy: bool) -> Iterator[Sound]:
        try:
            # A packet that is copied is decoded all the same, since only that shows damage.
            decoded = packet.decode()
        except av.FFmpegError:
            self._damaged()
            return
        for content in [packet] if copy else decoded:
            assert isinstance(content, av.Packet | av.AudioFrame)
            stamp_s = None if content.pts is None else float(content.pts * packet.time_base)
            if isinstance(content, av.AudioFrame):
                duration_s = content.samples / content.sample_rate
            else:
                duration_s = float((content.duration or 0) * packet.time_base)
            sound = Sound(track, clock.place(stamp_s, duration_s), duration_s, content)
            if self._history:
                self._history.add_sound(sound)
            yield sound


def _view_of(picture: av.VideoFrame, stream: av.VideoStream) -> View:
    matrix = picture.side_data.get("DISPLAYMATRIX")
    aspect = stream.sample_aspect_ratio or 1
    return View(struct.unpack("9i", bytes(matrix)) if matrix else None, Fraction(aspect.numerator, aspect.denominator))
