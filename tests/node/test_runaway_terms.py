"""Found by fuzzing: one message with a very high term left honest nodes unable to elect, or to decode each other."""

import pytest

from wayseal_consensus.messages import HeartbeatReply, Invite
from wayseal_lab.sim.machine import Build
from wayseal_lab.sim.simulation import Simulation
from wayseal_lab.sim.world import START_MS, World
from wayseal_node.proposal import EPOCH_SHIFT
from wayseal_node.replica.host import TICK_MS


@pytest.mark.parametrize("say", [Invite, lambda term: HeartbeatReply(term, 1, 0)], ids=["invite", "reply"])
@pytest.mark.parametrize("term", [1 << 62, 1 << EPOCH_SHIFT, (1 << EPOCH_SHIFT) - 1, START_MS // TICK_MS])
def test_no_term_that_a_voter_announces_stops_the_chain(say, term):
    sim = Simulation(World(1), 3, Build())
    sim.begin()
    for name in ("n1", "n2"):
        sim.network.send("n3", name, say(term))
    sim.world.run(300)
    sim.settle()
    assert sim.leader().replica.raft.term < 1 << EPOCH_SHIFT
