"""Writing a bundle: begin on the chain, list, disclose, index, and seal on the chain."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO
from zipfile import ZipFile

import msgspec

from wayseal.accidents import Accidents
from wayseal.accidents.sealed import SealedMeasurements
from wayseal.bundle import layout
from wayseal.bundle.archive import Packer
from wayseal.bundle.entries import Begun, Entry, read_entry
from wayseal.bundle.findings import EXCUSED, BatchFinding, Findings
from wayseal.bundle.layout import Excuse, Hidden
from wayseal.bundle.listing import INTACT, NOT_GRANTED, VOTE, Listing
from wayseal.bundle.measurements import Measured
from wayseal.bundle.signers import Signers
from wayseal.files import replacing
from wayseal.parts import Parts
from wayseal.reader import Opened
from wayseal.report.observations import Observations
from wayseal.report.page import render
from wayseal.transfers import Progress
from wayseal_protocol.accident import accident_topic
from wayseal_protocol.batch import Notarised
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.export import Seal, Selection
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.wire import encode, encode_json

_BATCHES_AT_ONCE = 32


async def export(parts: Parts, selections: list[Selection], path: Path, progress: Progress) -> Findings:
    """`path` appears only once the chain holds the seal."""
    with replacing(path) as file, ZipFile(file, "w") as archive:
        writer = _Writer(parts, Packer(archive), path.resolve().parent, progress)
        waiting = deque(selections)
        topics = {selection.topic for selection in selections}
        while waiting:
            listing = await writer.add_listing(waiting.popleft())
            for selection in _accidents_of(listing):
                if selection.topic not in topics:
                    topics.add(selection.topic)
                    waiting.append(selection)
        await writer.add_records()
        await writer.add_measurements()
        await writer.seal()
    return writer.findings


def _accidents_of(listing: Listing) -> Iterator[Selection]:
    """An order's accidents go with it, if they are of the chosen vehicle and time."""
    chosen = listing.selection
    for accident in listing.accidents.values():
        parties = [party for party in accident.parties if party.report and chosen.takes_vehicle(party.vehicle)]
        if any(chosen.takes_time(party.time_ms) or chosen.takes_time(accident.time_ms) for party in parties):
            yield Selection(accident_topic(accident.id), kinds=(VOTE,), reason=chosen.reason)


