"""Proved reads of the key chain's register."""

from collections.abc import Callable
from typing import TypeVar

from wayseal.inputs import check_id, check_name
from wayseal.ledger import Ledger
from wayseal.transfers import Transfers
from wayseal_protocol.api import Find
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Unproved
from wayseal_protocol.facts import Access, Erasure, Hold, Member, Order, fact_of
from wayseal_protocol.parcel import Contents, open_parcel, seal_parcel
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import encode

F = TypeVar("F", Member, Order, Access, Erasure, Hold)


def fact_in(proved: Proved, kind: type[F]) -> F:
    fact = fact_of(proved.leaf.outcome)
    if not isinstance(fact, kind):
        raise Unproved("bad-answer", f"the receipt is not for the {kind.__name__.lower()} asked for")
    return fact


def _check(kind: type[F], is_wanted: Callable[[F], bool], count: int | None) -> Callable[[list[Proved]], None]:
    def check(leaves: list[Proved]) -> None:
        if count not in (None, len(leaves)) or not all(is_wanted(fact_in(leaf, kind)) for leaf in leaves):
            raise Unproved("bad-answer", "the receipt is not for what was asked")

    return check


class Register:
    """A receipt proves that a row once had its value. That it still has it is the word of two nodes."""

    def __init__(self, ledger: Ledger, transfers: Transfers) -> None:
        self.ledger = ledger
        self._transfers = transfers

    async def _get(self, contract: str, id: str, kind: type[F], is_wanted: Callable[[F], bool]) -> F:
        leaves, _ = await self.ledger.find(Find("key", contract, "get", encode((id,))), _check(kind, is_wanted, 1))
        return fact_in(leaves[0], kind)

    async def rows(
        self, contract: str, function: str, arguments: tuple[object, ...], kind: type[F], is_wanted: Callable[[F], bool]
    ) -> list[F]:
        pages = self.ledger.pages("key", contract, function, arguments, _check(kind, is_wanted, None))
        return [fact_in(leaf, kind) async for leaf in pages]

    async def member(self, name: str) -> Member:
        return await self._get("members", check_name(name, "name"), Member, lambda member: member.identity.name == name)

    async def order(self, id: str) -> Order:
        id = check_id(id, "an order")
        return await self._get("orders", id, Order, lambda order: order.id == id)

    async def access(self, id: str) -> Access:
        id = check_id(id, "a query")
        return await self._get("access", id, Access, lambda access: access.id == id)

    async def accesses(self, order: str) -> list[Access]:
        order = check_id(order, "an order")
        return await self.rows("access", "of_order", (order,), Access, lambda access: access.order == order)

    async def seal(self, contents: dict[str, Contents]) -> bytes:
        """A parcel for these members, each sealed to the key that their enrolment's receipt proves."""
        recipients = [(name, (await self.member(name)).sealing_key, each) for name, each in contents.items()]
        return seal_parcel(self.ledger.network, recipients)

    async def open(self, transaction: bytes) -> Contents:
        """This identity's part of the parcel that a transaction carries."""
        ledger = self.ledger
        ref = read_header((await ledger.lookup("key", transaction)).leaf.header).payload
        if ref is None:
            raise Unproved("bad-answer", "the transaction has no parcel")
        parcel = await self._transfers.read_whole("key", transaction, ref)
        return open_parcel(ledger.network, parcel, ledger.profile.name, ledger.profile.opener)
