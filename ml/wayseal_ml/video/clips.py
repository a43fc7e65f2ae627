"""AV1 clips of what a source has just shown."""

from typing import BinaryIO

from wayseal_ml.video.history import Stretch
from wayseal_ml.video.writing import DEFAULT_CRF, Written, write_video

MEDIA_TYPE = "video/mp4"


def encode_clip(stretch: Stretch, file: BinaryIO, *, crf: int = DEFAULT_CRF) -> Written:
    """Write an MP4 of AV1 and Opus to a seekable file. Its time 0 is the source's `stretch.start_s`."""
    return write_video(
        stretch.media(), file, rate=stretch.rate, tracks=stretch.channels, origin_s=stretch.start_s, crf=crf
    )
