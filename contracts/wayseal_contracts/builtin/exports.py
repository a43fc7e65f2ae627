"""Exports: the custody log's record of who made a bundle, and what proves that bundle complete."""

from typing import Annotated

from msgspec import Meta

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import accidents, register, topics
from wayseal_contracts.call import Call
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page, Text
from wayseal_protocol.errors import Refused
from wayseal_protocol.export import Seal, Selection
from wayseal_protocol.keys import PublicKey
from wayseal_protocol.limits import PAGE_ROWS

contract = Contract("exports")

_unsealed = Table("exports", "unsealed", tuple[str, str])
"""By the id of the transaction that began an export: its exporter and its topic."""


@contract.export("notary")
def begin(call: Call, selection: Selection) -> str:
    call.signer.require_role("export a bundle", "regulator", "insurer", "platform", "enterprise")
    topics.require_reader(call.state, call.signer, selection.topic)
    if selection.since_ms > selection.until_ms:
        raise Refused("bad-scope", "the time window ends before it starts")
    _unsealed.set(call.state, (call.transaction,), (call.signer.name, selection.topic))
    call.link(selection.topic)
    return call.signer.name


@contract.export("notary")
def seal(call: Call, seal: Seal) -> None:
    """Only once, so that an export has one bundle."""
    exporter, topic = _unsealed.get(call.state, seal.export) or ("", "")
    if exporter != call.signer.name:
        raise Refused("unknown-export", f"{call.signer.name} has no unsealed export {seal.export.hex()}")
    _unsealed.delete(call.state, seal.export)
    call.link(topic)


def _took_part(call: Call, topic: str, vehicle: str) -> bool:
    kind, _, id = topic.partition(":")
    if kind == "accident":
        return accidents.took_part(call.state, id, vehicle)
    return kind == "order" and register.writers.get(call.state, id, vehicle) is not None


@contract.view("notary")
def enrolments(call: Call, topic: Text, keys: Annotated[list[PublicKey], Meta(max_length=PAGE_ROWS)]) -> Page:
    """The imports of the members with these keys. Of the vehicles, a topic's reader sees those that took part."""
    topics.require_reader(call.state, call.signer, topic)
    names = []
    for key in keys:
        identity = register.require(register.identities.get(call.state, key), "member", key.hex())
        if identity.role == "vehicle" and not _took_part(call, topic, identity.name):
            raise Refused("no-access", f"the key {key.hex()} is that of a vehicle with no part in {topic}")
        names.append(identity.name)
    return register.page_of(call.state, "member", names)
