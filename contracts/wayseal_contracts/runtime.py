"""Runs transactions and views against a chain's state."""

from wayseal_contracts.abi import Function
from wayseal_contracts.builtin import BUILT_IN, deployments, nodes, register, topics
from wayseal_contracts.call import Block, Call
from wayseal_contracts.state import State
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.errors import Refused, Unavailable, Unproved, WaysealError
from wayseal_protocol.facts import Identity
from wayseal_protocol.leaf import Outcome, TransactionLeaf
from wayseal_protocol.limits import MAX_CALL_BYTES
from wayseal_protocol.merkle import leaf_hash
from wayseal_protocol.transaction import Header, Transaction
from wayseal_protocol.wire import Chain, encode

_NO_RESULT = encode(None)
_OWN_ERRORS = (Refused, Unavailable, Unproved)
"""Only these are a call's own. Any other, such as damage to the store, is this host's and must stop it."""


def write_genesis(state: State, genesis: SignedCharter, chain: Chain) -> None:
    nodes.install_genesis(state, genesis, chain)


def find_function(chain: Chain, contract: str, name: str) -> Function:
    function = BUILT_IN[contract].functions.get(name) if contract in BUILT_IN else None
    if function is None or chain not in function.chains:
        raise Refused("unknown-function", f"the {chain} chain has no function {contract}.{name[:64]}")
    return function


def _find_any_function(state: State, chain: Chain, contract: str, name: str) -> Function:
    """A built-in's, or a member's contract's."""
    if contract not in BUILT_IN and (function := deployments.find_function(state, contract, name)):
        return function
    return find_function(chain, contract, name)


def _called(call: Call, transaction: Transaction, header: Header) -> Function:
    state = call.state
    if (size := len(transaction.header)) > MAX_CALL_BYTES and call.signer.role != "node":
        raise Refused("too-large", f"the header has {size:,} bytes; the limit is {MAX_CALL_BYTES:,}")
    function = _find_any_function(state, call.block.chain, header.contract, header.function)
    if function.is_view:
        raise Refused("is-view", f"{header.contract}.{header.function} only reads, so it takes no transaction")
    payload = header.payload
    if (payload is None) != (function.payload == "none") or (
        payload and function.payload == "inline" and not payload.inline
    ):
        wanted = {"none": "no payload", "inline": "an inline payload", "any": "a payload"}[function.payload]
        raise Refused("bad-payload", f"{header.contract}.{header.function} takes {wanted}")
    return function


def _run(call: Call, transaction: Transaction, header: Header) -> Outcome:
    state, result = call.state, _called(call, transaction, header).invoke(call, header.arguments)
    links = tuple([topics.next_link(state, topic) for topic in call.topics])
    return Outcome("", result, tuple(call.events), links, call.gas)


def execute(
    state: State, block: Block, transaction: Transaction, header: Header, id: bytes, position: int
) -> tuple[Outcome, bytes, bytes, WaysealError | None]:
    """Run a transaction whose signature has been checked.

    Returns its outcome, its leaf, the leaf's hash and, if it failed and so changed nothing, the reason.
    """
    savepoint = state.savepoint()
    failure: WaysealError | None = None
    call = None
    try:
        call = Call(state, block, register.identify(state, header.signer), id, position, header.payload)
        outcome = _run(call, transaction, header)
    except _OWN_ERRORS as error:
        state.roll_back(savepoint)
        outcome, failure = Outcome(error.code, _NO_RESULT, (), (), call.gas if call else 0), error
    leaf = encode(TransactionLeaf(transaction.header, transaction.signature, block.height, block.time_ms, outcome))
    digest = leaf_hash(leaf)
    for link in outcome.links:
        topics.append(state, link, position, digest)
    return outcome, leaf, digest, failure


def try_out(
    state: State, block: Block, transaction: Transaction, header: Header, id: bytes, position: int
) -> tuple[int, WaysealError | None]:
    """The gas that `execute` would use, and why it would fail. A function that has a `check` is not run."""
    builtin = BUILT_IN[header.contract].functions.get(header.function) if header.contract in BUILT_IN else None
    if builtin is None or builtin.check is None:
        outcome, _, _, failure = execute(state, block, transaction, header, id, position)
        return outcome.gas, failure
    try:
        call = Call(state, block, register.identify(state, header.signer), id, position, header.payload)
        _called(call, transaction, header)
        builtin.check(call, header.arguments)
    except _OWN_ERRORS as error:
        return 0, error
    return 0, None


def view(state: State, block: Block, reader: Identity, contract: str, name: str, arguments: bytes) -> bytes:
    function = _find_any_function(state, block.chain, contract, name)
    if not function.is_view:
        raise Refused("not-a-view", f"{contract}.{name} writes, so it needs a transaction")
    return function.invoke(Call(state, block, reader), arguments)
