"""A record's receipt, and the two files that it is exported as."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from wayseal.files import StrPath, write_private, write_public
from wayseal.inputs import from_ms
from wayseal.records import Description
from wayseal_protocol.batch import Opening, record_id, records_tree
from wayseal_protocol.charter import Document
from wayseal_protocol.era import Proved
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.tlog import write_proof
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import Count, Hash, encode, encode_json


class OpeningFile(Document, frozen=True):
    """Ties one record's bytes to the leaf in a `.tlog-proof`. Nothing in it is trusted."""

    format: Literal[1]
    index: Count
    opening: Opening
    path: list[Hash]
    transitions: bytes
    """The changes of the notary chain's node set since genesis, as MessagePack."""


def opening_path(proof: StrPath) -> Path:
    return Path(f"{Path(proof)}.opening")


class Bounds(NamedTuple):
    """When a transaction is proved to have been signed."""

    signed_after: datetime | None
    """The time of the block whose checkpoint the vehicle embedded."""
    signed_before: datetime
    """The latest of the cosigners' times."""

    @classmethod
    def of(cls, proved: Proved, after_ms: int) -> "Bounds":
        # A cosigner's time is cut down to the second.
        before_ms = (max(proved.cosigned.times_s.values()) + 1) * 1000
        return cls(from_ms(after_ms) if after_ms else None, from_ms(before_ms))


@dataclass(frozen=True, slots=True)
class ProvedBatch:
    id: bytes
    proved: Proved
    openings: list[Opening]
    trust: Trust


class Receipt(Struct, frozen=True, eq=False, gc=False):
    """The verified proof that one record is on the notary chain."""

    batch: ProvedBatch
    index: int

    def __repr__(self) -> str:
        return f"Receipt(record={self.record!r})"

    @property
    def record(self) -> str:
        """The record's id."""
        return record_id(self.batch.id, self.index)

    @property
    def height(self) -> int:
        return self.batch.proved.leaf.height

    @property
    def notarised(self) -> datetime:
        return from_ms(self.batch.proved.leaf.time_ms)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.batch.proved.cosigned.checkpoint

    @property
    def cosigners(self) -> list[str]:
        return sorted(self.batch.proved.cosigned.times_s)

    @property
    def description(self) -> Description:
        return Description.of(self.batch.openings[self.index])

    def export(self, path: StrPath) -> Path:
        """Write the `.tlog-proof` to `path`, and beside it the opening file, whose path is returned.

        The proof discloses only the batch's header. The opening adds this record's name, size, time and SHA-256.
        """
        batch = self.batch
        inclusion = records_tree(batch.openings).inclusion(self.index)
        transitions = encode(batch.trust.transitions["notary"])
        opening = OpeningFile(1, self.index, batch.openings[self.index], inclusion, transitions)
        write_public(Path(path), write_proof(batch.proved.proof))
        write_private(opening_path(path), encode_json(opening))
        return opening_path(path)
