"""Requests as they arrive, and calls of built-in contracts that a member has signed. A crash there stops every node."""

from contextlib import suppress

import msgspec

from fuzz.packed import mutate  # noqa: F401
from tests import accident_calls
from tests.chains import ROLES, Chains, signer
from wayseal_contracts import runtime
from wayseal_contracts.builtin import BUILT_IN, register
from wayseal_node.server.session import read_request
from wayseal_node.store.ledger import Offer
from wayseal_protocol.accident import Ballot
from wayseal_protocol.api import Submit
from wayseal_protocol.batch import Batch
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.export import Selection
from wayseal_protocol.facts import Scope
from wayseal_protocol.leaf import order_topic
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.transaction import check_transaction, read_header, sign_call, transaction_id
from wayseal_protocol.wire import Chain, decode, encode

_CALLERS = (*ROLES, "vehicle-1", "vehicle-2", "admin@platform", "admin@insurer", "node@node-1")
_FUNCTIONS = sorted((name, function) for name, contract in BUILT_IN.items() for function in contract.functions)
_Call = tuple[int, Chain, int, msgspec.Raw, bytes | None]
"""Who calls which function on which chain, with what arguments and payload."""


def _stage(chains):
    """Fill the ledgers, and return calls that would succeed next."""
    order, now_ms = chains.open_order(), chains.time_ms
    requested = chains.call("enterprise", "key", "orders.request", "platform", None, payload=b"terms")
    query = chains.call("insurer", "key", "access.request", order, "claim", None)
    accident = accident_calls.report(chains, "vehicle-1", orders=(order,))
    batch = Batch(order, "telemetry", bytes(32), 2, now_ms, now_ms + 1, bytes(16), 0, b"", 0, b"")
    chains.call("vehicle-1", "notary", "evidence.submit", batch, payload=b"sealed")
    unsent = chains.sign("vehicle-2", "notary", "evidence.submit", batch, payload=b"sealed")
    charter = msgspec.structs.replace(chains.genesis.charter, number=1, previous=chains.network)
    draft, admin = SignedCharter.draft(charter), signer("admin@platform")
    ballot = Ballot(accident.id, accident.cell, 10, {"vehicle-1": "speeding"}, bytes(32))
    return [
        ("platform", "key", "orders.assign", (order, [], ["vehicle-2"]), None),
        ("enterprise", "key", "orders.close", (requested,), None),
        ("platform", "key", "access.grant", (query, Scope("vehicle-1", 1, 2)), b"parcel"),
        ("platform", "key", "members.revoke", ("vehicle-2",), None),
        ("admin@platform", "key", "governance.propose", (draft.text, draft.sign(admin)), None),
        ("admin@platform", "key", "retention.propose_erasure", (order, None, "expired"), None),
        ("admin@platform", "key", "retention.hold", (order, "inquiry", True), None),
        ("platform", "notary", "evidence.hand_in", (unsent.header, unsent.signature), b"sealed"),
        ("platform", "notary", "evidence.query", (order, None, None, 0, MAX_TIME_MS, b""), None),
        ("platform", "notary", "topics.after", (order_topic(order), 0), None),
        ("platform", "notary", "exports.begin", (Selection(order_topic(order)),), None),
        ("platform", "notary", "fleet.status", (b"",), None),
        ("vehicle-2", "notary", "accidents.vote", (ballot,), b"sealed"),
        ("regulator", "notary", "accidents.close", (accident.id, True), None),
        ("regulator", "notary", "accidents.query", (None, None, 0, MAX_TIME_MS, b""), None),
    ]


def _recorded_calls(chains):
    names = {signer(name).public_key: name for name in _CALLERS}
    for chain, ledger in chains.ledgers.items():
        for height in range(1, ledger.tip.height + 1):
            header = read_header(ledger.transaction(ledger.block(height).first).header)
            if header.signer in names:
                function, payload = f"{header.contract}.{header.function}", header.payload and b"payload"
                yield names[header.signer], chain, function, msgspec.Raw(header.arguments), payload


def prepare(folder):
    chains = Chains(folder)
    calls = [*_stage(chains), *_recorded_calls(chains)]
    seeds = [
        encode((_CALLERS.index(who), chain, _FUNCTIONS.index(tuple(function.split("."))), arguments, payload))
        for who, chain, function, arguments, payload in calls
    ]
    seeds.append(encode(Submit("key", chains.sign("platform", "key", "members.revoke", "vehicle-1"))))
    keys = [signer(name) for name in _CALLERS]

    def try_out(chain, transaction):
        header = check_transaction(transaction, chains.network, chain)
        chains.ledgers[chain].try_out([Offer(transaction_id(transaction.header), transaction, header)], chains.time_ms)

    def check(data):
        with suppress(WaysealError):
            if isinstance(request := read_request(data), Submit):
                try_out(request.chain, request.transaction)
        with suppress(WaysealError):
            who, chain, function, arguments, payload = decode(data, _Call, "call")
            key, name, ledger = keys[who % len(keys)], _FUNCTIONS[function % len(_FUNCTIONS)], chains.ledgers[chain]
            if runtime.find_function(chain, *name).is_view:
                reader = register.identify(ledger.state(), key.public_key)
                runtime.view(ledger.state(), ledger.context(ledger.tip), reader, *name, bytes(arguments))
            else:
                try_out(chain, sign_call(key, chains.network, chain, *name, bytes(arguments), payload))

    return seeds, check
