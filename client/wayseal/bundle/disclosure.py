"""Checking what a bundle discloses, a batch or a measurement at a time, against what its vehicle signed."""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256

from wayseal.bundle import layout
from wayseal.bundle.entries import Entry
from wayseal.bundle.findings import EXCUSED, BatchFinding
from wayseal.bundle.inspection import MAX_OPENINGS_BYTES, Inspection
from wayseal.bundle.layout import Excuse
from wayseal.bundle.listing import INTACT, NOT_GRANTED, Listing, State
from wayseal.bundle.measurements import Measured
from wayseal.report.observations import Observations
from wayseal_protocol.accident import MAX_SEALED_BYTES
from wayseal_protocol.batch import Notarised, Opening
from wayseal_protocol.errors import Unproved, WaysealError
from wayseal_protocol.limits import MAX_INLINE_BYTES
from wayseal_protocol.measurement import Claim
from wayseal_protocol.merkle import Tree
from wayseal_protocol.wire import decode_json

_ALTERED = State("altered", "the bytes are not those that the vehicle signed for")
_DROPPED = State("missing", "the export chose it, but its bytes are not there")
_UNEXCUSED = State("missing", "the export chose it, and no sealed statement says why it is left out")


def check_batch(
    inspection: Inspection,
    listing: Listing,
    entry: Entry,
    notarised: Notarised,
    excuse: Excuse | None,
    observations: Observations | None,
) -> BatchFinding:
    """`excuse` is the exporter's sealed one for the whole batch."""
    member = layout.openings_member(notarised.id)
    if absence := listing.absence(notarised) or (excuse and EXCUSED[excuse]):
        return BatchFinding.all(entry, notarised, absence)
    try:
        openings = _read_openings(inspection, member, notarised)
    except WaysealError as error:
        return BatchFinding.all(entry, notarised, inspection.blame_for(member, error)[1])
    finding = BatchFinding.all(entry, notarised, INTACT)
    is_sealed, whole = inspection.is_sealed(member), listing.is_wholly_chosen(notarised)
    wrong: dict[tuple[str, State], list[int]] = defaultdict(list)
    small, seen = [], []
    for index, opening in enumerate(openings):
        if not isinstance(opening, Opening):
            if is_sealed and not (whole and opening.because == "outside"):
                finding.states[index] = EXCUSED[opening.because]
            else:
                wrong[member, _UNEXCUSED].append(index)
            continue
        finding.openings[index] = opening
        if not (whole or listing.selection.takes_time(opening.time_ms)):
            inspection.blame(member, "added", "the record lies outside the export's time window", [index])
        if not layout.is_file(notarised, opening):
            small.append((index, opening))
        elif isinstance(data := _check_file(inspection, finding.member(index), opening, notarised), State):
            wrong[finding.member(index), data].append(index)
        elif notarised.payload.inline:
            seen.append((index, opening, data))
    if small:
        lines = layout.lines_member(notarised.id)
        for (index, opening), data in zip(small, _check_lines(inspection, lines, small), strict=True):
            if isinstance(data, State):
                wrong[lines, data].append(index)
            else:
                seen.append((index, opening, data))
    for (culprit, state), indices in wrong.items():
        inspection.blame(culprit, "missing" if state.status == "missing" else "altered", state.reason, indices)
        for index in indices:
            finding.states[index] = state
    if observations:
        observations.take(notarised, seen)
    return finding


def check_measurement(inspection: Inspection, listing: Listing, claim: Claim, excuse: Excuse | None) -> Measured:
    if not (listing.history and listing.has_measurement_keys):
        return Measured.absent(claim, NOT_GRANTED)
    if excuse:
        return Measured.absent(claim, EXCUSED[excuse])
    member = layout.measurement_member(claim.transaction)
    try:
        return Measured.of(claim, inspection.read(member, MAX_SEALED_BYTES), listing.history.accident.limit_kmh)
    except WaysealError as error:
        return Measured.absent(claim, inspection.blame_for(member, error)[1])


def _read_openings(inspection: Inspection, member: str, notarised: Notarised) -> layout.Openings:
    openings = decode_json(inspection.read(member, MAX_OPENINGS_BYTES), layout.Openings, "openings")
    commitments = (each.commitment() if isinstance(each, Opening) else each.commitment for each in openings)
    if len(openings) != notarised.batch.count or Tree.of(commitments).root() != notarised.batch.root:
        raise Unproved("altered", "the openings are not those that the vehicle signed for")
    if sum(each.size for each in openings if isinstance(each, Opening)) > notarised.payload.size:
        raise Unproved("altered", "the openings claim more bytes than the payload that the nodes held")
    return openings


def _check_file(inspection: Inspection, member: str, opening: Opening, notarised: Notarised) -> bytes | State:
    """The file's bytes if it is sound and small; nothing is kept of an uploaded one."""
    archive = inspection.archive
    if member not in archive:
        return _DROPPED
    if archive.size(member) != opening.size:
        return _ALTERED
    digest, kept = sha256(), []
    try:
        for piece in archive.pieces(member):
            digest.update(piece)
            if notarised.payload.inline:
                kept.append(piece)
    except Unproved:
        return _ALTERED
    inspection.digests[member] = digest.digest()
    return b"".join(kept) if digest.digest() == opening.sha256 else _ALTERED


def _check_lines(inspection: Inspection, member: str, small: list[tuple[int, Opening]]) -> Iterable[bytes | State]:
    archive = inspection.archive
    if member not in archive:
        return [_DROPPED] * len(small)
    try:
        data = b"".join(archive.pieces(member)) if archive.size(member) <= 2 * MAX_INLINE_BYTES else b""
    except Unproved:
        return [_ALTERED] * len(small)
    inspection.digests[member] = sha256(data).digest()
    # Looking for a record from the end as well keeps one edit from being blamed on all that follow it.
    shift = len(data) - sum(opening.size + 1 for _, opening in small)
    results: list[bytes | State] = []
    at = 0
    for _, opening in small:
        size = opening.size
        for start in (at, at + shift):
            record = data[start : start + size]
            if sha256(record).digest() == opening.sha256 and data[start + size : start + size + 1] == b"\n":
                results.append(record)
                break
        else:
            results.append(_DROPPED if shift == -size - 1 else _ALTERED)
        at += size + 1
    if shift and not any(isinstance(result, State) for result in results):
        inspection.blame(member, "altered", f"it has {shift:+,} bytes beside those of its records")
    return results
