"""What a bundle shows: the state of every record that it lists, and all that is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Literal, get_args

from msgspec import Struct

from wayseal.bundle.custody import CustodyEntry, custody_log
from wayseal.bundle.entries import Entry
from wayseal.bundle.gaps import Gap, find_gaps
from wayseal.bundle.layout import Excuse, file_member, is_file, lines_member
from wayseal.bundle.listing import INTACT, Listing, State, Status
from wayseal.bundle.measurements import Measured
from wayseal.bundle.signers import Signers
from wayseal.bundle.wording import iso, some_records
from wayseal.inputs import from_ms
from wayseal_protocol.batch import Notarised, Opening, record_id
from wayseal_protocol.errors import Unproved

Verdict = Literal["altered", "missing", "added"]

EXCUSED: dict[Excuse, State] = {
    "outside": State("withheld", "outside the time window, by the exporter's sealed statement"),
    "no-key": State("withheld", "the exporter had no key for it, by its sealed statement"),
    "unreadable": State(
        "unreadable", "its payload, as signed, does not open to it, by the exporter's sealed statement"
    ),
}


class RecordFinding(Struct, frozen=True, gc=False):
    """A field is None where the bundle does not prove it."""

    record: str
    status: Status
    reason: str
    order: str | None = None
    vehicle: str | None = None
    kind: str | None = None
    signed_after: datetime | None = None
    signed_before: datetime | None = None
    """Proved."""
    late: str | None = None
    """Who handed it in, if its vehicle did not submit it."""
    conflicts_with: str | None = None
    captured: datetime | None = None
    """The vehicle's claim."""
    name: str | None = None
    size: int | None = None
    sha256: str | None = None
    member: str | None = None
    """Where its bytes are in the ZIP."""


@dataclass(frozen=True, slots=True)
class Problem:
    verdict: Verdict
    message: str
    records: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class BatchFinding:
    entry: Entry
    notarised: Notarised
    states: list[State]
    openings: dict[int, Opening] = field(default_factory=dict)
    """By index, for the records that are disclosed."""

    @classmethod
    def all(cls, entry: Entry, notarised: Notarised, state: State) -> "BatchFinding":
        return cls(entry, notarised, [state] * notarised.batch.count)

    def member(self, index: int) -> str:
        id, opening = self.notarised.id, self.openings[index]
        return file_member(id, index, opening.name) if is_file(self.notarised, opening) else lines_member(id)

    def runs(self) -> Iterator["Run"]:
        notarised, first = self.notarised, 0
        files = {index: each for index, each in self.openings.items() if is_file(notarised, each)}
        for (state, file), group in groupby(zip(self.states, map(files.get, range(len(self.states))), strict=True)):
            count = len([*group])
            openings = filter(None, map(self.openings.get, range(first, first + count)))
            times_ms = [each.time_ms for each in openings] or [notarised.batch.start_ms, notarised.batch.end_ms]
            yield Run(self, first, count, state, min(times_ms), max(times_ms), file)
            first += count

    def records(self) -> Iterator[RecordFinding]:
        id, _, _, batch, accepted = self.notarised
        late, conflict = accepted.late.handed_in_by if accepted.late else None, accepted.conflicts_with.hex() or None
        shared = (batch.order, accepted.vehicle, batch.kind, *self.entry.bounds, late, conflict)
        only_time = from_ms(batch.start_ms) if batch.start_ms == batch.end_ms else None
        for index, (status, reason) in enumerate(self.states):
            if each := self.openings.get(index):
                sealed = (from_ms(each.time_ms), each.name, each.size, each.sha256.hex(), self.member(index))
                yield RecordFinding(record_id(id, index), status, reason, *shared, *sealed)
            else:
                yield RecordFinding(record_id(id, index), status, reason, *shared, only_time)


