"""Orders: the agreement under which vehicles record, and the key that they seal to."""

import secrets
from collections.abc import Iterable

from wayseal.inputs import check_id, check_name, check_text
from wayseal.members import Members
from wayseal.register import Register, fact_in
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Order
from wayseal_protocol.keys import SEED_BYTES
from wayseal_protocol.limits import MAX_TERMS_CHARACTERS
from wayseal_protocol.parcel import Contents
from wayseal_protocol.sealing import Opener


def _names(vehicles: Iterable[str]) -> list[str]:
    return [check_name(name, "vehicle") for name in ([vehicles] if isinstance(vehicles, str) else vehicles)]


class Orders:
    def __init__(self, register: Register, members: Members) -> None:
        self._register = register
        self._members = members
        self._ledger = register.ledger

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
        return await self._register.order(order)

    async def mine(self) -> list[Order]:
        """Every order that this identity is party to."""
        return await self._register.rows("orders", "mine", (), Order, lambda _: True)

    async def terms(self, order: str) -> str:
        """Only the member who asked and the member who was asked can read them."""
        return (await self._register.open((await self.get(order)).terms_parcel)).terms or ""
