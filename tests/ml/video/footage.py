"""Synthetic footage, and a plain PyAV reader that shares no code with the product."""

from fractions import Fraction

import av
import numpy as np


def picture(number, width=160, height=96):
    """Brightness tells the frame's number, and a red corner at the top left tells the way up."""
    pixels = np.full((height, width, 3), 30 + number * 37 % 200, np.uint8)
    pixels[: height // 3, : width // 3] = (220, 20, 20)
    return pixels


def film(
    path,
    times=None,
    *,
    size=(160, 96),
    codec="libx264",
    pixel_format="yuv420p",
    sound=(),
    turn=None,
    draw=picture,
    options=None,
    muxing=None,
    aspect=None,
    tags=None,
):
    """`sound` lists (codec, rate, layout). Each track is silent, then a 440 Hz tone from 1 s on."""
    times = [n / 25 for n in range(50)] if times is None else times
    tick = Fraction(1, 25 if path.suffix == ".avi" else 1000)
    with av.open(f"file:{path}", "w", options=muxing) as container:
        container.metadata.update(tags or {})
        video = container.add_stream(codec, 25, {"g": "12"} | (options or {}))
        context = video.codec_context
        context.width, context.height, context.pix_fmt, context.time_base = *size, pixel_format, tick
        if turn:
            video.set_display_rotation(*turn)
        if aspect:
            context.sample_aspect_ratio = aspect
        tracks = [container.add_stream(name, rate, layout=layout) for name, rate, layout in sound]
        for track in tracks:
            if track.codec_context.name == "libmp3lame":
                # At its default rate, the LAME in PyAV's wheel fails on this tone.
                track.codec_context.bit_rate = 64_000
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(draw(number, *size))
            frame.pts, frame.time_base = round(time / tick), tick
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        for track in tracks:
            rate, layout = track.codec_context.rate, track.codec_context.layout
            seconds = np.arange(round((times[-1] + 0.04) * rate)) / rate
            tone = (0.5 * np.sin(2 * np.pi * 440 * seconds) * (seconds >= 1)).astype(np.float32)
            for start in range(0, len(tone), 1000):
                samples = np.tile(tone[start : start + 1000], (layout.nb_channels, 1))
                frame = av.AudioFrame.from_ndarray(samples, "fltp", layout.name)
                frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
                container.mux(track.encode(frame))
            container.mux(track.encode(None))
    return path


def pictures(path):
    with av.open(f"file:{path}") as container:
        return list(container.decode(video=0))


def brightness(frame):
    return int(frame.to_ndarray(format="rgb24")[-8:, -8:].mean().round())


def tone_span(path, track=0):
    """When the tone starts and ends, in seconds."""
    loud = []
    with av.open(f"file:{path}") as container:
        resampler = av.AudioResampler("fltp")
        for frame in container.decode(audio=track):
            for each in resampler.resample(frame):
                loud += list(frame.time + np.flatnonzero(abs(each.to_ndarray()[0]) > 0.2) / each.sample_rate)
    return loud[0], loud[-1]
