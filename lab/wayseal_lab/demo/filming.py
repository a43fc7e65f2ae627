"""Drawing synthetic footage, which says so in its corner, and saving it as a camera would."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Colour = tuple[int, int, int]

WIDTH, HEIGHT = 480, 270
_LABEL = (
    "### # # #  # ### # # ### ### # ###",
    "#   # # ## #  #  # # #    #  # #  ",
    "###  #  # ##  #  ### ##   #  # #  ",
    "  #  #  #  #  #  # # #    #  # #  ",
    "###  #  #  #  #  # # ###  #  # ###",
)
_LETTERS = np.kron([[mark == "#" for mark in row] for row in _LABEL], np.ones((3, 3))) > 0


def box(picture: Picture, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
    left, top, right, bottom = (max(0, round(edge)) for edge in (left, top, right, bottom))
    picture[top:bottom, left:right] = colour


def film(path: Path, pictures: Iterable[Picture], rate: int) -> Path:
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("mpeg4", rate, bit_rate=2_000_000)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for picture in pictures:
            picture[12:, 12:][: len(_LETTERS), : len(_LETTERS[0])][_LETTERS] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode(None))
    return path
