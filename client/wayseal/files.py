"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

from wayseal_protocol.errors import Refused

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """The file takes the place of `path`, synced, only if the block ends without an error."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise Refused("bad-path", f"cannot write to {path}: it is not a regular file")
    if not path.parent.is_dir():
        raise Refused("bad-path", f"cannot write to {path}: there is no folder {path.parent}")
    descriptor, name = mkstemp(dir=path.parent, prefix=".wayseal-")
    scratch = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_private(path: Path, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


def write_public(path: Path, contents: bytes) -> None:
    with replacing(path, 0o644) as file:
        file.write(contents)


def read_small(path: StrPath, what: str, limit: int = 64 << 20) -> bytes:
    """For a file that is never large, so that a video named by mistake is refused and not loaded."""
    with Path(path).open("rb") as file:
        contents = file.read(min(limit, os.fstat(file.fileno()).st_size or limit) + 1)
    if len(contents) > limit:
        raise Refused("too-large", f"{path} is too large to be {what}")
    return contents
