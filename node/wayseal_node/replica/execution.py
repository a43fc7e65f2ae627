"""Feeds committed entries to the ledger, and keeps the event loop's view of how far it has come."""

from collections.abc import Callable

from wayseal_consensus.raft import Raft
from wayseal_node.proposal import EPOCH_SHIFT, Proposal, are_light
from wayseal_node.replica.host import Host
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.ledger import Applied

_JOB_WEIGHT = 4 << 20
"""Bounds how long a vote or an acknowledgement can wait behind execution."""


class Execution:
    def __init__(
        self, raft: Raft[Proposal], store: ChainStore, host: Host, on_applied: Callable[[list[Applied]], None]
    ) -> None:
        self._raft = raft
        self._store = store
        self._host = host
        self._on_applied = on_applied
        self.tip = store.ledger.tip
        self.era = store.ledger.current_era
        self.announcement = store.ledger.announcement
        self.queued_height = self.tip.height
        """Any job queued now will find the ledger at this height."""
        self._set_members()

    def _set_members(self) -> None:
        """A node that has heard of a later epoch must not lead its own, whose other nodes may be just as far behind."""
        self._epoch_heard = self._raft.term >> EPOCH_SHIFT
        voters = self.era.nodes.voters if self._epoch_heard <= self.era.nodes.epoch else ()
        self._raft.set_members(voters, [node.name for node in self.era.charter.hosts(self.era.chain)])

    def flush(self) -> None:
        if self._epoch_heard != self._raft.term >> EPOCH_SHIFT:
            self._set_members()
        log = self._raft.log
        # A leader can commit on its followers' disks alone, but its ledger must never point past its own journal.
        last = min(log.commit, log.synced)
        if self.queued_height == log.applied < last:
            entries = log.slice(log.applied + 1, last, _JOB_WEIGHT)
            self.queued_height += len(entries)
            light = are_light(self.era.chain, [each for entry in entries for each in entry.data.transactions])
            self._host.run(lambda: self._store.apply(entries), self._applied, light)

    def _applied(self, blocks: list[Applied]) -> None:
        # Only one such job runs at a time, so the ledger stands still while these are read.
        ledger = self._store.ledger
        self.tip, self.announcement = ledger.tip, ledger.announcement
        self._raft.applied(self.tip.height)
        if ledger.current_era.nodes.number != self.era.nodes.number:
            self.era = ledger.current_era
            self._set_members()
        self._on_applied(blocks)
