"""Raft nodes with nothing around them, moved by hand: a test says who times out, whose disk syncs and who hears."""

from collections import deque

from wayseal_consensus.log import Log
from wayseal_consensus.messages import Mark
from wayseal_consensus.raft import Raft
from wayseal_consensus.state import Ballot, Settings


class Node:
    def __init__(self, name, group):
        self.name, self._group = name, group
        self.ballot, self.disk = Ballot(), []
        self.is_syncing = True
        self.restart()

    def restart(self, lose=0):
        """From its disk, less the last `lose` entries."""
        del self.disk[len(self.disk) - lose :]
        self.ballot = self.ballot._replace(life=self.ballot.life + 1, amnesic=self.ballot.amnesic or lose > 0)
        self.applied, self.reads = [], []
        log = Log(Mark(0, 0), self.disk, 0)
        self.raft = Raft(self.name, self.ballot, log, self._group.settings, max, lambda: None)
        self.raft.set_members(self._group.voters, self._group.learners)

    def work(self):
        """Returns whether anything changed."""
        raft, log = self.raft, self.raft.log
        for peer, first in raft.flush():
            raft.leading.loaded(peer, first, self.applied[first - 1 :])
        self.reads += raft.take_reads()
        if write := self.is_syncing and raft.take_write():
            if write.entries:
                self.disk[write.first - 1 :] = write.entries
            self.ballot = write.ballot or self.ballot
            raft.written(write)
        if applies := log.applied < (last := min(log.commit, log.synced)):
            self.applied += log.slice(log.applied + 1, last, float("inf"))
            raft.applied(last)
        messages = raft.take_messages()
        self._group.in_flight += [(self.name, peer, message) for peer, message in messages]
        return bool(write or applies or messages)

    @property
    def values(self):
        return [entry.data for entry in self.applied if entry.data]


class Group:
    """Each node's name is one letter."""

    def __init__(self, voters, learners="", **settings):
        self.voters, self.learners, self.settings = voters, learners, Settings(**settings)
        self.in_flight = deque()
        self.delivered = []
        self.nodes = {name: Node(name, self) for name in voters + learners}
        self.connect(voters + learners)

    def __iter__(self):
        return iter(self.nodes.values())

    def connect(self, *islands, unless=lambda message: False):
        """From now on a message arrives only within one of the islands."""
        self._islands, self._unless = islands, unless

    def run(self):
        """Until nothing is left to do. No time passes."""
        while sum(node.work() for node in self) or self.in_flight:
            while self.in_flight:
                sender, recipient, message = self.in_flight.popleft()
                if not self._unless(message) and any({sender, recipient} <= set(each) for each in self._islands):
                    self.delivered.append((sender, recipient, message))
                    self.nodes[recipient].raft.receive(sender, message)

    def tick(self, *nodes, times=1):
        for _ in range(times):
            for node in nodes:
                node.raft.tick()
            self.run()

    def beat(self, leader):
        self.tick(leader, times=2 * self.settings.heartbeat_ticks)

    def time_out(self, node):
        """Let the node's longest wait pass, or as much of it as it takes to lead."""
        for _ in range(self.settings.haste_ticks * 9 + self.settings.election_ticks):
            if not node.raft.leading:
                self.tick(node)

    def elect(self, node):
        """The other nodes have given up on their leader, and this one is the first to stand."""
        for each in self:
            each.raft.suspect(each.raft.leader)
        self.time_out(node)
        assert node.raft.leading

    def propose(self, leader, *values):
        for value in values:
            leader.raft.propose(value, 1)
        self.run()

    def set_members(self, voters, learners=""):
        self.voters, self.learners = voters, learners
        for node in self:
            node.raft.set_members(voters, learners)
        self.run()
