"""Offline verification of a bundle, from the verifier's own genesis file."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wayseal.bundle import layout
from wayseal.bundle.archive import Archive
from wayseal.bundle.disclosure import check_batch, check_measurement
from wayseal.bundle.entries import Begun, Entry, read_entry
from wayseal.bundle.findings import BundleFailed, Findings, Problem
from wayseal.bundle.inspection import Inspection
from wayseal.bundle.listing import Listing, State
from wayseal.bundle.signers import Signers, member_in
from wayseal.bundle.wording import name_records, runs
from wayseal.files import StrPath, write_private
from wayseal.profile import load_genesis
from wayseal.report.observations import Observations
from wayseal.report.page import render
from wayseal_protocol.batch import Notarised, record_id
from wayseal_protocol.errors import Refused, Unproved, WaysealError
from wayseal_protocol.export import Seal
from wayseal_protocol.formats import unknown_format
from wayseal_protocol.limits import MAX_BATCH_RECORDS, MAX_HEADER_BYTES
from wayseal_protocol.tlog import read_proof
from wayseal_protocol.trust import Transitions, Trust
from wayseal_protocol.wire import decode, decode_json

_MAX_PROOF_BYTES = 4 * MAX_HEADER_BYTES
_MAX_RUNS = 20


def verify_bundle(bundle: StrPath, genesis: StrPath, report: StrPath | None = None) -> Findings:
    """Make all these checks, and raise `BundleFailed`, with the findings, if any fails:

    1. Every founding organisation signed the genesis file, and each change of the node set follows from it.
    2. Every proof leads to a checkpoint that the node set of its time cosigned, and every signature in it holds.
    3. The chain holds the exporter's seal on the bundle's index.
    4. The listing has every leaf about the order or accident, linked in order, up to the export's own.
       An accident's findings follow from its votes.
    5. Every signer is enrolled.
    6. Every record that the export chose is there as its vehicle signed for it, or the chain or the exporter's
       sealed statement says why not.
    7. Every member is as the index has it, and there is no other.

    `report` is where to write an HTML report of these findings, whether or not they are a failure.
    """
    trust, observations = Trust(load_genesis(genesis)), None if report is None else Observations()
    if report is not None and Path(report).resolve() in (Path(bundle).resolve(), Path(genesis).resolve()):
        raise Refused("bad-path", f"the report would overwrite {report}")
    with Path(bundle).open("rb") as file:
        findings = _Verifier(Archive(file, str(bundle)), trust, observations).run()
    if report is not None and observations:
        write_private(Path(report), render(findings, observations, verified=True).encode())
    if findings.problems:
        raise BundleFailed(findings)
    return findings


class _Verifier:
    def __init__(self, archive: Archive, trust: Trust, observations: Observations | None) -> None:
        self._trust = trust
        self._observations = observations
        self._findings = Findings(trust.network.hex(), Signers(trust), ignored=archive.litter)
        self._inspection = Inspection(archive, self._findings)

    def run(self) -> Findings:
        inspection, findings = self._inspection, self._findings
        contents = self._read_contents()
        self._learn_node_sets()
        entries = {entry.id: entry for folder in (layout.LOG, layout.BATCHES) for entry in self._proofs(folder)}
        seals = {
            entry.what.export.hex(): entry.what for entry in self._proofs(layout.SEALS) if isinstance(entry.what, Seal)
        }
        self._check_index(list(seals.values()))
        exports = dict.fromkeys([*contents.exports, *seals])
        for export in exports:
            self._check_listing(export, entries, seals.get(export))
        self._check_signers()
        excuses = contents.unopened if inspection.is_sealed(layout.CONTENTS) else {}
        for listing in findings.listings:
            for entry, notarised in listing.batches:
                excuse = excuses.get(notarised.id.hex())
                findings.batches.append(check_batch(inspection, listing, entry, notarised, excuse, self._observations))
            for claim in listing.claims():
                measured = check_measurement(inspection, listing, claim, excuses.get(claim.transaction.hex()))
                findings.measurements.setdefault(listing.selection.id, []).append(measured)
        # With no scope, every member would be called a stranger, and the one true problem would be lost among them.
        if exports and len(findings.listings) == len(exports):
            self._check_strangers(entries)
            self._check_members()
        for listing in findings.listings if not findings.problems else ():
            seal = seals[listing.export.id.hex()]
            if (seal.entries, seal.listed, seal.disclosed) != (
                listing.mixed_ids(),
                listing.records,
                findings.disclosed(listing),
            ):
                inspection.complain("altered", "the exporter's seal misstates what the bundle lists or discloses")
        return findings

    def _read_contents(self) -> layout.Contents:
        network = self._findings.network
        try:
            text = self._inspection.read(layout.CONTENTS)
            format = decode_json(text, layout.Versioned, layout.CONTENTS).format
            contents = decode_json(text, layout.Contents, layout.CONTENTS) if format == layout.FORMAT else None
        except WaysealError as error:
            self._inspection.blame_for(layout.CONTENTS, error)
            return layout.Contents(layout.FORMAT, network, [], {})
        if contents is None:
            raise unknown_format("the bundle", format, layout.FORMAT)
        if contents.network != network:
            raise Unproved(
                "wrong-network", f"the bundle is from network {contents.network}, but the genesis file is of {network}"
            )
        return contents

    def _learn_node_sets(self) -> None:
        try:
            self._trust.learn(decode(self._inspection.read(layout.NODE_SETS), Transitions, "changes of the node set"))
        except WaysealError as error:
            self._inspection.blame_for(layout.NODE_SETS, error)

    def _proofs(self, folder: str) -> Iterator[Entry]:
        inspection, trust = self._inspection, self._trust
        for member in inspection.archive:
            if not (member.startswith(folder) and member.endswith(layout.PROOF)):
                continue
            try:
                proof = read_proof(text := inspection.read(member, _MAX_PROOF_BYTES))
                entry = read_entry(trust.check_proof("notary", proof), trust.network)
                if layout.spell_proof(trust, proof) != text:
                    raise Unproved("altered", "it has bytes that are no part of the proof")
                if member != _member_of(entry, folder):
                    raise Unproved("altered", f"it is the proof of another transaction, {entry.id.hex()}")
            except WaysealError as error:
                self._unprove(*inspection.blame_for(member, error))
                continue
            if isinstance(entry.what, Notarised):
                inspection.counts[entry.id] = entry.what.batch.count
            yield entry

    def _unprove(self, records: list[str], state: State) -> None:
        self._findings.unproved.update(dict.fromkeys(records, state))

    def _check_index(self, seals: list[Seal]) -> None:
        inspection = self._inspection
        if not seals:
            inspection.complain("missing", "the bundle has no valid seal, so nothing proves what it should hold")
        try:
            text = inspection.read(layout.INDEX)
            if any(seal.index != inspection.digests[layout.INDEX] for seal in seals):
                raise Unproved("altered", "it is not the index that the exporter sealed on the chain")
            inspection.index = layout.read_index(text) if seals else {}
        except WaysealError as error:
            inspection.blame_for(layout.INDEX, error)

    def _check_listing(self, export: str, entries: dict[bytes, Entry], seal: Seal | None) -> None:
        inspection, listings = self._inspection, self._findings.listings
        last = entries.get(bytes.fromhex(export))
        if last is None or not isinstance(begun := last.what, Begun):
            inspection.complain("missing", f"export {export} has no valid proof, so nothing proves its scope")
            return
        topic, length = begun.selection.topic, last.links[0].count
        if any(listing.selection.topic == topic for listing in listings):
            inspection.complain("added", f"export {export} is a second one of {topic}")
            return
        if seal is None:
            inspection.complain("missing", f"export {export} has no valid seal")
        links = ((link, entry) for entry in entries.values() for link in entry.links)
        chain = {link.count: (link, entry) for link, entry in links if link.topic == topic and link.count <= length}
        listing = Listing([chain[count][1] for count in sorted(chain)], begun, last)
        listings.append(listing)
        for count, (link, entry) in chain.items():
            if count - 1 in chain and chain[count - 1][1].leaf_hash != link.previous:
                inspection.blame(_member_of(entry), "altered", f"it follows another entry {count - 1} of {topic}")
        if len(chain) < length:
            holes = runs(count for count in range(1, length) if count not in chain)
            numbers = ", ".join(f"{first} to {end}" if end > first else f"{first}" for first, end in holes[:_MAX_RUNS])
            if seal and len(chain) == length - 1:
                self._name_lost(listing.mixed_ids(seal.entries), seal.listed - listing.records)
            inspection.complain("missing", f"{topic} has {length:,} entries, and the listing lacks number {numbers}")
            return
        try:
            listing.recount()
        except WaysealError as error:
            inspection.complain("altered", error.message)

    def _name_lost(self, transaction: bytes, records: int) -> None:
        member = layout.proof_member(layout.BATCHES if records > 0 else layout.LOG, transaction)
        # An exporter that left the entry out itself has sealed no trace of it.
        if any(transaction) and member not in self._inspection.blamed:
            why = "the exporter sealed it as part of the listing"
            indices = [*range(min(records, MAX_BATCH_RECORDS))]
            self._unprove(self._inspection.blame(member, "missing", why, indices), State("missing", "it has no proof"))

    def _check_signers(self) -> None:
        findings, signers = self._findings, self._findings.signers
        listed = [entry for listing in findings.listings for entry in listing.entries]
        needed = signers.unknown(listed)
        for entry in self._proofs(layout.ENROLMENTS):
            signers.add(entry)
            if listed and member_in(entry).identity.key not in needed and not findings.problems:
                self._inspection.blame(_member_of(entry, layout.ENROLMENTS), "added", "that member signed nothing here")
        unenrolled: dict[bytes, list[Notarised]] = defaultdict(list, {key: [] for key in signers.unknown(listed)})
        for listing in findings.listings:
            for _, notarised in listing.batches:
                if signers.names.get(notarised.header.signer) != notarised.accepted.vehicle:
                    unenrolled[notarised.header.signer].append(notarised)
        for key, batches in unenrolled.items():
            message = f"no valid enrolment has the key {key.hex()}"
            if batches:
                first = name_records(batches[0].id, range(batches[0].batch.count))
                message += f" of {batches[0].accepted.vehicle}, which signed {len(batches):,} batches, from {first} on"
            records = [record_id(each.id, index) for each in batches for index in range(each.batch.count)]
            findings.problems.append(Problem("missing", message, records))

    def _check_strangers(self, entries: dict[bytes, Entry]) -> None:
        """Proofs that hold but are no part of this export, and records that have no proof at all."""
        inspection = self._inspection
        listed = {entry.id for listing in self._findings.listings for entry in listing.entries}
        for id in [id for id in entries if id not in listed]:
            records = inspection.blame(_member_of(entries[id]), "added", "it is no entry of what was exported")
            self._unprove(records, State("altered", "it was added to the bundle"))
        subjects = (layout.subject_of(member) for member in [*inspection.archive, *inspection.index])
        for batch in dict.fromkeys(subject[0] for subject in subjects if subject):
            member = layout.proof_member(layout.BATCHES, batch)
            if batch not in inspection.counts and member not in inspection.blamed:
                records = inspection.blame(member, "missing", "nothing proves the record")
                self._unprove(records, State("missing", "it has no proof"))

    def _check_members(self) -> None:
        inspection, archive = self._inspection, self._inspection.archive
        try:
            inspection.read(layout.REPORT)
        except WaysealError as error:
            inspection.blame_for(layout.REPORT, error)
        # Once a batch's proof or openings are blamed, the rest of it was rightly never read.
        given_up = {
            subject[0]
            for member in inspection.blamed
            if member.endswith((layout.PROOF, ".json")) and (subject := layout.subject_of(member))
        }
        for member in dict.fromkeys([*archive, *inspection.index]):
            subject = layout.subject_of(member)
            if member in inspection.blamed or (subject and subject[0] in given_up) or member == layout.INDEX:
                continue
            if member not in archive:
                inspection.blame(member, "missing", "the sealed index has it")
            elif member not in inspection.digests:
                inspection.blame(member, "added", "nothing in the export calls for it")
            elif inspection.index and not (inspection.is_sealed(member) or member.startswith(layout.SEALS)):
                inspection.blame(member, "altered", "it is not as the sealed index has it")


def _member_of(entry: Entry, folder: str = "") -> str:
    """Where a proof belongs. Seals and enrolments are known by their folder, since a listing may hold seals too."""
    if folder == layout.ENROLMENTS:
        return layout.enrolment_member(member_in(entry).identity.name)
    if folder == layout.SEALS and isinstance(entry.what, Seal):
        return layout.proof_member(folder, entry.what.export)
    return layout.entry_member(entry)
