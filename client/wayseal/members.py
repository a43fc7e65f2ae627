"""Enrolment and revocation."""

from wayseal.inputs import check_name, check_text
from wayseal.register import Register, fact_in
from wayseal_protocol.facts import Card, Identity, Member, MemberRole


class Members:
    def __init__(self, register: Register) -> None:
        self._register = register
        self._ledger = register.ledger

    async def enrol(self, card: Card, role: MemberRole, *, vin: str = "", plate: str = "") -> Member:
        """As an organisation's admin or, for a vehicle, a member of its platform. A vehicle needs a VIN and a plate."""
        vin, plate = check_text(vin.strip().upper(), "VIN", 32), check_text(plate.strip(), "plate", 32)
        return fact_in(await self._ledger.decide("members", "enrol", card, role, vin, plate), Member)

    async def revoke(self, name: str) -> Member:
        """For good. What the member recorded stays valid, and keys that it already holds cannot be taken back."""
        return fact_in(await self._ledger.decide("members", "revoke", check_name(name, "name")), Member)

    async def get(self, name: str) -> Member:
        return await self._register.member(name)

    async def with_role(self, role: MemberRole) -> list[Member]:
        return await self._register.rows(
            "members", "with_role", (role,), Member, lambda each: each.identity.role == role
        )

    async def me(self) -> Identity:
        return await self._ledger.view("key", "members", "me", shape=Identity)