@dataclass(frozen=True, slots=True)
class Run:
    """One file, or neighbours in a batch that are in one state: a row for people, who cannot read a row a record."""

    batch: BatchFinding
    first: int
    count: int
    state: State
    start_ms: int
    end_ms: int
    """Claimed: the records' own times if they are disclosed, or else their batch's."""
    file: Opening | None

    @property
    def name(self) -> str:
        last = f" to -{self.first + self.count - 1}" if self.count > 1 else ""
        return record_id(self.batch.notarised.id, self.first) + last


@dataclass
class Findings:
    network: str
    signers: Signers
    listings: list[Listing] = field(default_factory=list)
    batches: list[BatchFinding] = field(default_factory=list)
    measurements: dict[str, list[Measured]] = field(default_factory=dict)
    """By accident."""
    unproved: dict[str, State] = field(default_factory=dict)
    """The records that the bundle speaks of but has no valid proof for."""
    problems: list[Problem] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """Files that a file manager left in the ZIP."""

    def records(self) -> Iterator[RecordFinding]:
        for batch in self.batches:
            yield from batch.records()
        for record, state in self.unproved.items():
            yield RecordFinding(record, *state)

    def runs(self) -> Iterator[Run]:
        return (run for batch in self.batches for run in batch.runs())

    def tally(self) -> Counter[State]:
        tally = Counter(self.unproved.values())
        for batch in self.batches:
            tally.update(batch.states)
        return tally

    def counts(self) -> dict[Status, int]:
        counts = dict.fromkeys(get_args(Status), 0)
        for state, count in self.tally().items():
            counts[state.status] += count
        return counts

    def disclosed(self, listing: Listing) -> int:
        return sum(b.states.count(INTACT) for b in self.batches if b.notarised.batch.order == listing.selection.id)

    def gaps(self) -> list[Gap]:
        return find_gaps(batch.notarised for batch in self.batches)

    def _omissions(self) -> Iterator[str]:
        exported = {listing.selection.id for listing in self.listings}
        shown = {batch.notarised.accepted.vehicle for batch in self.batches if batch.openings}
        for listing in self.listings:
            for id in sorted(listing.accidents.keys() - exported):
                yield f"Left out: accident {id}, which was reported for order {listing.selection.id}"
            for party in listing.history.accident.parties if listing.history else ():
                if party.vehicle not in shown:
                    accident = listing.selection.id
                    yield f"Left out: no record is disclosed of {party.vehicle}, a party to accident {accident}"

    def warnings(self) -> list[str]:
        """What does not make the bundle wrong, but weighs on its evidence."""
        warnings, late = [], Counter[tuple[str, str, str]]()
        for id, _, _, batch, accepted in (each.notarised for each in self.batches):
            if accepted.late:
                late[accepted.vehicle, accepted.late.handed_in_by, accepted.late.reason] += batch.count
            if rival := accepted.conflicts_with:
                warnings.append(
                    f"Conflict: {accepted.vehicle} signed batches {rival.hex()} and {id.hex()} for one place"
                )
        for (vehicle, party, reason), count in late.items():
            warnings.append(f"Late: {party} handed in {some_records(count)} of {vehicle} ({reason})")
        for each in (each for measured in self.measurements.values() for each in measured if each.contradicts):
            warnings.append(
                f"Contradiction: what {each.vehicle} signed in the clear does not follow from its measurement"
            )
        for name, (member, entry) in self.signers.members.items():
            if member.identity.revoked:
                warnings.append(f"Revoked: {name}, at {iso(from_ms(entry.time_ms))}")
        return warnings + [*self._omissions()] + [f"Gap: {gap}" for gap in self.gaps()]

    def custody(self, listing: Listing) -> list[CustodyEntry]:
        return custody_log(listing.entries, self.signers)


class BundleFailed(Unproved):
    """A bundle is not as it was exported. `findings` has every problem, and the records that are still intact."""

    def __init__(self, findings: Findings) -> None:
        first, more = findings.problems[0], len(findings.problems) - 1
        super().__init__(first.verdict, first.message + (f" (and {more:,} more problems)" if more else ""))
        self.findings = findings
