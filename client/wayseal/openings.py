"""The openings of the files that a vehicle has submitted, kept in its profile."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from wayseal.files import write_private
from wayseal.receipt import ProvedBatch
from wayseal_protocol.batch import Notarised, Opening, records_tree
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import Wire, decode, encode


class _Kept(Wire, frozen=True):
    format: Literal[1]
    openings: list[Opening]


class OwnOpenings:
    """Only a convenience: the payload holds the same, so a profile that cannot be written fails no submission."""

    def __init__(self, profile: Path) -> None:
        self._folder = profile / "openings"

    def keep(self, batch: ProvedBatch) -> None:
        with suppress(OSError, Refused):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_private(self._folder / batch.id.hex(), encode(_Kept(1, batch.openings)))

    def find(self, notarised: Notarised) -> list[Opening] | None:
        with suppress(OSError, Refused):
            openings = decode((self._folder / notarised.id.hex()).read_bytes(), _Kept, "openings").openings
            if records_tree(openings).root() == notarised.batch.root:
                return openings
        return None
