"""Keeping finished files in an S3-compatible store, with a small marker on the local disk in place of each."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from hashlib import sha256
from threading import Lock

from wayseal_node.config import BucketConfig
from wayseal_node.errors import BucketError, CannotRun
from wayseal_node.store.folder import DiskFolder, File, sync_directory
from wayseal_protocol.limits import MIB
from wayseal_protocol.wire import Bytes

MARKER = ".s3"
_PIECE_BYTES = 8 * MIB
_MAX_PARTS = 9000


class Bucket:
    def __init__(self, config: BucketConfig, prefix: str) -> None:
        try:
            from obstore.exceptions import BaseError
            from obstore.store import S3Store
        except ImportError:
            raise CannotRun("missing-extra", "keeping payloads in S3 needs the `s3` extra of wayseal") from None
        self._errors = BaseError
        # With the endpoint and keys given, the client never looks for credentials at a metadata address.
        with self._calling():
            self._store = S3Store(
                config.bucket,
                prefix=prefix,
                endpoint=config.endpoint,
                region=config.region,
                access_key_id=config.access_key_id,
                secret_access_key=config.secret_access_key,
                client_options={"allow_http": config.endpoint.startswith("http://"), "timeout": timedelta(minutes=2)},
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise BucketError(f"the S3 store failed: {str(error).splitlines()[0]}") from None

    def read(self, name: str, offset: int, size: int) -> bytes:
        with self._calling():
            return bytes(self._store.get_range(name, start=offset, length=size))

    def put(self, name: str, pieces: Iterator[bytes], size: int) -> None:
        with self._calling():
            self._store.put(name, pieces, chunk_size=max(_PIECE_BYTES, size // _MAX_PARTS), max_concurrency=2)

    def delete(self, name: str) -> None:
        with self._calling(), suppress(FileNotFoundError):
            self._store.delete(name)


def pieces_of(file: File, size: int | None = None) -> Iterator[bytes]:
    size = file.size() if size is None else size
    for offset in range(0, size, _PIECE_BYTES):
        yield file.read(offset, min(_PIECE_BYTES, size - offset))


def _digest(file: File) -> bytes:
    digest = sha256()
    for piece in pieces_of(file):
        digest.update(piece)
    return digest.digest()


class _RemoteFile:
    """Reads in the bucket. The first change brings the file back to the local disk."""

    def __init__(self, folder: "TieredFolder", name: str, size: int) -> None:
        self._folder = folder
        self._name = name
        self._size = size
        self._local: File | None = None
        self._buffer = (0, b"")

    def size(self) -> int:
        return self._local.size() if self._local else self._size

    def read(self, offset: int, size: int) -> bytes:
        if self._local:
            return self._local.read(offset, size)
        size = max(0, min(size, self._size - offset))
        start, data = self._buffer
        if size and not start <= offset <= start + len(data) - size:
            # A second read is taken as the start of a scan.
            length = min(max(size, MIB if data else 0), self._size - offset)
            start, data = self._buffer = offset, self._folder.bucket.read(self._name, offset, length)
        return data[offset - start : offset - start + size]

    def _recalled(self) -> File:
        self._local = self._local or self._folder.recall(self._name, self)
        return self._local

    def write(self, offset: int, parts: Sequence[Bytes]) -> None:
        self._recalled().write(offset, parts)

    def truncate(self, size: int) -> None:
        self._recalled().truncate(size)

    def sync(self) -> None:
        if self._local:
            self._local.sync()

    def close(self) -> None:
        if self._local:
            self._local.close()


class TieredFolder:
    """A local file, where there is one, is newer than the bucket's."""

    def __init__(self, local: DiskFolder, bucket: Bucket) -> None:
        self.local = local
        self.bucket = bucket
        self._moving = Lock()

    def names(self) -> list[str]:
        return sorted({name.removesuffix(MARKER) for name in self.local.names()})

    def open(self, name: str) -> File:
        try:
            return self.local.open(name)
        except FileNotFoundError:
            with closing(self.local.open(name + MARKER)) as marker:
                return _RemoteFile(self, name, int.from_bytes(marker.read(0, 8)))

    def create(self, name: str) -> File:
        return self.local.create(name)

    def _mark(self, name: str, size: int) -> None:
        with closing(self.local.create(name + MARKER)) as marker:
            marker.write(0, [size.to_bytes(8)])
            marker.sync()

    def remove(self, name: str) -> None:
        with self._moving:
            if (self.local.path / (name + MARKER)).exists():
                self.bucket.delete(name)
                self.local.remove(name + MARKER)
            self.local.remove(name)

    def refresh(self, name: str) -> None:
        """If the file has been brought back and changed, the bucket must not keep the older bytes."""
        if (self.local.path / (name + MARKER)).exists() and (self.local.path / name).exists():
            self.offload(name)

    def local_names(self) -> list[str]:
        return [name for name in self.local.names() if not name.endswith(MARKER)]

    def offload(self, name: str) -> None:
        """The local file goes only once the bucket has given the same bytes back."""
        with self._moving, closing(self.local.open(name)) as file:
            # Marked first, so that `remove` also finds an object whose upload a crash interrupted.
            self._mark(name, file.size())
            self.bucket.put(name, pieces_of(file), file.size())
            if _digest(_RemoteFile(self, name, file.size())) != _digest(file):
                raise BucketError(f"the S3 store gave back other bytes than it was given for {name}")
            self.local.remove(name)

    def recall(self, name: str, remote: File) -> File:
        scratch = name + ".recalled"
        copy_file(remote, self.local.create(scratch))
        (self.local.path / scratch).replace(self.local.path / name)
        sync_directory(self.local.path)
        return self.local.open(name)


def copy_file(source: File, target: File, size: int | None = None) -> None:
    """Syncs and closes `target`."""
    with closing(target):
        offset = 0
        for piece in pieces_of(source, size):
            target.write(offset, [piece])
            target.sync()
            offset += len(piece)
