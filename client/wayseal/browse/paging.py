"""Pages, and cursors that fit in a link."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from typing import Generic, TypeVar

from wayseal.ledger import Ledger
from wayseal.register import F, fact_in
from wayseal_protocol.api import Find
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import decode, encode

T = TypeVar("T")


@dataclass(frozen=True)
class Paged(Generic[T]):
    rows: list[T]
    following: str | None
    """The cursor of the next page, if there may be one."""


def write_cursor(place: object) -> str:
    return urlsafe_b64encode(encode(place)).decode().rstrip("=")


def read_cursor(cursor: str, shape: type[T], start: T) -> T:
    try:
        return decode(urlsafe_b64decode(cursor + "=="), shape, "cursor") if cursor else start
    except (ValueError, Refused):
        raise Refused("bad-cursor", "that is not a place in this list; start again from its first page") from None


async def mine(ledger: Ledger, contract: str, kind: type[F], cursor: str = "") -> Paged[F]:
    """A page of the orders, or of the requests for access, that concern this identity."""
    request = Find("key", contract, "mine", encode((read_cursor(cursor, bytes, b""),)))
    leaves, following = await ledger.find(request, lambda leaves: [fact_in(leaf, kind) for leaf in leaves])
    return Paged([fact_in(leaf, kind) for leaf in leaves], write_cursor(following) if following else None)
