"""The last seconds of a source, kept as the packets that arrived, which are a hundredth the size of their frames."""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from heapq import merge

import av

from wayseal_ml.video.frames import Frame, Sound, View

MAX_HISTORY_BYTES = 512 << 20


@dataclass
class Coded:
    """One packet of video. What it shows is known only once the decoder gives its frame back."""

    data: bytes
    is_key: bool
    shows: tuple[int, float, float] | None = None
    """The frame's index, time and duration."""


@dataclass(frozen=True)
class Coding:
    """What a second decoder needs to know, in plain values that outlive the source."""

    decoder: str
    extradata: bytes | None
    width: int
    height: int
    pixel_format: str | None
    colours: tuple[int, int, int, int]

    @classmethod
    def of(cls, context: av.VideoCodecContext) -> "Coding":
        colours = (context.color_range, context.colorspace, context.color_primaries, context.color_trc)
        return cls(context.name, context.extradata, context.width, context.height, context.pix_fmt, colours)

    def new_decoder(self) -> av.VideoCodecContext:
        context = av.CodecContext.create(self.decoder, "r")
        assert isinstance(context, av.VideoCodecContext)
        context.extradata, context.width, context.height = self.extradata, self.width, self.height
        context.color_range, context.colorspace, context.color_primaries, context.color_trc = self.colours
        if self.pixel_format:
            context.pix_fmt = self.pixel_format
        return context


@dataclass(frozen=True)
class Stretch:
    """A piece of a source that stands alone: another thread may decode it, even after the source is closed."""

    start_s: float
    end_s: float
    """These are the times of what it really holds, which may be less than was asked for."""
    rate: float
    _coding: Coding
    _view: View
    _packets: list[Coded] = field(repr=False)
    _sounds: list[Sound] = field(repr=False)

    @property
    def channels(self) -> dict[int, int]:
        """By sound track."""
        return {s.track: s.content.layout.nb_channels for s in self._sounds if isinstance(s.content, av.AudioFrame)}

    @property
    def sha256(self) -> str:
        """Of the video packets that its frames come from, end to end as they arrived, from the key frame before it."""
        digest = hashlib.sha256()
        for coded in self._packets:
            digest.update(coded.data)
        return digest.hexdigest()

    def frames(self) -> Iterator[Frame]:
        decoder = self._coding.new_decoder()
        for place in range(len(self._packets) + 1):
            packet = None
            if place < len(self._packets):
                packet = av.Packet(len(self._packets[place].data))
                packet.update(self._packets[place].data)
                packet.pts, packet.is_keyframe = place, self._packets[place].is_key
            # The source has already counted the damage.
            with suppress(av.FFmpegError):
                for picture in decoder.decode(packet):
                    shows = None if picture.pts is None else self._packets[picture.pts].shows
                    if shows and self.start_s <= shows[1] < self.end_s:
                        yield Frame(*shows, picture, self._view)

    def media(self) -> Iterator[Frame | Sound]:
        parts = (_part(sound, self.start_s, self.end_s) for sound in self._sounds)
        sounds = sorted(filter(None, parts), key=lambda sound: sound.time_s)
        return merge(self.frames(), sounds, key=lambda each: each.time_s)


class History:
    def __init__(self, keep_s: float) -> None:
        self._keep_s = keep_s
        self._runs: deque[list[Coded]] = deque()
        """Each begins with a key frame, and so is kept or dropped whole."""
        self._sounds: deque[Sound] = deque()
        self._bytes = 0

    def add_packet(self, coded: Coded) -> None:
        if coded.is_key:
            self._runs.append([])
        if self._runs:
            self._runs[-1].append(coded)
            self._bytes += len(coded.data)
        while self._bytes > MAX_HISTORY_BYTES:
            self._drop_run()

    def add_sound(self, sound: Sound) -> None:
        self._sounds.append(sound)
        # Sound may be stored ahead of its pictures.
        while self._sounds[0].time_s < sound.time_s - self._keep_s - 10:
            self._sounds.popleft()

    def advance(self, now_s: float) -> None:
        runs = self._runs
        while len(runs) > 1 and (shows := _first_shown(runs[1])) and shows[1] <= now_s - self._keep_s:
            self._drop_run()

    def _drop_run(self) -> None:
        self._bytes -= sum(len(coded.data) for coded in self._runs.popleft())

    def cut(self, start_s: float, end_s: float, rate: float, coding: Coding, view: View) -> Stretch | None:
        packets: list[Coded] = []
        for run in self._runs:
            if (shows := _first_shown(run)) and shows[1] <= start_s:
                packets.clear()
            packets += map(replace, run)
        wanted = {
            place: coded.shows
            for place, coded in enumerate(packets)
            if coded.shows and coded.shows[1] + coded.shows[2] > start_s + 1e-6 and coded.shows[1] <= end_s
        }
        if not wanted:
            return None
        start_s, (_, last_s, duration_s) = min(wanted.values())[1], max(wanted.values())
        end_s = last_s + duration_s
        sounds = [sound for sound in self._sounds if start_s - sound.duration_s < sound.time_s < end_s]
        del packets[max(wanted) + 1 :]
        for place, coded in enumerate(packets):
            coded.shows = wanted.get(place)
        return Stretch(start_s, end_s, rate, coding, view, packets, sounds)


def _part(sound: Sound, start_s: float, end_s: float) -> Sound | None:
    """A copy of the samples between two times. The original may belong to another stretch too."""
    whole = sound.content
    assert isinstance(whole, av.AudioFrame)
    rate = whole.sample_rate
    first, end = (
        max(0, round((start_s - sound.time_s) * rate)),
        min(whole.samples, round((end_s - sound.time_s) * rate)),
    )
    if end <= first:
        return None
    part = av.AudioFrame(whole.format.name, whole.layout.name, end - first)
    part.sample_rate = rate
    step = whole.format.bytes * (1 if whole.format.is_planar else whole.layout.nb_channels)
    for plane, original in zip(part.planes, whole.planes, strict=True):
        memoryview(plane)[: (end - first) * step] = memoryview(original)[first * step : end * step]
    return Sound(sound.track, sound.time_s + first / rate, (end - first) / rate, part)


def _first_shown(run: list[Coded]) -> tuple[int, float, float] | None:
    return next((coded.shows for coded in run if coded.shows), None)
