"""Orders: the agreement under which vehicles record, and the key that they seal to."""

import asyncio
import secrets
from collections.abc import Iterable

from wayseal.inputs import check_id, check_name, check_text
from wayseal.known_orders import KnownOrders
from wayseal.members import Members
from wayseal.register import Register, fact_in
from wayseal_protocol.api import Find
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.facts import Order
from wayseal_protocol.fleet import is_standing
from wayseal_protocol.keys import SEED_BYTES
from wayseal_protocol.limits import MAX_ORDER_VEHICLES, MAX_TERMS_CHARACTERS
from wayseal_protocol.parcel import Contents
from wayseal_protocol.sealing import Opener
from wayseal_protocol.wire import encode


def _names(vehicles: Iterable[str]) -> list[str]:
    return [check_name(name, "vehicle") for name in ([vehicles] if isinstance(vehicles, str) else vehicles)]


class Orders:
    def __init__(self, register: Register, members: Members, known: KnownOrders | None = None) -> None:
        self._register = register
        self._members = members
        self._ledger = register.ledger
        self._known = known or KnownOrders(self._ledger.profile)

    async def _only_platform(self) -> str:
        names = [each.identity.name for each in await self._members.with_role("platform") if not each.identity.revoked]
        if len(names) != 1:
            raise Refused(
                "which-platform", f"name the platform member to ask; enrolled are: {', '.join(names) or 'none'}"
            )
        return names[0]

    async def request(self, terms: str = "", *, platform: str | None = None, own_key: bool = False) -> Order:
        """As an enterprise. With `own_key` it makes the order's key itself, and the platform cannot read or grant."""
        check_text(terms, "text of the terms", MAX_TERMS_CHARACTERS)
        (await self._members.me()).require_role("request an order", "enterprise")
        platform = platform or await self._only_platform()
        opener = Opener(secrets.token_bytes(SEED_BYTES)) if own_key else None
        mine = Contents(terms, opener.seed if opener else None)
        parcel = await self._register.seal({platform: Contents(terms), self._ledger.profile.name: mine})
        key = opener.public_key if opener else None
        return fact_in(await self._ledger.decide("orders", "request", platform, key, payload=parcel), Order)

    async def accept(self, order: str, vehicles: Iterable[str] = ()) -> Order:
        """As the platform. Unless the enterprise brought its own, this makes the order's key for both of them."""
        (await self._members.me()).require_role("accept an order", "platform")
        row, key, contents = await self.get(order), None, {}
        if not row.public_key:
            opener = Opener(secrets.token_bytes(SEED_BYTES))
            key = opener.public_key
            contents = dict.fromkeys((row.enterprise, self._ledger.profile.name), Contents(order_seed=opener.seed))
        parcel = await self._register.seal(contents)
        return fact_in(
            await self._ledger.decide("orders", "accept", row.id, key, _names(vehicles), payload=parcel), Order
        )

    async def assign(self, order: str, add: Iterable[str] = (), remove: Iterable[str] = ()) -> Order:
        id = check_id(order, "an order")
        return fact_in(await self._ledger.decide("orders", "assign", id, _names(add), _names(remove)), Order)

    async def close(self, order: str) -> Order:
        """No more evidence is taken. What there is stays readable, and can still be granted."""
        return fact_in(await self._ledger.decide("orders", "close", check_id(order, "an order")), Order)

    async def get(self, order: str) -> Order:
        """A vehicle also keeps the order's key and its receipt, so that it can record for the order offline."""
        id = check_id(order, "an order")

        def check(leaves: list[Proved]) -> None:
            if [fact_in(leaf, Order).id for leaf in leaves] != [id]:
                raise Unproved("bad-answer", "the receipt is not for what was asked")

        (proved,), _ = await self._ledger.find(Find("key", "orders", "get", encode((id,))), check)
        await asyncio.to_thread(self._known.keep, proved)
        return fact_in(proved, Order)

    async def assigned(self) -> list[Order]:
        """The open orders that this vehicle is assigned to. It keeps them, as with `get`."""
        name = self._ledger.profile.name

        def check(leaves: list[Proved]) -> None:
            if not all(name in fact_in(leaf, Order).vehicles for leaf in leaves):
                raise Unproved("bad-answer", "the receipt is for another vehicle's order")

        leaves = [leaf async for leaf in self._ledger.pages("key", "orders", "assigned", (), check)]
        await asyncio.to_thread(self._known.keep_assigned, leaves)
        return [fact_in(leaf, Order) for leaf in leaves]

    async def standing(self) -> list[Order]:
        """As a platform, put each of its active vehicles on a standing order, opening one if none has room.

        Returns the open standing orders. Calling it again changes nothing until more vehicles are enrolled.
        """
        me = await self._members.me()
        me.require_role("open a standing order", "platform")
        orders = [each for each in await self.mine() if is_standing(each) and each.status == "open"]
        orders = [each for each in orders if each.organisations[0] == me.organisation]
        fleet = {each.identity.name for each in await self._members.with_role("vehicle") if not each.identity.revoked}
        waiting = sorted(fleet.difference(*(each.vehicles for each in orders)))
        for at, order in enumerate(orders):
            if waiting and (room := MAX_ORDER_VEHICLES - len(order.vehicles)):
                orders[at], waiting = await self.assign(order.id, waiting[:room]), waiting[room:]
        while waiting or not orders:
            opener = Opener(secrets.token_bytes(SEED_BYTES))
            parcel = await self._register.seal({me.name: Contents("Standing order", opener.seed)})
            vehicles, waiting = waiting[:MAX_ORDER_VEHICLES], waiting[MAX_ORDER_VEHICLES:]
            opened = await self._ledger.decide("orders", "open_standing", opener.public_key, vehicles, payload=parcel)
            orders.append(fact_in(opened, Order))
        return orders

    async def mine(self) -> list[Order]:
        """Every order that this identity is party to."""
        return await self._register.rows("orders", "mine", (), Order, lambda _: True)

    async def terms(self, order: str) -> str:
        """Only the member who asked and the member who was asked can read them."""
        return (await self._register.open((await self.get(order)).terms_parcel)).terms or ""
