"""Both chains as a client sees them. Every leaf that comes out of here has had its receipt verified."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Raw

from wayseal.failover import NODE_FAILURES, Failover
from wayseal.nodes import Nodes
from wayseal.profile import Profile
from wayseal_protocol.api import ChainStatus, Find, Found, Lookup, Page, Request, Status, Submit, View
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.leaf import FACTS_TOPIC, Proof
from wayseal_protocol.limits import MAX_FRAME_BYTES, MIB, PAGE_ROWS
from wayseal_protocol.note import Checkpoint
from wayseal_protocol.transaction import Transaction, read_header, sign_call, transaction_id
from wayseal_protocol.wire import Chain, decode, encode

T = TypeVar("T")
U = TypeVar("U")


class _NewEra(Exception):
    """An answer is from a node set that the client has yet to learn of."""


def _anything(_: list[Proved]) -> None:
    pass


class _Answered(NamedTuple):
    node: str
    leaves: list[Proved]
    page: Page


def _covers(page: Page, other: Page) -> bool:
    """Whether `page` is `other`, but for any leaves that are newer than all of that one's."""
    newest = max(other.positions, default=-1)
    return page.cursor == other.cursor and [each for each in page.positions if each <= newest] == other.positions


class Ledger:
    def __init__(self, profile: Profile, timeout_s: float) -> None:
        self.profile = profile
        self.nodes = Nodes(profile)
        self.failover = Failover(self.nodes, timeout_s)
        self.trust = self.nodes.trust
        self.network = self.trust.network
        self.anchor = Checkpoint("", 0, b"")
        """The newest verified checkpoint of the notary chain."""

    async def ask(self, request: Request, shape: type[T], check: Callable[[T], U], *, node: str | None = None) -> U:
        """Ask nodes until one's answer has that shape and passes `check`."""
        encoded = Raw(encode(request))
        if len(encoded) > MAX_FRAME_BYTES - 2 * MIB:
            raise Refused("too-large", f"the request has {len(encoded):,} bytes, more than any transaction may")
        return await self.failover.attempt(request.chain, partial(self._ask, request, encoded, shape, check), node=node)

    async def _ask(self, request: Request, encoded: Raw, shape: type[T], check: Callable[[T], U], node: str) -> U:
        connection = self.nodes.connected(node) or await self.nodes.connect(node)
        answer = await connection.ask(encoded, isinstance(request, Find) and request.wait_topic is not None)
        if answer.failure:
            raise answer.failure.error()
        if answer.leader and answer.leader != node:
            self.failover.hint(request.chain, answer.leader)
        for may_learn in (True, False):
            try:
                return check(decode(answer.value, shape, "answer"))
            except Refused as error:
                raise Unproved("bad-answer", error.message) from None
            except _NewEra:
                if may_learn:
                    await self.nodes.greet(node)
        raise Unavailable("unknown-era", "the node has not proved the node set that it speaks of")

    def _verify(self, chain: Chain, proof: Proof) -> Proved:
        if proof.era >= len(self.trust.eras[chain]):
            raise _NewEra
        proved = self.trust.check_proof(chain, proof)
        if chain == "notary" and proved.cosigned.checkpoint.size > self.anchor.size:
            self.anchor = proved.cosigned.checkpoint
        return proved

    def sign(
        self, chain: Chain, contract: str, function: str, *arguments: object, payload: bytes | None = None
    ) -> Transaction:
        return sign_call(self.profile.signer, self.network, chain, contract, function, encode(arguments), payload)

    async def submit(self, chain: Chain, transaction: Transaction, *, node: str | None = None) -> Proved:
        """Record a signed transaction, or get its receipt if it has been. Raises `Refused` if the call failed."""

        def check(proof: Proof) -> Proved:
            proved = self._verify(chain, proof)
            if proved.leaf.header != transaction.header:
                raise Unproved("bad-answer", "the receipt is for another transaction")
            return proved

        try:
            proved = await self.ask(Submit(chain, transaction), Proof, check, node=node)
        except Unavailable as error:
            id = transaction_id(transaction.header).hex()
            raise Unavailable(error.code, f"{error}; transaction {id} may yet be recorded") from None
        if code := proved.leaf.outcome.error:
            raise Refused(code, f"the chain recorded the call as failed: {code}")
        return proved

    async def decide(self, contract: str, function: str, *arguments: object, payload: bytes | None = None) -> Proved:
        """Call the key chain, and return once the notary chain holds the fact too."""
        proved = await self.submit("key", self.sign("key", contract, function, *arguments, payload=payload))
        if link := proved.leaf.outcome.link(FACTS_TOPIC):

            def check(found: list[Proved]) -> None:
                for each in found:
                    if (
                        each.leaf.outcome.link(FACTS_TOPIC) is None
                        or proved.proof.leaf not in read_header(each.leaf.header).arguments
                    ):
                        raise Unproved("bad-answer", "the receipt is for the import of another fact")

            request = Find("notary", "imports", "of_fact", encode((link.count,)), FACTS_TOPIC)
            await self.wait_for(
                request, check, "the key chain has recorded the call, but the notary chain lacks it yet"
            )
        return proved

    async def wait_for(self, request: Find, check: Callable[[list[Proved]], object], lack: str) -> Proved:
        deadline = time.monotonic() + self.failover.timeout_s
        while time.monotonic() < deadline:
            try:
                found, _ = await self.find(request, check)
            except Unavailable as error:
                raise Unavailable(error.code, f"{lack}: {error}") from None
            if found:
                return found[0]
        raise Unavailable("timed-out", lack)

    async def lookup(self, chain: Chain, transaction: bytes) -> Proved:
        def check(proof: Proof) -> Proved:
            proved = self._verify(chain, proof)
            if transaction_id(proved.leaf.header) != transaction:
                raise Unproved("bad-answer", "the receipt is for another transaction")
            return proved

        return await self.ask(Lookup(chain, transaction), Proof, check)

    async def find(
        self, request: Find, check: Callable[[list[Proved]], object] = _anything, *, node: str | None = None
    ) -> tuple[list[Proved], bytes | None]:
        """One page. `check` says whether the leaves, which are proved, are also the ones asked for.

        No receipt shows that a page is whole or current. Unless the request waits for news, a second node must agree.
        """
        encoded = Raw(encode(request))

        def verify(node: str, found: Found) -> _Answered:
            leaves = [self._verify(request.chain, proof) for proof in found.proofs]
            check(leaves)
            return _Answered(node, leaves, Page([proof.position for proof in found.proofs], found.cursor))

        async def find_at(node: str) -> _Answered:
            return await self._ask(request, encoded, Found, partial(verify, node), node)

        answered = await self.failover.attempt(request.chain, find_at, node=node)
        if request.wait_topic is None:
            answered = await self._confirm(request, answered, find_at)
        return answered.leaves, answered.page.cursor

    async def _confirm(
        self, request: Find, first: _Answered, find_at: Callable[[str], Awaitable[_Answered]]
    ) -> _Answered:
        """An answer that covers another node's. If writes keep them apart, or no other answers, the newest."""
        view, answers = View(request.chain, request.contract, request.function, request.arguments), [first]
        for node in self.failover.second_opinions(request.chain, [first.node]):
            try:
                page = await self._ask(view, Raw(encode(view)), bytes, lambda data: decode(data, Page, "page"), node)
                if confirmed := [each for each in answers if _covers(each.page, page)]:
                    return confirmed[-1]
                answer = await find_at(node)
            except (Refused, *NODE_FAILURES):
                self.failover.avoid(node)
                continue
            if any(_covers(answer.page, each.page) for each in answers):
                return answer
            answers.append(answer)
        return max(answers, key=lambda each: max(each.page.positions, default=-1))

    async def pages(
        self,
        chain: Chain,
        contract: str,
        function: str,
        arguments: tuple[object, ...],
        check: Callable[[list[Proved]], object],
    ) -> AsyncIterator[Proved]:
        """All the leaves of a view whose last argument is a cursor."""
        cursor: bytes | None = b""
        while cursor is not None:
            leaves, cursor = await self.find(Find(chain, contract, function, encode((*arguments, cursor))), check)
            for leaf in leaves:
                yield leaf

    async def follow(
        self, chain: Chain, topic: str, count: int = 0, *, wait: bool = True
    ) -> AsyncIterator[tuple[int, Proved]]:
        """A topic's leaves after its first `count`, each with its number. Their links prove that none is skipped.

        With `wait` it never ends, and outlasts any outage.
        """
        previous: bytes | None = None
        node = None

        def check(leaves: list[Proved]) -> None:
            last = previous
            for number, proved in enumerate(leaves, count + 1):
                link = proved.leaf.outcome.link(topic)
                if link is None or link.count != number or last not in (None, link.previous):
                    raise Unproved("gap", f"the node left out or changed entry {number} of {topic}")
                last = proved.leaf_hash

        while True:
            request = Find(chain, "topics", "after", encode((topic, count)), topic if wait else None)
            try:
                leaves, _ = await self.find(request, check, node=node)
            except Unavailable:
                if not wait:
                    raise
                continue
            # Silence cannot be proved, so after it another node is asked.
            node = None if leaves else self.failover.another(chain, node)
            for proved in leaves:
                count, previous = count + 1, proved.leaf_hash
                yield count, proved
            if not wait and len(leaves) < PAGE_ROWS:
                return

    async def view(self, chain: Chain, contract: str, function: str, *arguments: object, shape: type[T]) -> T:
        """One node's word: nothing proves it."""
        request = View(chain, contract, function, encode(arguments))
        return await self.ask(request, bytes, lambda result: decode(result, shape, "result"))

    async def ask_only(self, node: str, request: Request, shape: type[T]) -> T:
        """That node's own word, with no failover."""
        return await self._ask(request, Raw(encode(request)), shape, lambda answer: answer, node)

    async def status(self, chain: Chain, node: str) -> ChainStatus:
        return await self.ask_only(node, Status(chain), ChainStatus)

    async def refresh_anchor(self) -> None:
        def check(status: ChainStatus) -> None:
            with suppress(Unproved):
                if status.checkpoint:
                    checkpoint = self.trust.era_of("notary", status.checkpoint).check_note(status.checkpoint).checkpoint
                    self.anchor = max(self.anchor, checkpoint, key=lambda each: each.size)

        await self.ask(Status("notary"), ChainStatus, check)