class _Writer:
    def __init__(self, parts: Parts, packer: Packer, scratch: Path, progress: Progress) -> None:
        self._ledger, self._reader = parts.ledger, parts.reader
        self._accidents, self._measurements = Accidents(parts), SealedMeasurements(parts)
        self._packer = packer
        self._scratch = scratch
        self._progress = progress
        self._observations = Observations()
        self._unopened: dict[str, Excuse] = {}
        self._done = self._total = 0
        self.findings = Findings(self._ledger.network.hex(), Signers(self._ledger.trust))

    async def _call(self, function: str, argument: Selection | Seal) -> Proved:
        return await self._ledger.submit("notary", self._ledger.sign("notary", "exports", function, argument))

    def _add_proof(self, member: str, proved: Proved) -> None:
        self._packer.add(member, layout.spell_proof(self._ledger.trust, proved.proof))

    async def add_listing(self, selection: Selection) -> Listing:
        if selection.subject == "accident":
            # This closes one whose deadline has passed, so that the bundle has its findings.
            await self._accidents.get(selection.id)
        ledger, begun, entries = self._ledger, await self._call("begin", selection), []
        async for _, proved in ledger.follow("notary", selection.topic, wait=False):
            entries.append(entry := read_entry(proved, ledger.network))
            self._add_proof(layout.entry_member(entry), proved)
            if proved.leaf_hash == begun.leaf_hash:
                break
        else:
            raise Unavailable("gap", f"a node's list for {selection.topic} ends before this export; export again")
        for name, proved in (await self.findings.signers.fetch(ledger, selection.topic, entries)).items():
            self._add_proof(layout.enrolment_member(name), proved)
        listing = Listing(entries, Begun(selection, ledger.profile.name), entry)
        listing.recount()
        self.findings.listings.append(listing)
        return listing

    async def _open(self, notarised: Notarised) -> Opened | Excuse:
        try:
            return await self._reader.open(notarised)
        except (Refused, Unproved) as error:
            if error.code not in ("no-access", "unreadable"):
                raise
            return "no-key" if error.code == "no-access" else "unreadable"

    async def _opened(self, batches: list[Notarised]) -> AsyncGenerator[Opened | Excuse, None]:
        """In order, with the next few on their way."""
        tasks: deque[asyncio.Task[Opened | Excuse]] = deque()
        try:
            for notarised in batches:
                tasks.append(asyncio.create_task(self._open(notarised)))
                if len(tasks) == _BATCHES_AT_ONCE:
                    yield await tasks.popleft()
            while tasks:
                yield await tasks.popleft()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def add_records(self) -> None:
        batches = [(each, *batch, each.absence(batch[1])) for each in self.findings.listings for batch in each.batches]
        owed = [notarised for _, _, notarised, absence in batches if absence is None]
        self._total = sum(notarised.payload.size for notarised in owed)
        async with aclosing(self._opened(owed)) as openings:
            for listing, entry, notarised, absence in batches:
                if absence:
                    finding = BatchFinding.all(entry, notarised, absence)
                else:
                    finding = await self._add_batch(listing, entry, notarised, await anext(openings))
                    self._done += notarised.payload.size
                    self._progress("exporting", self._done, self._total)
                self.findings.batches.append(finding)

    async def _add_batch(
        self, listing: Listing, entry: Entry, notarised: Notarised, opened: Opened | Excuse
    ) -> BatchFinding:
        if isinstance(opened, str):
            self._unopened[notarised.id.hex()] = opened
            return BatchFinding.all(entry, notarised, EXCUSED[opened])
        whole, takes_time = listing.is_wholly_chosen(notarised), listing.selection.takes_time
        chosen = [index for index, opening in enumerate(opened.openings) if whole or takes_time(opening.time_ms)]
        if opened.plaintext is None:
            sound = await self._add_uploaded(notarised, opened, chosen)
        else:
            sound = self._add_inline(notarised, opened, opened.plaintext, chosen)
        finding = BatchFinding.all(entry, notarised, INTACT)
        finding.openings.update({index: opened.openings[index] for index in sound})
        openings: layout.Openings = [*opened.openings]
        if len(sound) < len(openings):
            owed = set(chosen)
            for index, opening in enumerate(opened.openings):
                if index not in finding.openings:
                    excuse: Excuse = "unreadable" if index in owed else "outside"
                    openings[index], finding.states[index] = Hidden(opening.commitment(), excuse), EXCUSED[excuse]
        self._packer.add(layout.openings_member(notarised.id), msgspec.json.encode(openings) + b"\n")
        return finding

    def _add_inline(self, notarised: Notarised, opened: Opened, plaintext: bytes, chosen: list[int]) -> list[int]:
        """Returns the records that are as their vehicle signed for them."""
        sound, small, seen = [], [], []
        for index in chosen:
            opening, data = opened.openings[index], plaintext[opened.offsets[index] : opened.offsets[index + 1]]
            if len(data) == opening.size and sha256(data).digest() == opening.sha256:
                sound.append(index)
                seen.append((index, opening, data))
                if layout.is_file(notarised, opening):
                    self._packer.add(layout.file_member(notarised.id, index, opening.name), data)
                else:
                    small.append(data)
        if small:
            self._packer.add(layout.lines_member(notarised.id), b"\n".join([*small, b""]))
        self._observations.take(notarised, seen)
        return sound

    async def _add_uploaded(self, notarised: Notarised, opened: Opened, chosen: list[int]) -> list[int]:
        """A download may have to start over and a ZIP's member cannot, so the bytes rest in a file that has no name."""
        if not chosen:
            return []

        def progress(stage: str, done: int, total: int) -> None:
            self._progress("exporting", self._done + done, self._total)

        with TemporaryFile(dir=self._scratch) as body:
            try:
                await self._reader.copy_body(notarised, opened, body, progress)
            except Unproved as error:
                if error.code != "unreadable":
                    raise
                return []
            sound, length = [], body.tell()
            for index in chosen:
                opening, (start, stop) = opened.openings[index], opened.offsets[index : index + 2]
                if stop <= length and await _digest(_pieces(body, start, stop)) == opening.sha256:
                    member = layout.file_member(notarised.id, index, opening.name)
                    with self._packer.open(member, opening.size, opening.sha256) as sink:
                        await _pour(_pieces(body, start, stop), sink.write)
                    sound.append(index)
            return sound

    async def add_measurements(self) -> None:
        for listing in self.findings.listings:
            if not (listing.history and (claims := listing.claims())):
                continue
            measured = self.findings.measurements[listing.selection.id] = []
            if not listing.has_measurement_keys:
                measured += [Measured.absent(claim, NOT_GRANTED) for claim in claims]
                continue
            for claim, opened in zip(claims, await self._measurements.open(listing.accident_leaves), strict=True):
                if opened.salted:
                    self._packer.add(layout.measurement_member(claim.transaction), opened.salted)
                    measured.append(Measured.of(claim, opened.salted, listing.history.accident.limit_kmh))
                else:
                    excuse: Excuse = "no-key" if opened.status == "not-granted" else "unreadable"
                    self._unopened[claim.transaction.hex()] = excuse
                    measured.append(Measured.absent(claim, EXCUSED[excuse]))

    async def seal(self) -> None:
        ledger, packer, findings = self._ledger, self._packer, self.findings
        node_sets = encode(ledger.trust.transitions)
        exports = [listing.export.id.hex() for listing in findings.listings]
        packer.add(layout.NODE_SETS, node_sets)
        packer.add(
            layout.CONTENTS, encode_json(layout.Contents(layout.FORMAT, findings.network, exports, self._unopened))
        )
        packer.add(layout.REPORT, render(findings, self._observations, verified=False).encode())
        packer.add(layout.INDEX, layout.write_index(packer.digests))
        eras = len(ledger.trust.eras["notary"])
        for listing in findings.listings:
            counts = (listing.records, findings.disclosed(listing))
            seal = Seal(listing.export.id, packer.digests[layout.INDEX], listing.mixed_ids(), *counts)
            self._add_proof(layout.proof_member(layout.SEALS, listing.export.id), await self._call("seal", seal))
        if len(ledger.trust.eras["notary"]) != eras:
            raise Unavailable("nodes-changed", "the node set changed as the bundle was being sealed; export again")


def _pieces(file: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    file.seek(start)
    for at in range(start, stop, CHUNK_BYTES):
        yield file.read(min(CHUNK_BYTES, stop - at))


async def _pour(pieces: Iterator[bytes], take: Callable[[bytes], object]) -> None:
    """Pauses after each piece, so that connections stay alive and the export can be interrupted."""
    for piece in pieces:
        take(piece)
        await asyncio.sleep(0)


async def _digest(pieces: Iterator[bytes]) -> bytes:
    digest = sha256()
    await _pour(pieces, digest.update)
    return digest.digest()
