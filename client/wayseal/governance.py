"""Changing the charter, as an organisation's admin."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from wayseal.inputs import check_id
from wayseal.parts import Parts
from wayseal.twin import Twin, blocking
from wayseal_protocol.amendment import Entry, amend, differences
from wayseal_protocol.charter import Charter, SignedCharter
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.wire import CHAINS, decode

_POLL_S = 0.05


@dataclass(frozen=True)
class Proposal:
    id: str
    changes: list[str]
    """Worked out here, from the text that an approval signs."""
    approvals: list[str]
    needed: int
    passed: bool


class Governance:
    def __init__(self, parts: Parts) -> None:
        self._ledger = parts.ledger
        self._trust = parts.ledger.trust

    async def _refresh(self) -> SignedCharter:
        """Learn the charter from a node that has just shown itself to be current."""
        ledger = self._ledger
        await ledger.view("key", "members", "me", shape=object)
        await ledger.failover.attempt("key", ledger.nodes.greet)
        return self._trust.signed_charter

    async def charter(self) -> Charter:
        return (await self._refresh()).charter

    def _describe(self, current: SignedCharter, proposal: SignedCharter, passed: bool = False) -> Proposal:
        old = current.charter
        return Proposal(
            proposal.id, differences(old, proposal.charter), proposal.approvers(old), old.majority(), passed
        )

    async def _open(self, current: SignedCharter) -> list[SignedCharter]:
        number = current.charter.number + 1
        proposals = await self._ledger.view("key", "governance", "proposals", number, shape=list[SignedCharter])
        return [each for each in proposals if each.charter.previous == current.digest]

    async def proposals(self) -> list[Proposal]:
        """Those that are open. When one passes, the others lapse."""
        current = await self._refresh()
        return [self._describe(current, proposal) for proposal in await self._open(current)]

    async def propose(
        self,
        add: Iterable[Entry] = (),
        *,
        remove_nodes: Iterable[str] = (),
        remove_organisations: Iterable[str] = (),
        limits: Mapping[str, int] | None = None,
    ) -> Proposal:
        """Counts as this organisation's approval. An added entry replaces one of the same name."""
        current = await self._refresh()
        draft = amend(current, add, remove_nodes, remove_organisations, limits)
        if not differences(current.charter, draft.charter):
            raise Refused("no-change", "the proposal changes nothing")
        return await self._sign(current, draft, "propose", draft.text)

    async def approve(self, proposal: str) -> Proposal:
        """If that passes it, returns once both chains run by the new charter."""
        id, current = check_id(proposal, "a proposal"), await self._refresh()
        for each in await self._open(current):
            if each.id == id:
                return await self._sign(current, each, "approve", each.charter.number, id)
        if any(era.nodes.charter.id == id for era in self._trust.eras["key"]):
            raise Refused("already-passed", f"proposal {id} has already passed")
        raise Refused("unknown-proposal", f"there is no open proposal {id}; it lapses when another passes")

    async def _sign(
        self, current: SignedCharter, proposal: SignedCharter, function: str, *arguments: object
    ) -> Proposal:
        ledger = self._ledger
        for chain, eras in self._trust.eras.items():
            if not set(eras[-1].nodes.voters) & set(proposal.charter.voting(chain)):
                raise Refused("no-voter", f"no present voter of the {chain} chain would remain; wait for a promotion")
        signature = proposal.sign(ledger.profile.signer)
        proved = await ledger.submit("key", ledger.sign("key", "governance", function, *arguments, signature))
        passed = decode(proved.leaf.outcome.result, bool, "result")
        if passed:
            await self._in_force(proposal.charter.number)
        organisation = ledger.profile.name.removeprefix("admin@")
        return self._describe(current, proposal.with_signature(organisation, signature), passed)

    async def _in_force(self, number: int) -> None:
        # Greetings need no identity, which matters when the charter has just replaced this admin's key.
        failover, node = self._ledger.failover, None
        deadline = time.monotonic() + failover.timeout_s
        for chain in CHAINS:
            while self._trust.eras[chain][-1].charter.number < number:
                if time.monotonic() > deadline:
                    raise Unavailable(
                        "timed-out", f"the proposal has passed, but the {chain} chain has not adopted it yet"
                    )
                await asyncio.sleep(_POLL_S)
                await failover.attempt(chain, self._ledger.nodes.greet, node=(node := failover.another(chain, node)))


class BlockingGovernance(Twin):
    charter = blocking(Governance.charter)
    proposals = blocking(Governance.proposals)
    propose = blocking(Governance.propose)
    approve = blocking(Governance.approve)
