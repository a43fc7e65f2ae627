"""What the notary chain has heard from each vehicle."""

from collections.abc import Sequence
from typing import TypeVar

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import members, payloads, register, streams
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.facts import Member
from wayseal_protocol.fleet import Heard, HeardPage, PendingUpload
from wayseal_protocol.limits import PAGE_ROWS

T = TypeVar("T")

contract = Contract("fleet")

_PAGE_MEMBERS = 32

_uploads = Table("fleet", "upload", PendingUpload)
"""By vehicle and the id of the recording transaction. Some have since been stored."""


def is_pending(state: State, order: str, transaction: bytes) -> bool:
    upload = payloads.uploads.get(state, transaction)
    return bool(upload and upload.stored_at is None and not register.is_erased(state, order, transaction))


def _rows(state: State, table: Table[T], vehicle: str) -> list[T]:
    return [row for _, row in table.scan(state, (vehicle,), b"", PAGE_ROWS)]


def expect_upload(call: Call, vehicle: str, upload: PendingUpload, instead_of: Sequence[bytes]) -> None:
    """Also forgets a few that are done. Ids are random, so each call looks at other rows."""
    nearby = _uploads.scan(call.state, (vehicle,), encode_key((upload.batch,)), 8)
    done = [each.batch for _, each in nearby if not is_pending(call.state, each.order, each.batch)]
    for batch in (*done, *instead_of):
        _uploads.delete(call.state, vehicle, batch)
    _uploads.set(call.state, (vehicle, upload.batch), upload)


def _pending(state: State, vehicle: str) -> list[PendingUpload]:
    found: list[PendingUpload] = []
    cursor: bytes | None = b""
    while cursor is not None and len(found) < PAGE_ROWS:
        rows = _uploads.scan(state, (vehicle,), cursor, PAGE_ROWS)
        found += [each for _, each in rows if is_pending(state, each.order, each.batch)]
        cursor = register.next_cursor(rows)
    return found[:PAGE_ROWS]


def _heard(state: State, member: Member) -> Heard:
    name = member.identity.name
    return Heard(
        name,
        member.plate,
        member.identity.revoked,
        streams.seen.get(state, name),
        _pending(state, name),
        _rows(state, streams.gaps, name),
        _rows(state, streams.open_trips, name),
    )


@contract.view("notary")
def status(call: Call, cursor: bytes) -> HeardPage:
    call.signer.require_role("see a fleet's status", "platform", "admin", "regulator", "vehicle")
    rows = register.members.scan(call.state, (), cursor, _PAGE_MEMBERS)
    vehicles = [
        _heard(call.state, member)
        for _, member in rows
        if member.identity.role == "vehicle" and members.may_see(call, member.identity.name)
    ]
    return HeardPage(vehicles, rows[-1][0] + b"\x00" if len(rows) == _PAGE_MEMBERS else None)
