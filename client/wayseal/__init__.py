"""The Wayseal SDK: submit evidence, read it back, grant access to it, and check its receipts."""

from wayseal.blocking import BlockingClient, connect_blocking
from wayseal.client import Client, connect
from wayseal.profile import Profile
from wayseal.receipt import Receipt
from wayseal.records import Description, Record
from wayseal.verification import Verified, verify
from wayseal.writer import PartlySubmitted
from wayseal_protocol.errors import Refused, Unavailable, Unproved, WaysealError
from wayseal_protocol.facts import Access, Card, Member, Order, Scope
from wayseal_protocol.keys import Signer

__all__ = [
    "Access",
    "BlockingClient",
    "Card",
    "Client",
    "Description",
    "Member",
    "Order",
    "PartlySubmitted",
    "Profile",
    "Receipt",
    "Record",
    "Refused",
    "Scope",
    "Signer",
    "Unavailable",
    "Unproved",
    "Verified",
    "WaysealError",
    "connect",
    "connect_blocking",
    "verify",
]
