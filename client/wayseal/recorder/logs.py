"""Reading a file that has been sealed into the samples that link to it."""

from datetime import tzinfo
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from wayseal.kinds import Sample
from wayseal_protocol.batch import Opening
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal.telemetry import Options

_LOGS = (".gpx", ".nmea", ".nma", ".csv", ".tsv")
_PERHAPS_LOGS = (".log", ".txt", ".xml", ".gps", "")


def read_log(path: Path, sealed: Opening, tz: str | tzinfo | None, options: "Options") -> list[Sample]:
    """From exactly the bytes that were sealed, though a logger may have added more. Another kind of file has none."""
    suffix = path.suffix.lower()
    if suffix not in _LOGS + _PERHAPS_LOGS or not path.is_file():
        return []
    from wayseal.telemetry import MAX_LOG_BYTES, parse_samples

    try:
        if sealed.size > MAX_LOG_BYTES:
            raise Refused("not-telemetry", f"samples are read from logs of up to {MAX_LOG_BYTES:,} bytes")
        with path.open("rb") as file:
            contents = file.read(sealed.size)
        if sha256(contents).digest() != sealed.sha256:
            raise Refused("changed", "the file was rewritten after it was sealed")
        return parse_samples(contents, tz, **options)
    except Refused as refusal:
        if refusal.code == "not-telemetry" and suffix in _PERHAPS_LOGS:
            return []
        raise
