"""The simulator can fail: each classic bug, planted alone in the production code, breaks a rule in some seed."""

import inspect
import sys
import textwrap
from typing import NamedTuple

import pytest

from wayseal_consensus.leader import Leader
from wayseal_consensus.log import Log
from wayseal_consensus.raft import Raft
from wayseal_lab.sim.seeds import run_seed
from wayseal_node.replica.cosigning import Cosigning
from wayseal_node.replica.intake import Intake
from wayseal_node.replica.replica import Replica
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.journal import Journal
from wayseal_node.store.pledges import Pledges
from wayseal_node.store.reader import Reader

SEEDS = range(1, 3001)
LOST = {"durable", "log-kept", "leader-completeness", "state-machine-safety", "committed-kept"}


class Bug(NamedTuple):
    method: object
    right: str
    wrong: str
    rules: set[str]
    """Those that it should be seen to break."""


BUGS = {
    "acknowledging before the sync": Bug(
        Raft._on_append, "_send_when_synced(leader, Appended", "_send(leader, Appended", LOST
    ),
    "never syncing the journal": Bug(Journal.append, "self._file.sync()", "pass", LOST),
    "a leader counting its own unsynced log": Bug(Leader.advance_commit, "_log.synced", "_log.last_index", LOST),
    "forgetting a vote": Bug(
        ChainStore.write, "save(write.ballot)", "save(write.ballot._replace(vote=None))", {"vote-kept"}
    ),
    "never syncing the pledges": Bug(Pledges.save, "self._file.sync()", "pass", {"vote-kept", "signature-kept"}),
    "voting twice in a term": Bug(
        Raft._on_vote_request, " and self.ballot.vote in (None, sender)", "", {"one-vote", "election-safety"}
    ),
    "voting for a stale log": Bug(Raft._on_vote_request, "free and current", "free", LOST),
    "committing an earlier term's entry by count": Bug(
        Leader.advance_commit, "index >= self.first_index and ", "", LOST
    ),
    "taking half for a majority": Bug(Leader._quorum_value, "(len(values) - 1) // 2", "len(values) // 2", LOST),
    "appending without matching the previous term": Bug(
        Raft._on_append, "not log.has(previous)", "previous.index > log.last_index", LOST | {"log-matching"}
    ),
    "truncating the log for a stale append": Bug(Log.merge, " or self.term(index) == entry.term", "", LOST),
    "committing a follower's unmatched entries": Bug(
        Raft._on_append, "min(append.commit, self._matched)", "min(append.commit, log.last_index)", LOST
    ),
    "reading without asking a majority": Bug(
        Leader.confirm_reads,
        "self._quorum_value(self._round, lambda progress: progress.round)",
        "1 << 60",
        {"linearizable"},
    ),
    "reading before the term's first commit": Bug(
        Leader.confirm_reads, " or self._log.commit < self.first_index", "", {"linearizable"}
    ),
    "voting on a damaged log": Bug(ChainStore._recover, "ballot.amnesic or damage is not None", "False", LOST),
    "calling a repair done too soon": Bug(Raft._on_heartbeat, " and self._matched >= heartbeat.needed", "", LOST),
    "running a retried transaction again": Bug(Reader.position, "if position is None", "if True", {"exactly-once"}),
    "refusing by stale state": Bug(Intake._examined, "elif pending.state_is_current", "elif True", {"linearizable"}),
    "taking a block dated far ahead": Bug(Replica._check_entry, "> MAX_CLOCK_LEAD_MS", "> 1 << 60", {"clock"}),
    "publishing with a cosignature too few": Bug(
        Cosigning._publish_if_complete, ">= era.cosigners", ">= era.cosigners - 1", {"valid-receipt", "no-false-alarm"}
    ),
    "never sending lost entries again": Bug(Leader.tick, "self._probe_stalled()", "pass", {"progress"}),
}


def plant(monkeypatch, bug):
    source = textwrap.dedent(inspect.getsource(bug.method))
    assert source.count(bug.right) == 1, "the code has changed, so say anew where this bug goes"
    module, defined = sys.modules[bug.method.__module__], {}
    exec(source.replace(bug.right, bug.wrong), vars(module), defined)
    owner, name = bug.method.__qualname__.split(".")
    monkeypatch.setattr(getattr(module, owner), name, defined[name])


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_simulator_catches(bug, monkeypatch):
    plant(monkeypatch, bug)
    findings = (run_seed(seed).finding for seed in SEEDS)
    finding = next((each for each in findings if each and each.rule in bug.rules), None)
    assert finding, "no seed notices the bug"
    monkeypatch.undo()
    assert run_seed(finding.seed).finding is None
