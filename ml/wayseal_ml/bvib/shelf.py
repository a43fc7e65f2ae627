"""A folder of models, each named by its SHA-256."""

from hashlib import sha256
from pathlib import Path

from wayseal.files import write_private
from wayseal_ml.bvib.model import Model
from wayseal_protocol.training import Report, Turn


class Shelf:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder

    def _path(self, digest: bytes) -> Path:
        return self._folder / f"{digest.hex()}.safetensors"

    def get(self, digest: bytes) -> bytes | None:
        """None if the file is missing or damaged."""
        try:
            data = self._path(digest).read_bytes()
        except FileNotFoundError:
            return None
        return data if sha256(data).digest() == digest else None

    def put(self, data: bytes) -> bytes:
        digest = sha256(data).digest()
        write_private(self._path(digest), data)
        return digest

    def discard(self, digest: bytes) -> None:
        self._path(digest).unlink(missing_ok=True)

    def report(self, round: int, turns: tuple[Turn, ...], model: Model) -> Report:
        """Syncs the model first, so that a majority of servers holds every model that the chain names."""
        return Report(round, turns, self.put(model.to_bytes()), sha256(model.decoder.to_bytes()).digest())
