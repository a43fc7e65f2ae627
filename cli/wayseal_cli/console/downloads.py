"""Evidence as a response. A vehicle chose its bytes and its name, so it is never served as anything that can run."""

import asyncio
import os
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO

from aiohttp import web

from wayseal import kinds

OPAQUE = "application/octet-stream"
_PLAYABLE = {
    **dict.fromkeys((".mp4", ".m4v", ".mov"), "video/mp4"),
    **dict.fromkeys((".webm", ".mkv"), "video/webm"),
    **dict.fromkeys((".jpg", ".jpeg"), "image/jpeg"),
    **{f".{name}": f"image/{name}" for name in ("png", "gif", "webp", "avif")},
    **{f".{name}": f"audio/{name}" for name in ("wav", "flac", "ogg")},
    ".opus": "audio/ogg",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
}
"""No type here holds script, as SVG, HTML and PDF can."""
_BY_KIND = {kinds.VIDEO: "video/mp4", kinds.KEY_FRAME: "image/jpeg", "voice-audio": "audio/flac"}
_PIECE_BYTES = 1 << 18


def media_type(kind: str, name: str) -> str:
    return _PLAYABLE.get(PurePosixPath(name).suffix.lower()) or _BY_KIND.get(kind, OPAQUE)


def player_for(kind: str, name: str) -> str | None:
    """`video`, `audio` or `image`."""
    return None if (type := media_type(kind, name)) == OPAQUE else type.partition("/")[0]


def _wanted(request: web.Request, size: int) -> range | None:
    """None for the whole file. A range that cannot be read is ignored, as HTTP allows."""
    try:
        return range(size)[request.http_range] if "Range" in request.headers else None
    except ValueError:
        return None


async def send(request: web.Request, file: BinaryIO, name: str, type: str) -> web.StreamResponse:
    """Closes `file`. `name` has nothing that needs quoting. Opened directly, it is saved and not shown."""
    with file:
        size = os.fstat(file.fileno()).st_size
        response = web.StreamResponse(
            headers={
                "Content-Type": type,
                "Content-Disposition": f'attachment; filename="{name}"',
                "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads",
                "Accept-Ranges": "bytes",
            }
        )
        if (part := _wanted(request, size)) is None:
            part = range(size)
        elif part:
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {part[0]}-{part[-1]}/{size}"
        else:
            return web.Response(status=416, headers={"Content-Range": f"bytes */{size}"})
        response.content_length = len(part)
        # A player hangs up each time that it seeks.
        with suppress(ConnectionError):
            await response.prepare(request)
            for at in part[::_PIECE_BYTES]:
                piece = await asyncio.to_thread(os.pread, file.fileno(), min(_PIECE_BYTES, part.stop - at), at)
                await response.write(piece)
        return response
