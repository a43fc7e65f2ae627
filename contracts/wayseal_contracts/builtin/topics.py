"""The chains of leaves about one topic, and who may read them."""

from collections.abc import Callable

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import register
from wayseal_contracts.call import Call
from wayseal_contracts.keycode import encode_key
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page, Text
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Identity
from wayseal_protocol.leaf import Link
from wayseal_protocol.limits import PAGE_ROWS
from wayseal_protocol.wire import Count

contract = Contract("topics")

_heads = Table("topics", "head", tuple[int, bytes])
"""By topic: how many leaves it has, and the last one's hash."""
positions = Table("topics", "leaf", int)
"""By topic and count."""


READERS: dict[str, Callable[[State, Identity, str], None]] = {"order": register.require_party}
"""By what a topic's name has before its colon: the check that refuses anyone who may not read the rest."""


def next_link(state: State, topic: str) -> Link:
    count, previous = _heads.get(state, topic) or (0, b"")
    return Link(topic, count + 1, previous)


def append(state: State, link: Link, position: int, leaf_hash: bytes) -> None:
    _heads.set(state, (link.topic,), (link.count, leaf_hash))
    positions.set(state, (link.topic, link.count), position)


def require_reader(state: State, reader: Identity, topic: str) -> None:
    kind, _, id = topic.partition(":")
    if kind in READERS:
        READERS[kind](state, reader, id)
    elif reader.role != "node":
        raise Refused("no-access", f"{reader.name} may not read {topic}")


@contract.view("key", "notary")
def after(call: Call, topic: Text, count: Count) -> Page:
    """The topic's leaves that follow its first `count`."""
    require_reader(call.state, call.signer, topic)
    return Page([at for _, at in positions.scan(call.state, (topic,), encode_key((count + 1,)), PAGE_ROWS)])


@contract.view("key", "notary")
def length(call: Call, topic: Text) -> int:
    require_reader(call.state, call.signer, topic)
    return next_link(call.state, topic).count - 1


@contract.view("key", "notary")
def between(call: Call, start: Count, stop: Count) -> Page:
    """Every transaction in a range of at most a page of leaves. Admins' organisations hold every header anyway."""
    call.signer.require_role("list a chain's transactions", "admin")
    return Page(call.block.transactions_in(start, max(start, min(stop, start + PAGE_ROWS))))
