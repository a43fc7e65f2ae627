"""The keys that this identity has been given, as a party to an order or by a grant."""

from dataclasses import dataclass, field

from wayseal.register import Register
from wayseal_protocol.batch import Front, Notarised, batch_key, capsule_context
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.sealing import Opener

_REMEMBERED_SECRETS = 1024


@dataclass
class _Held:
    opener: Opener | None = None
    batch_keys: dict[bytes, bytes] = field(default_factory=dict)
    parcels: set[bytes] = field(default_factory=set)


class Keychain:
    def __init__(self, register: Register) -> None:
        self._register = register
        self._name = register.ledger.profile.name
        self._orders: dict[str, _Held] = {}
        self._secrets: dict[tuple[str, bytes], bytes] = {}

    async def _collect(self, id: str) -> _Held:
        """Open any parcel for this identity that is new."""
        order, held = await self._register.order(id), self._orders.setdefault(id, _Held())
        if self._name in order.holders:
            parcels = [order.key_parcel]
        else:
            mine = [access for access in await self._register.accesses(id) if access.requester == self._name]
            parcels = [parcel for access in mine for parcel in access.parcels]
        for parcel in parcels:
            if parcel not in held.parcels:
                contents = await self._register.open(parcel)
                held.batch_keys.update(contents.batch_keys)
                if contents.order_seed:
                    opener = Opener(contents.order_seed)
                    if opener.public_key != order.public_key:
                        raise Unproved("wrong-key", f"the key that {self._name} was given is not that of order {id}")
                    held.opener = opener
                held.parcels.add(parcel)
        return held

    async def opener(self, order: str) -> Opener:
        held = self._orders.get(order)
        opener = (held and held.opener) or (await self._collect(order)).opener
        if opener is None:
            raise Refused("no-access", f"{self._name} does not hold the key of order {order}")
        return opener

    async def require(self, notarised: Notarised) -> None:
        """Make sure that `key_of` can answer for this batch."""
        order = notarised.batch.order
        held = self._orders.get(order)
        if held is None or not (held.opener or notarised.id in held.batch_keys):
            held = await self._collect(order)
        if not (held.opener or notarised.id in held.batch_keys):
            lack = "a grant that covers this record" if held.batch_keys else f"a key for order {order}"
            raise Refused("no-access", f"{self._name} does not have {lack}")

    def key_of(self, notarised: Notarised, front: Front) -> bytes:
        order = notarised.batch.order
        held = self._orders[order]
        if held.opener is None:
            return held.batch_keys[notarised.id]
        secret = self._secrets.get((order, front.capsule))
        if secret is None:
            if len(self._secrets) >= _REMEMBERED_SECRETS:
                self._secrets.clear()
            secret = held.opener.open_capsule(front.capsule, capsule_context(self._register.ledger.network, order))
            self._secrets[order, front.capsule] = secret
        return batch_key(secret, notarised.header.signer, notarised.header.nonce)
