"""Offline verification of an exported receipt, from the genesis file alone."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from wayseal.files import StrPath, read_small
from wayseal.inputs import from_ms
from wayseal.profile import load_genesis
from wayseal.receipt import Bounds, OpeningFile, opening_path
from wayseal.records import Description
from wayseal_protocol.batch import Notarised, Opening, record_id
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.merkle import check_inclusion
from wayseal_protocol.tlog import read_proof
from wayseal_protocol.trust import Transition, Trust
from wayseal_protocol.wire import decode, decode_json


@dataclass(frozen=True, slots=True)
class Verified:
    record: str
    order: str
    vehicle: str
    kind: str
    description: Description
    file_checked: bool
    signed_after: datetime | None
    """The time of the block whose checkpoint the vehicle embedded."""
    notarised: datetime
    signed_before: datetime
    """The latest of the cosigners' times."""
    cosigners: list[str]
    late: str | None
    """Who handed the record in, if its vehicle did not submit it."""
    conflicts_with: str | None
    network: str


def verify(proof: StrPath, genesis: StrPath, file: StrPath | None = None) -> Verified:
    """Check, in this order, and raise at the first that fails:

    1. Every founding organisation signed the genesis file.
    2. Each change of the node set follows from the one before.
    3. The node set of its time signed and cosigned the checkpoint, and the leaf is in that tree.
    4. The vehicle signed the leaf's header for this network, and the chain accepted it as evidence.
    5. The opening is one of the records that the vehicle signed for.
    6. The file has the size and the SHA-256 that the opening gives.
    """
    trust = Trust(load_genesis(genesis))
    receipt = read_proof(read_small(proof, "a receipt"))
    if not opening_path(proof).is_file():
        raise Refused("no-opening", f"{opening_path(proof)} is missing; it is exported with the receipt")
    opened = decode_json(read_small(opening_path(proof), "an opening file"), OpeningFile, "opening file")
    trust.extend("notary", decode(opened.transitions, list[Transition], "list of node set changes"))
    proved = trust.check_proof("notary", receipt)
    notarised = Notarised.verify(proved.leaf, trust.network)
    batch, accepted = notarised.batch, notarised.accepted
    try:
        check_inclusion(opened.opening.commitment(), opened.index, batch.count, opened.path, batch.root)
    except Unproved:
        raise Unproved("wrong-opening", "the opening file is not for a record of this receipt's batch") from None
    record = record_id(notarised.id, opened.index)
    if file is not None:
        _check_file(Path(file), opened.opening, record)
    bounds = Bounds.of(proved, accepted.after_ms)
    return Verified(
        record=record,
        order=batch.order,
        vehicle=accepted.vehicle,
        kind=batch.kind,
        description=Description.of(opened.opening),
        file_checked=file is not None,
        signed_after=bounds.signed_after,
        notarised=from_ms(proved.leaf.time_ms),
        signed_before=bounds.signed_before,
        cosigners=sorted(proved.cosigned.times_s),
        late=accepted.late.handed_in_by if accepted.late else None,
        conflicts_with=accepted.conflicts_with.hex() or None,
        network=trust.network.hex(),
    )


def _check_file(path: Path, opening: Opening, record: str) -> None:
    digest, size = hashlib.sha256(), 0
    with path.open("rb") as file:
        while size <= opening.size and (data := file.read(1 << 20)):
            digest.update(data)
            size += len(data)
    if size != opening.size or digest.digest() != opening.sha256:
        raise Unproved(
            "altered",
            f"{path} is not record {record}, which has {opening.size:,} bytes and SHA-256 {opening.sha256.hex()}",
        )
