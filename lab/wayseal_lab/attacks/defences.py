"""Each patch here turns one defence off, to show that the attack which it stops is a real one."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from wayseal import failover, keychain, ledger, stream
from wayseal.bundle import findings
from wayseal_contracts.builtin import access, accidents, deployments, evidence, payloads, register, streams, votes
from wayseal_lab.attacks.patches import Change, always, around, patch
from wayseal_node import audit
from wayseal_node.replica import intake, replica
from wayseal_node.replica.cosigning import Cosigning
from wayseal_node.replica.witness import Witness
from wayseal_node.server import door, shares
from wayseal_node.server.rates import Rates
from wayseal_node.server.standing import Standing
from wayseal_node.store.ledger import Ledger
from wayseal_protocol import accident, era, transaction
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.facts import Identity
from wayseal_protocol.keys import derive
from wayseal_protocol.note import split_note
from wayseal_protocol.payload import PayloadRef
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import Chain

_PLENTY = 1 << 40

Changes = Iterator[Change]


@patch
def signatures() -> Changes:
    yield always(transaction, "is_signed", True)


@patch
def payload_digests() -> Changes:
    yield always(PayloadRef, "names", True)


@patch
def network_and_chain() -> Changes:
    def as_it_claims(check: Any, signed: transaction.Transaction, *_: object, **keywords: bool) -> Any:
        header = transaction.read_header(signed.header)
        return check(signed, header.network, header.chain, **keywords)

    for module in (intake, replica):
        yield around(module, "check_transaction", as_it_claims)


@patch
def transaction_index() -> Changes:
    yield always(Ledger, "position")


@patch
def enrolment() -> Changes:
    def as_first_vehicle(identify: Any, state: Any, key: bytes) -> Any:
        vehicle = register.members.get(state, "vehicle-1")
        return identify(state, vehicle.identity.key if vehicle and not register.identities.get(state, key) else key)

    yield around(register, "identify", as_first_vehicle)


@patch
def revocation() -> Changes:
    yield around(register, "identify", lambda true, state, key: register.identities.get(state, key) or true(state, key))


@patch
def assignment() -> Changes:
    yield always(evidence, "_require_writer")


@patch
def stream_places() -> Changes:
    yield always(streams, "place", b"")


@patch
def gap_finding() -> Changes:
    yield always(findings, "find_gaps", [])


@patch
def parties_only() -> Changes:
    yield always(register, "is_party", True)


@patch
def key_for_each_batch() -> Changes:
    for module in (stream, keychain):
        yield module, "batch_key", lambda secret, *_: derive(secret, b"batch")


@patch
def holders_decide() -> Changes:
    yield access, "_load_to_decide", lambda call, id: register.accesses.get(call.state, id)


@patch
def one_vote_each() -> Changes:
    yield always(accidents._votes, "get")


@patch
def organisation_cap() -> Changes:
    yield accident, "ORGANISATION_CAP", _PLENTY


@patch
def roles() -> Changes:
    yield always(Identity, "require_role")


@patch
def gas() -> Changes:
    yield always(deployments, "_call_gas", _PLENTY)


@patch
def majority_approval() -> Changes:
    yield around(votes, "add_approval", lambda true, *arguments: (true(*arguments)[0], True))


@patch
def rate_limit() -> Changes:
    yield always(Rates, "spend")


@patch
def size_limit() -> Changes:
    yield transaction, "MAX_INLINE_BYTES", _PLENTY


@patch
def idle_limit() -> Changes:
    yield door, "MAX_IDLE", _PLENTY
    yield door, "IDLE_S", _PLENTY


@patch
def member_shares() -> Changes:
    yield shares, "MAX_SESSIONS", _PLENTY
    yield shares, "MAX_AT_ONCE", dict.fromkeys(shares.MAX_AT_ONCE, _PLENTY)


@patch
def peer_keys() -> Changes:
    yield around(Standing, "peer_with", lambda true, self, key: true(self, key) or [*self.peers().values()][-1])


@patch
def possible_terms() -> Changes:
    yield always(replica.Replica, "_can_exist", True)


@patch
def block_checks() -> Changes:
    yield always(replica.Replica, "_check_entry")


@patch
def block_and_payload_checks() -> Changes:
    yield from block_checks()
    yield always(Ledger, "wants_inline", False)


@patch
def block_clocks() -> Changes:
    yield replica, "MAX_CLOCK_LEAD_MS", _PLENTY


@patch
def own_roots() -> Changes:
    yield Witness, "_own_block", lambda self, note: self._block_at(split_note(note)[0].size)


@patch
def cosignature_checks() -> Changes:
    def take(self: Cosigning, sender: str, message: Any) -> None:
        if round := self._rounds.get(message.size):
            round.lines[sender] = message.line
            self._publish_if_complete(round)

    yield Cosigning, "_on_cosignature", take


@patch
def quorum_of_holders() -> Changes:
    def with_every_node(get: Any, state: Any, id: bytes) -> Any:
        upload = get(state, id)
        return upload and replace(upload, holders=("node-1", "node-2", "node-3"))

    yield around(payloads.uploads, "get", with_every_node)


@patch
def checked_refusals() -> Changes:
    def believe(receive: Any, self: intake.Intake, sender: str, message: Any) -> None:
        if pending := self._pending.get(getattr(message, "transaction", b"")):
            self._finish(pending, message.failure.error())
        else:
            receive(self, sender, message)

    yield around(intake.Intake, "receive", believe)


@patch
def watching_forwards() -> Changes:
    yield intake, "_MAX_SNUBS", _PLENTY


@patch
def ranges_of_node_sets() -> Changes:
    def any_that_signed(true: Any, trust: Trust, chain: Chain, note: bytes) -> Any:
        for each in trust.eras[chain]:
            with suppress(Unproved):
                each.check_note(note)
                return each
        return true(trust, chain, note)

    yield around(Trust, "era_of", any_that_signed)


@patch
def inclusion_proofs() -> Changes:
    yield always(era, "check_inclusion")


@patch
def second_opinions() -> Changes:
    async def as_given(self: ledger.Ledger, request: object, first: object, _: object) -> object:
        return first

    yield ledger.Ledger, "_confirm", as_given


@patch
def second_refusals() -> Changes:
    async def once(attempt: Any, self: failover.Failover, chain: Any, action: Any, **keywords: Any) -> Any:
        try:
            return await action(keywords.get("node") or self._first(chain))
        except Refused:
            raise
        except failover.NODE_FAILURES:
            return await attempt(self, chain, action, **keywords)

    yield around(failover.Failover, "attempt", once)


@patch
def audit_replay() -> Changes:
    for name in ("_compare", "_compare_whole"):
        yield always(audit._ChainAudit, name)


@patch
def audit_pledge() -> Changes:
    yield always(audit._ChainAudit, "_check_pledge")
