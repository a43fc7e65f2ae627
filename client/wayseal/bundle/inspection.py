"""Reading a bundle's members for a verifier, and keeping account of which have been read and which are wrong."""

from hashlib import sha256
from typing import Literal

from wayseal.bundle import layout
from wayseal.bundle.archive import Archive
from wayseal.bundle.findings import Findings, Problem, Verdict
from wayseal.bundle.listing import State
from wayseal.bundle.wording import name_records
from wayseal_protocol.batch import record_id
from wayseal_protocol.errors import Refused, Unproved, WaysealError
from wayseal_protocol.limits import MAX_BATCH_RECORDS, MIB
from wayseal_protocol.wire import decode_json

MAX_OPENINGS_BYTES = 16 * MIB
MAX_MEMBER_BYTES = 1024 * MIB


class Inspection:
    def __init__(self, archive: Archive, findings: Findings) -> None:
        self.archive = archive
        self.findings = findings
        self.digests: dict[str, bytes] = {}
        """Of the members that have been read."""
        self.index: dict[str, bytes] = {}
        """Empty unless the chain holds its digest."""
        self.counts: dict[bytes, int] = {}
        """By id: how many records each proved batch has."""
        self.blamed: set[str] = set()

    def read(self, member: str, limit: int = MAX_MEMBER_BYTES) -> bytes:
        if member not in self.archive:
            raise Unproved("missing", "it is not in the bundle")
        data = self.archive.read(member, limit)
        self.digests[member] = sha256(data).digest()
        return data

    def is_sealed(self, member: str) -> bool:
        """Whether what was read of a member is what its exporter sealed, so that its excuses are the exporter's."""
        return member in self.digests and self.digests[member] == self.index.get(member)

    def _count(self, batch: bytes) -> int:
        """Where no proof says, the batch's openings are a fair guess at which records to name."""
        if batch not in self.counts:
            try:
                openings = decode_json(self.read(layout.openings_member(batch), MAX_OPENINGS_BYTES), list, "openings")
            except WaysealError:
                return 1
            return min(max(len(openings), 1), MAX_BATCH_RECORDS)
        return self.counts[batch]

    def blame(self, member: str, verdict: Verdict, why: str, indices: list[int] | None = None) -> list[str]:
        """Record a problem with a member. Returns the records that it concerns: all that its name speaks of."""
        self.blamed.add(member)
        message, records = f"{member} is {verdict}: {why}", []
        if subject := layout.subject_of(member):
            batch, index = subject
            indices = indices or ([*range(self._count(batch))] if index is None else [index])
            message = f"{name_records(batch, indices)}: {message}"
            records = [record_id(batch, index) for index in indices]
        self.findings.problems.append(Problem(verdict, message, records))
        return records

    def blame_for(self, member: str, error: WaysealError) -> tuple[list[str], State]:
        if isinstance(error, Refused) and error.code == "zip-bomb":
            raise error
        verdict: Literal["missing", "altered"] = "missing" if error.code == "missing" else "altered"
        return self.blame(member, verdict, error.message), State(verdict, f"{member}: {error.message}")

    def complain(self, verdict: Verdict, message: str) -> None:
        self.findings.problems.append(Problem(verdict, message))
