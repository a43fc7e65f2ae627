"""The key chain's register. A fact is the whole new value of one row, so one receipt proves the row."""

from typing import Annotated, Literal

from msgspec import Meta

from wayseal_protocol.charter import OrganisationRole
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import PublicKey, Signature, Signer, is_signed
from wayseal_protocol.leaf import Outcome
from wayseal_protocol.limits import MAX_TIME_MS
from wayseal_protocol.sealing import SealingKey
from wayseal_protocol.wire import Name, TimeMs, Wire, encode

MemberRole = OrganisationRole | Literal["vehicle", "server"]
Role = MemberRole | Literal["admin", "node"]


class Card(Wire, frozen=True):
    """The public half of a new identity. Its own signature keeps anyone from enrolling a key that is not theirs."""

    name: Name
    key: PublicKey
    sealing_key: SealingKey
    signature: Signature

    @classmethod
    def sign(cls, network: bytes, name: str, signer: Signer, sealing_key: bytes) -> "Card":
        return cls(name, signer.public_key, sealing_key, signer.sign(_card_message(network, name, sealing_key)))

    def is_signed(self, network: bytes) -> bool:
        return is_signed(self.key, _card_message(network, self.name, self.sealing_key), self.signature)


def _card_message(network: bytes, name: str, sealing_key: bytes) -> bytes:
    return b"wayseal/card\n" + encode((network, name, sealing_key))


class Identity(Wire, frozen=True):
    """Whoever signs a transaction or a request."""

    name: str
    """A member's name, `admin@ORGANISATION` or `node@NODE`."""
    organisation: str
    role: Role
    key: bytes
    revoked: bool = False

    def require_role(self, action: str, *roles: Role) -> None:
        if self.role not in roles:
            raise Refused(
                "not-allowed", f"{self.name} has the role {self.role}; to {action} takes {' or '.join(roles)}"
            )


class Member(Wire, frozen=True, tag="member"):
    identity: Identity
    sealing_key: bytes
    vin: str
    plate: str


class Order(Wire, frozen=True, tag="order"):
    id: str
    enterprise: str
    platform: str
    """The members who asked and who was asked."""
    organisations: tuple[str, str]
    status: Literal["requested", "open", "closed"]
    vehicles: tuple[str, ...]
    public_key: bytes
    """What vehicles seal to. Empty until the order has a key."""
    holders: tuple[str, ...]
    """The members who were given the order's key when it was made."""
    terms_parcel: bytes
    key_parcel: bytes
    """The ids of the transactions whose payloads hold the terms and the key."""


class Scope(Wire, frozen=True):
    """Narrows a grant to the batches of one vehicle, or that lie wholly within a time window, or both."""

    vehicle: Name | None = None
    since_ms: TimeMs = 0
    until_ms: TimeMs = MAX_TIME_MS

    def covers(self, vehicle: str, start_ms: int, end_ms: int) -> bool:
        return self.vehicle in (None, vehicle) and self.since_ms <= start_ms and end_ms <= self.until_ms

    def within(self, other: "Scope") -> bool:
        return (
            other.vehicle in (None, self.vehicle) and other.since_ms <= self.since_ms <= self.until_ms <= other.until_ms
        )


MAX_REASON_CHARACTERS = 2000
Reason = Annotated[str, Meta(max_length=MAX_REASON_CHARACTERS)]


class Access(Wire, frozen=True, tag="access"):
    """A request for an order's evidence, and its answer."""

    id: str
    order: str
    requester: str
    reason: str
    scope: Scope | None
    """What was asked for, then what was granted. None is the whole order."""
    status: Literal["requested", "granted", "refused"]
    decided_by: str
    answer: str
    """Why it was refused."""
    parcels: tuple[bytes, ...]
    """The ids of the transactions whose payloads hold the granted keys."""


class Erasure(Wire, frozen=True, tag="erasure"):
    id: str
    order: str
    batch: bytes
    """The id of one batch, or empty for every payload of the order."""
    reason: str
    approvals: tuple[str, ...]
    status: Literal["proposed", "erased"]


class Hold(Wire, frozen=True, tag="hold"):
    """One organisation's legal hold. While it is active, nothing of the order can be erased."""

    order: str
    organisation: str
    reason: str
    active: bool


Fact = Member | Order | Access | Erasure | Hold


def fact_of(outcome: Outcome) -> Fact | None:
    return outcome.event("register", "fact", Fact)  # type: ignore[arg-type]
