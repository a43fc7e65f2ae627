"""The encoders that Wayseal knows how to drive, and which of them open on this machine."""

import os
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

import av

from wayseal_ml.video.priority import open_at_own_priority
from wayseal_protocol.errors import Refused

# SVT-AV1 writes its banner straight to standard error, and has no other switch.
os.environ.setdefault("SVT_LOG", "0")


@dataclass(frozen=True)
class Encoder:
    name: str
    """FFmpeg's."""
    coding: str
    levels: range
    """Its scale of constant quality, on which lower is better: CRF, or the nearest thing that it has."""
    level_options: tuple[str, ...] = ("crf",)
    fixed_options: dict[str, str] = field(default_factory=dict, hash=False)
    deep_format: str | None = "yuv420p10le"
    ticks_per_s: int = 90_000

    def options(self, level: int) -> dict[str, str]:
        if level not in self.levels:
            raise Refused("bad-quality", f"{self.name} takes a CRF from {self.levels[0]} to {self.levels[-1]}")
        return self.fixed_options | dict.fromkeys(self.level_options, str(level))

    def opens(self, width: int = 640, height: int = 360, pixel_format: str = "yuv420p") -> bool:
        return _opens(self, width, height, pixel_format)


_NVENC = {"preset": "p5", "rc": "vbr", "b": "0"}
_FIXED_QUANTISER = ("qmin", "qmax")

SVT_AV1 = Encoder("libsvtav1", "AV1", range(1, 64), fixed_options={"preset": "10"})
NVENC_AV1 = Encoder("av1_nvenc", "AV1", range(1, 64), ("cq",), _NVENC, "p010le")
ENCODERS = (
    Encoder("mpeg2video", "MPEG-2", range(1, 32), _FIXED_QUANTISER, {"g": "250", "strict": "experimental"}, None),
    Encoder("mpeg4", "MPEG-4", range(1, 32), _FIXED_QUANTISER, {"g": "250"}, None, 60_000),
    Encoder("libx264", "H.264", range(1, 52)),
    Encoder("h264_nvenc", "H.264", range(1, 52), ("cq",), _NVENC, None),
    Encoder("libx265", "H.265", range(1, 52), fixed_options={"x265-params": "log-level=none"}),
    Encoder("hevc_nvenc", "H.265", range(1, 52), ("cq",), _NVENC, "p010le"),
    Encoder("libvpx-vp9", "VP9", range(1, 64), fixed_options={"b": "0", "cpu-used": "4", "row-mt": "1"}),
    Encoder("libvvenc", "H.266", range(1, 64), ("qp",), {"preset": "faster"}),
    SVT_AV1,
    NVENC_AV1,
)


@cache
def _opens(encoder: Encoder, width: int, height: int, pixel_format: str) -> bool:
    """FFmpeg lists NVENC on every machine. Only encoding a frame shows that the card and driver are there."""
    try:
        context = av.CodecContext.create(encoder.name, "w")
        assert isinstance(context, av.VideoCodecContext)
        context.width, context.height, context.pix_fmt = width, height, pixel_format
        context.time_base, context.framerate = Fraction(1, 25), Fraction(25)
        context.options.update(encoder.options(30))
        open_at_own_priority(context)
        picture = av.VideoFrame(width, height, pixel_format)
        for plane in picture.planes:
            plane.update(bytes(plane.buffer_size))
        return bool(context.encode(picture) + context.encode(None))
    except (av.FFmpegError, ValueError):
        return False


def encoder_named(name: str) -> Encoder:
    for encoder in ENCODERS:
        if encoder.name == name:
            if not encoder.opens():
                raise Refused("no-encoder", f"{name} does not open on this machine")
            return encoder
    raise Refused("no-encoder", f"there is no encoder {name}; choose from {', '.join(e.name for e in ENCODERS)}")


def av1_encoder(width: int, height: int, *, deep: bool) -> Encoder:
    return NVENC_AV1 if NVENC_AV1.opens(width, height, "p010le" if deep else "yuv420p") else SVT_AV1
