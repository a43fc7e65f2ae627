"""What one voter may say to the other two, in the simulator. It may stall them, but must not crash them."""

from unittest.mock import Mock

from fuzz.packed import mutate  # noqa: F401
from wayseal_lab.sim.machine import Build
from wayseal_lab.sim.signatures import remembered_signatures
from wayseal_lab.sim.simulation import Simulation
from wayseal_lab.sim.world import World
from wayseal_node.replica.messages import PeerMessage
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import decode, encode

_Said = tuple[int, list[tuple[int, PeerMessage]]]
"""The liar, and each of its messages with the node that gets it."""


def _calm():
    sim = Simulation(World(1), 3, Build())
    sim.begin()
    return sim


def _overheard():
    """Real messages, in the state that each check starts from: a write, a read and a change of leader."""
    sim, heard = _calm(), []
    names = list(sim.machines)
    sim.network.drops = lambda sender, to, message: heard.append((names.index(sender), [(names.index(to), message)]))
    for name in names:
        sim.clients.write(name, 16)
        sim.clients.read(name)
    sim.world.run(200)
    leader = sim.leader()
    leader.step(leader.replica.raft.leading.hand_over, None)
    sim.world.run(200)
    return {(sender, said[0][0], type(said[0][1])): (sender, said) for sender, said in reversed(heard)}.values()


def check(data):
    try:
        liar, said = decode(data, _Said, "peer messages")
    except Refused:
        return
    with remembered_signatures():
        sim = _calm()
        names = list(sim.machines)
        # The referee's other rules hold only while nobody lies.
        sim.referee = Mock(
            era=sim.referee.era, committed=sim.referee.committed, check_receipt=sim.referee.check_receipt
        )
        for process in sim.processes():
            process.alarm = lambda *_, **__: None
        for to, message in said:
            if (to - liar) % len(names):
                sim.network.send(names[liar % len(names)], names[to % len(names)], message)
        sim.world.run(300)


def prepare(folder):
    return [encode(each) for each in _overheard()], check
