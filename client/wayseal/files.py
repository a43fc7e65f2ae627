"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

from wayseal_protocol import keyfile
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.errors import Refused

StrPath = str | os.PathLike[str]

_KEPT = {
    "profile.toml": ("profile", ("profile.toml", "identity.key", "genesis.json", "spool")),
    "node.toml": ("node", ("node.toml", "genesis.json", "entry.json", "keys", "key", "notary")),
}
"""By the file that marks a folder: what the folder is, and the parts that it cannot do without."""
_MAX_CHARTER_FILE_BYTES = 1 << 20


def _irreplaceable(path: Path) -> str | None:
    for part in (path, *path.parents):
        for marker, (owner, names) in _KEPT.items():
            if part.name in names and (part.parent / marker).is_file():
                return f"part of the {owner} in {part.parent}"
    if path.stat().st_size <= _MAX_CHARTER_FILE_BYTES:
        with suppress(Refused, OSError):
            keyfile.is_locked(path.read_bytes())
            return "a private key"
        with suppress(Refused, OSError):
            SignedCharter.from_file(path.read_bytes(), "genesis file")
            return "a genesis file"
    return None


def sync_folder(path: Path) -> None:
    """So that the names of its new files survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, mode: int = 0o600, *, force: bool = False) -> Iterator[BinaryIO]:
    """The file takes the place of `path`, synced, only if the block ends without an error.

    Only with `force` does it replace a key, a genesis file, or what a profile or a node depends on.
    """
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise Refused("bad-path", f"cannot write to {path}: it is not a regular file")
    if not path.parent.is_dir():
        raise Refused("bad-path", f"cannot write to {path}: there is no folder {path.parent}")
    if not force and path.exists() and (what := _irreplaceable(path)):
        raise Refused("bad-path", f"will not write over {path}: it is {what}")
    try:
        descriptor, name = mkstemp(dir=path.parent, prefix=".wayseal-")
    except OSError as error:
        raise Refused("bad-path", f"cannot write to {path}: {error.strerror}") from None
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
    sync_folder(path.parent)


def write_private(path: Path, contents: bytes, *, force: bool = False) -> None:
    with replacing(path, force=force) as file:
        file.write(contents)


def write_public(path: Path, contents: bytes, *, force: bool = False) -> None:
    with replacing(path, 0o644, force=force) as file:
        file.write(contents)


def read_small(path: StrPath, what: str, limit: int = 64 << 20) -> bytes:
    """For a file that is never large, so that a video named by mistake is refused and not loaded."""
    with Path(path).open("rb") as file:
        contents = file.read(min(limit, os.fstat(file.fileno()).st_size or limit) + 1)
    if len(contents) > limit:
        raise Refused("too-large", f"{path} is too large to be {what}")
    return contents
