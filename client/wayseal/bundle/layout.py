"""What a bundle's members are called, and what they hold."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from wayseal.bundle.entries import Entry
from wayseal_protocol.batch import Notarised, Opening, record_id
from wayseal_protocol.charter import Document
from wayseal_protocol.errors import Refused
from wayseal_protocol.leaf import Proof
from wayseal_protocol.note import join_note, split_note
from wayseal_protocol.tlog import write_proof
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import Hash

FORMAT = 1
CONTENTS = "bundle.json"
INDEX = "SHA256SUMS"
NODE_SETS = "node-sets.msgpack"
REPORT = "report.html"
BATCHES, LOG, ENROLMENTS, SEALS = "batches/", "log/", "enrolments/", "seals/"
PROOF = ".tlog-proof"

_INDEX_LINE = re.compile(r"([0-9a-f]{64})  ([!-~]+)")
_ABOUT = re.compile(r"batches/([0-9a-f]{64})\.|files/([0-9a-f]{64})-([0-9]{1,4})/")
_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+")
_SPECIAL_TO_WINDOWS = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9]|thumbs|desktop)(\.|\Z)", re.IGNORECASE)
_MAX_FILE_NAME = 80

Excuse = Literal["outside", "no-key", "unreadable"]
"""Why the exporter says that it left a record out."""


class Versioned(Document, frozen=True, forbid_unknown_fields=False):
    format: int


class Contents(Versioned, frozen=True, forbid_unknown_fields=True):
    network: str
    exports: list[Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]]
    """The ids of the transactions that began this export, one for each order or accident."""
    unopened: dict[str, Excuse]
    """By the id of a batch, or of the report or vote that a measurement is sealed in."""


@dataclass(frozen=True, slots=True)
class Hidden:
    """Stands in a batch's openings for a record that is not disclosed. The commitment is salted."""

    commitment: Hash
    because: Excuse


Openings = list[Opening | Hidden]


def proof_member(folder: str, transaction: bytes) -> str:
    return folder + transaction.hex() + PROOF


def entry_member(entry: Entry) -> str:
    return proof_member(BATCHES if isinstance(entry.what, Notarised) else LOG, entry.id)


def enrolment_member(name: str) -> str:
    return f"{ENROLMENTS}member-{name}{PROOF}"


def openings_member(batch: bytes) -> str:
    return f"{BATCHES}{batch.hex()}.json"


def lines_member(batch: bytes) -> str:
    """A batch's small records, each followed by a line feed."""
    return f"{BATCHES}{batch.hex()}.records"


def measurement_member(transaction: bytes) -> str:
    return f"measurements/{transaction.hex()}.msgpack"


def is_file(notarised: Notarised, opening: Opening) -> bool:
    """Whether a record is a member of its own."""
    return bool(opening.name) or notarised.batch.kind == "file" or not notarised.payload.inline


def file_member(batch: bytes, index: int, name: str) -> str:
    """The vehicle chose `name`. What is kept of it unpacks unchanged, and inside its folder, on any system."""
    name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    name = _UNSAFE.sub("_", name)[-_MAX_FILE_NAME:].rstrip(".")
    if not name[:1].isalnum() or _SPECIAL_TO_WINDOWS.match(name):
        name = "record" + name
    return f"files/{record_id(batch, index)}/{name}"


def subject_of(member: str) -> tuple[bytes, int | None] | None:
    """The batch that a member's name speaks of, and the record's index if it is a file."""
    if not (match := _ABOUT.match(member)):
        return None
    return bytes.fromhex(match[1] or match[2]), int(match[3]) if match[3] else None


def write_index(digests: dict[str, bytes]) -> bytes:
    """As `sha256sum` prints and checks it."""
    return "".join(f"{digest.hex()}  {member}\n" for member, digest in digests.items()).encode()


def read_index(index: bytes) -> dict[str, bytes]:
    digests = {}
    for line in index.decode("latin-1").splitlines():
        if not (match := _INDEX_LINE.fullmatch(line)):
            raise Refused("malformed", f"a line of {INDEX} is not a SHA-256 and a member's name")
        digests[match[2]] = bytes.fromhex(match[1])
    return digests


def spell_proof(trust: Trust, proof: Proof) -> bytes:
    """A verified proof as text, less any line that verification ignores, so that none of its bytes is spare."""
    _, text, lines = split_note(proof.checkpoint)
    era = trust.era_of("notary", proof.checkpoint)
    known = [line for line in dict.fromkeys(lines) if any(era.signers(text, [line], lines))]
    return write_proof(Proof(proof.position, proof.leaf, proof.path, join_note(text, known)))
