"""Payloads that are uploaded after their header: pending, until a quorum of nodes state that they have synced them."""

from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import nodes, register
from wayseal_contracts.call import Call
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.errors import Refused
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.wire import Hash, Wire

contract = Contract("payloads")


class Upload(Wire, frozen=True):
    order: str
    position: int
    """Of the header's leaf."""
    holders: tuple[str, ...] = ()
    stored_at: int | None = None
    """The position of the statement that completed the quorum."""


uploads = Table("payloads", "upload", Upload)
"""By the id of the transaction that names the payload."""


def require_not_erased(call: Call, order: str) -> None:
    if register.is_erased(call.state, order, call.transaction):
        raise Refused("erased", f"the payloads of order {order}, or this one, have been erased")


def expect(call: Call, order: str) -> None:
    """Every function that takes a payload for an order calls this."""
    require_not_erased(call, order)
    if call.payload and not call.payload.inline:
        uploads.set(call.state, (call.transaction,), Upload(order, call.position))


@contract.export("notary")
def attest(call: Call, transaction: Hash) -> None:
    """A node's statement that it has checked and synced a payload."""
    node = nodes.signing_host(call)
    upload = register.require(uploads.get(call.state, transaction), "payload", transaction.hex())
    if upload.stored_at is not None:
        raise Refused("already-stored", "the payload is stored")
    era = nodes.current_era(call.state, call.block)
    holders = tuple(sorted({*upload.holders, node}))
    call.emit("payloads", "held", upload.position)
    stored = len(set(holders) & set(era.nodes.voters)) >= era.cosigners
    if stored:
        call.emit("payloads", "stored", transaction)
        call.link(order_topic(upload.order))
    uploads.set(
        call.state, (transaction,), replace(upload, holders=holders, stored_at=call.position if stored else None)
    )


@contract.view("notary")
def stored(call: Call, transaction: Hash) -> Page:
    """The leaf that makes a payload stored, if there is one yet."""
    upload = register.require(uploads.get(call.state, transaction), "payload", transaction.hex())
    register.require_party(call.state, call.signer, upload.order)
    return Page([] if upload.stored_at is None else [upload.stored_at])
