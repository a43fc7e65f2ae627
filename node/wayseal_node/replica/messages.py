"""What the replicas of one chain say to each other, beside Raft's messages."""

from wayseal_consensus import messages as raft
from wayseal_node.proposal import Proposal
from wayseal_protocol.api import Failure
from wayseal_protocol.transaction import Transaction
from wayseal_protocol.wire import Count, Hash, Wire


class Forward(Wire, frozen=True, tag=20):
    """Transactions for the leader. The sender sees the ones that are recorded in its own ledger."""

    transactions: list[Transaction]


class Declined(Wire, frozen=True, tag=21):
    transaction: Hash
    failure: Failure


class CosignRequest(Wire, frozen=True, tag=22):
    height: Count
    note: bytes
    """A checkpoint with the leader's signature as the log."""


class Cosignature(Wire, frozen=True, tag=23):
    size: Count
    line: bytes


class Published(Wire, frozen=True, tag=24):
    height: Count
    note: bytes
    """A checkpoint with all the signatures that a receipt needs."""


PeerMessage = (
    raft.VoteRequest
    | raft.VoteReply
    | raft.Append[Proposal]
    | raft.Appended
    | raft.Mismatch
    | raft.Heartbeat
    | raft.HeartbeatReply
    | raft.ReadRequest
    | raft.ReadReply
    | raft.Invite
    | Forward
    | Declined
    | CosignRequest
    | Cosignature
    | Published
)
"""For decoding."""

Message = raft.Message | Forward | Declined | CosignRequest | Cosignature | Published
