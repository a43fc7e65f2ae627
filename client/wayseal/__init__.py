"""The Wayseal SDK: submit evidence, read it back, grant access to it, and check its receipts."""

from wayseal.accidents import Accident, Measurement, cell_at
from wayseal.blocking import BlockingClient, connect_blocking
from wayseal.bundle.findings import BundleFailed, Findings
from wayseal.bundle.verify import verify_bundle
from wayseal.client import Client, connect
from wayseal.contracts import CallReceipt, ContractEvent, DryRun, disclosure
from wayseal.governance import Proposal
from wayseal.profile import Profile
from wayseal.receipt import Receipt
from wayseal.recorder import Recorder, SpoolFull
from wayseal.records import Description, Record
from wayseal.verification import Verified, verify
from wayseal.writer import PartlySubmitted
from wayseal_protocol.deployment import Deployment
from wayseal_protocol.errors import Refused, Unavailable, Unproved, WaysealError
from wayseal_protocol.facts import Access, Card, Erasure, Hold, Member, Order, Scope
from wayseal_protocol.keys import Signer

__all__ = [
    "Access",
    "Accident",
    "BlockingClient",
    "BundleFailed",
    "CallReceipt",
    "Card",
    "Client",
    "ContractEvent",
    "Deployment",
    "Description",
    "DryRun",
    "Erasure",
    "Findings",
    "Hold",
    "Measurement",
    "Member",
    "Order",
    "PartlySubmitted",
    "Profile",
    "Proposal",
    "Receipt",
    "Record",
    "Recorder",
    "Refused",
    "Scope",
    "Signer",
    "SpoolFull",
    "Unavailable",
    "Unproved",
    "Verified",
    "WaysealError",
    "cell_at",
    "connect",
    "connect_blocking",
    "disclosure",
    "verify",
    "verify_bundle",
]
