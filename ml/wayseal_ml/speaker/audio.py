"""Any recording, as 16 kHz mono samples."""

from collections.abc import Iterator
from io import BytesIO
from typing import IO

import av
import numpy as np
from numpy.typing import NDArray

from wayseal.files import StrPath, read_small
from wayseal_protocol.errors import Refused

Array = NDArray[np.float32]
Sound = StrPath | NDArray[np.floating]
"""An audio file, or 16 kHz mono samples between -1 and 1."""

RATE = 16_000
MAX_FILE_BYTES = 256 << 20
MAX_SECONDS = 600
_MIN_RATE = 4_000
_CONTAINERS = "wav,w64,flac,mp3,mov,ogg,matroska,aac,aiff,caf,amr,asf,au"
"""No playlists, which would open other files and addresses."""


def _blocks(source: IO[bytes], name: str, **options: str) -> Iterator[Array]:
    """Each has a row for each channel."""
    try:
        options["format_whitelist"] = _CONTAINERS
        with av.open(source, "r", options=options, buffer_size=4096) as container:
            if not container.streams.audio:
                raise Refused("bad-audio", f"{name} has no sound")
            resampler = av.AudioResampler("fltp", rate=RATE)
            for frame in container.decode(audio=0):
                if frame.sample_rate < _MIN_RATE:
                    raise Refused("bad-audio", f"{name} has {frame.sample_rate} samples a second, too few for speech")
                yield from (np.asarray(each.to_ndarray(), np.float32) for each in resampler.resample(frame))
            yield from (np.asarray(each.to_ndarray(), np.float32) for each in resampler.resample(None))
    except (av.FFmpegError, ValueError):
        raise Refused("bad-audio", f"{name} is not WAV, FLAC, MP3, M4A or Opus audio, or is damaged") from None


def checked(samples: NDArray[np.floating], name: str) -> Array:
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise Refused("bad-audio", f"{name} must be one channel of floating-point samples")
    if not (np.abs(samples) < 1e6).all():
        raise Refused("bad-audio", f"{name} has samples that are not numbers, or are far beyond full scale")
    return samples.astype(np.float32, copy=False)


def _mono(channels: Array, name: str) -> Array:
    """A channel that is wired in reverse is turned over, or it would cancel the others."""
    checked(channels.ravel(), name)
    loudest = channels[np.square(channels).sum(axis=1).argmax()]
    signs = np.where(channels @ loudest < 0, -1, 1).astype(np.float32)
    return signs @ channels / np.float32(len(channels))


def decode(data: bytes, name: str, max_seconds: int = MAX_SECONDS) -> Array:
    blocks, length = [], 0
    for block in _blocks(BytesIO(data), name):
        if (length := length + block.shape[1]) > max_seconds * RATE:
            raise Refused("too-long", f"{name} is longer than {max_seconds} seconds")
        blocks.append(block)
    return _mono(np.hstack(blocks), name) if blocks else np.zeros(0, np.float32)


def file_bytes(path: StrPath) -> bytes:
    return read_small(path, "a recording of speech", MAX_FILE_BYTES)


def read(path: StrPath, max_seconds: int = MAX_SECONDS) -> Array:
    return decode(file_bytes(path), str(path), max_seconds)


def stream(source: IO[bytes], name: str) -> Iterator[Array]:
    """The samples of a pipe, as they come. Little is read ahead to learn the format."""
    return (_mono(block, name) for block in _blocks(source, name, probesize="4096", analyzeduration="1"))


def to_flac(samples: Array) -> bytes:
    frame = av.AudioFrame.from_ndarray(np.clip(samples * 32768, -32768, 32767).astype(np.int16)[None], "s16", "mono")
    frame.sample_rate = RATE
    with av.open(data := BytesIO(), "w", format="flac") as container:
        track = container.add_stream("flac", rate=RATE, layout="mono")
        container.mux([*track.encode(frame), *track.encode(None)])
    return data.getvalue()


def samples_of(sound: Sound, max_seconds: int) -> Array:
    if not isinstance(sound, np.ndarray):
        return read(sound, max_seconds)
    if len(sound) > max_seconds * RATE:
        raise Refused("too-long", f"the clip is longer than {max_seconds} seconds")
    return checked(sound, "the clip")
