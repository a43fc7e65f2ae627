"""Footage is any source of video, or a folder of images that are its frames."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from wayseal.files import StrPath
from wayseal_ml.cabin.pictures import IMAGE_SUFFIXES, read_image
from wayseal_ml.video.frames import Frame
from wayseal_ml.video.source import Source, open_source
from wayseal_protocol.errors import Refused

LOOKS_PER_S = 4


def listed(folder: Path) -> list[Path]:
    """Without hidden files, and with `9.jpg` before `10.jpg`."""

    def by_number(path: Path) -> list[str | int]:
        return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path.name))]

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=by_number)


def _images(folder: Path) -> list[Path]:
    if not (images := [path for path in listed(folder) if path.suffix.lower() in IMAGE_SUFFIXES]):
        raise Refused("bad-video", f"{folder} is a folder with no images; name a video, or a folder of its frames")
    return images


def _join(images: list[Path], fps: float, video: Path) -> None:
    with av.open(f"file:{video}", "w") as container:
        stream = container.add_stream("mjpeg", Fraction(fps).limit_denominator(1001), {"qmin": "2", "qmax": "2"})
        stream.codec_context.width, stream.codec_context.height = size = read_image(images[0]).size
        stream.codec_context.pix_fmt = "yuvj444p"
        for path in images:
            if (image := read_image(path)).size != size:
                raise Refused("bad-video", f"{path} has another size than {images[0]}, so they are not one video")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image))))
        container.mux(stream.encode(None))


@contextmanager
def open_footage(footage: StrPath, fps: float | None, *, keep_s: float = 0) -> Iterator[Source]:
    """`fps` is the rate of a folder's images."""
    if not Path(footage).is_dir():
        with open_source(footage, keep_s=keep_s) as source:
            yield source
        return
    images = _images(Path(footage))
    if fps is None or not 0.1 <= fps <= 240:
        raise Refused("bad-rate", f"{footage} is a folder of images: give their rate with --fps, from 0.1 to 240")
    with TemporaryDirectory(prefix="wayseal-") as scratch:
        _join(images, fps, video := Path(scratch, "frames.mov"))
        with open_source(video, keep_s=keep_s) as source:
            source.name = os.fspath(footage)
            yield source


def sha256_of(footage: Path) -> str:
    """Of a file, or of a folder's images end to end."""
    digest = hashlib.sha256()
    for path in _images(footage) if footage.is_dir() else [footage]:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def looked_at(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The first frame of each quarter of a second."""
    last = None
    for frame in frames:
        if (slot := int(frame.time_s * LOOKS_PER_S + 1e-6)) != last:
            last = slot
            yield frame
