"""Opens a file, a camera or a stream, and nothing else.

Left to itself FFmpeg reads a name as a URL or a pattern, and follows a playlist to wherever it points. So the protocol
is always spelled out, and only formats that hold their own media are allowed.
"""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from wayseal.files import StrPath
from wayseal_protocol.errors import Refused, Unavailable

_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,nut,mxf,dv,dhav,ivf,obu,av1,h264,hevc,m4v,mpegvideo,"
    "mjpeg,mpjpeg,jpeg_pipe,yuv4mpegpipe,gif"
)
_PROTOCOLS = {
    "rtsp": "tcp",
    "rtsps": "tcp,tls",
    "rtmp": "rtmp,tcp",
    "http": "http,tcp",
    "https": "https,tls,tcp",
    "tcp": "tcp",
    "udp": "udp",
}
SILENCE_LIMIT_S = 10


@dataclass(frozen=True)
class Opened:
    container: InputContainer
    name: str
    """Safe to show and to record: a URL has lost its password, path and query."""
    path: Path | None
    """None for what is live."""


def open_input(source: StrPath) -> Opened:
    name = os.fspath(source)
    if isinstance(source, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", source):
        return _open_stream(source)
    path = Path(name)
    try:
        status = path.stat()
    except OSError as error:
        raise Refused("bad-path", f"cannot read {name}: {error.strerror}") from None
    if stat.S_ISCHR(status.st_mode):
        return Opened(_open_camera(path), name, None)
    if not stat.S_ISREG(status.st_mode):
        raise Refused("bad-path", f"cannot read {name}: it is neither a regular file nor a camera")
    if status.st_size == 0:
        raise Refused("bad-video", f"{name} is empty")
    return Opened(_open_file(path), name, path)


def require_file(path: StrPath) -> Path:
    """For work that needs an end, and may read its input twice."""
    if "://" in os.fspath(path) or Path(path).is_char_device():
        raise Refused("bad-source", "this needs a file, not a camera or a stream")
    return Path(path)


def _open(url: str, options: dict[str, str], format: str | None = None, *, live: bool = True) -> InputContainer:
    timeout = SILENCE_LIMIT_S if live else None
    return av.open(url, "r", format, container_options=options, timeout=timeout)


def _open_file(path: Path) -> InputContainer:
    try:
        return _open(
            f"file:{path.absolute()}", {"protocol_whitelist": "file", "format_whitelist": _FORMATS}, live=False
        )
    except av.FFmpegError:
        with path.open("rb") as file:
            is_mp4 = file.read(8)[4:] == b"ftyp"
    if is_mp4:
        raise Refused(
            "bad-video",
            f"{path} is an MP4 file without a readable index, as a camera leaves it when it loses power; "
            "it cannot be decoded, but `wayseal submit` seals it as it is",
        )
    raise Refused("bad-video", f"{path} is not a video in a known format (playlists and still images are not read)")


def _open_camera(path: Path) -> InputContainer:
    # Most USB cameras reach their full rate only with compressed frames, which are also far cheaper to keep.
    with suppress(av.FFmpegError):
        return _open(str(path), {"input_format": "mjpeg"}, "v4l2")
    try:
        return _open(str(path), {}, "v4l2")
    except (av.FFmpegError, ValueError) as error:
        reason = getattr(error, "strerror", "this system has no Video4Linux")
        raise Unavailable("no-camera", f"cannot open {path} as a camera: {reason}") from None


def _open_stream(url: str) -> Opened:
    scheme, rest = url.split("://", 1)
    if (scheme := scheme.lower()) not in _PROTOCOLS:
        raise Refused(
            "bad-source", f"cannot read {scheme}:// addresses; give a path, or one of {', '.join(_PROTOCOLS)}"
        )
    try:
        parts = urlsplit(url)
        name = f"{scheme}://{parts.netloc.rpartition('@')[2]}"
        if not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise Refused("bad-source", f"the {scheme}:// address has no valid host and port") from None
    options = {"protocol_whitelist": _PROTOCOLS[scheme], "format_whitelist": f"{_FORMATS},rtsp"}
    if scheme.startswith("rtsp"):
        options["rtsp_transport"] = "tcp"
    if "tls" in _PROTOCOLS[scheme]:
        options["tls_verify"] = "1"
    try:
        return Opened(_open(f"{scheme}://{rest}", options), name, None)
    except av.error.ExitError:
        raise Unavailable("no-stream", f"{name} sent no video for {SILENCE_LIMIT_S} s") from None
    except av.FFmpegError as error:
        if isinstance(error, ValueError):
            raise Refused("bad-video", f"{name} sends no video in a known format (playlists are not read)") from None
        raise Unavailable("no-stream", f"cannot open {name}: {error.strerror}") from None
