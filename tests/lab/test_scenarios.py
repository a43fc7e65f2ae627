"""Faults that other systems shipped, and some that this one had, each staged on the simulator.

The referee checks every rule throughout. `settle` then heals the network and requires that every node ends with
every acknowledged write. Each test also asserts that it reached its fault.
"""

import pytest

from wayseal_consensus.messages import Append, Heartbeat, HeartbeatReply
from wayseal_consensus.state import Settings
from wayseal_lab.sim import cast
from wayseal_lab.sim.disk import Drive
from wayseal_lab.sim.machine import Build
from wayseal_lab.sim.network import Weather
from wayseal_lab.sim.simulation import Simulation
from wayseal_lab.sim.world import World
from wayseal_node.proposal import EPOCH_SHIFT
from wayseal_node.store.epoch import begin_epoch
from wayseal_protocol.amendment import amend
from wayseal_protocol.charter import RecoveryPoint
from wayseal_protocol.era import Recovery
from wayseal_protocol.wire import CHAINS


class Stage(Simulation):
    """A calm network with the product's own timeouts, led by n1."""

    def __init__(self, nodes, seed=1, **settings):
        super().__init__(World(seed, print), nodes, Build(Settings(**settings)))
        self.reached = self.world.reached
        self.begin()
        self.make_leader("n1")

    def __getitem__(self, name):
        return self.machines[name]

    def raft(self, name):
        return self[name].process.replica.raft

    def is_led_by(self, *names):
        leader = self.leader()
        return leader and leader.name in names and leader.replica.raft.accepts_proposals

    def make_leader(self, name):
        self.run_until(lambda: self.leader() and name in self.leader().replica.raft.voters)
        leader = self.leader()
        leader.step(leader.replica.raft.leading.hand_over, name)
        self.run_until(lambda: self.is_led_by(name))
        self.world.run(200)

    def write(self, via, count=1):
        for _ in range(count):
            operation = self.clients.write(via)
            self.run_until(lambda: operation.is_done)  # noqa: B023
        return operation

    def propose_in_vain(self, leader):
        """An entry that stays uncommitted, from a client who then gives up."""
        operation, before = self.clients.write(leader), self.raft(leader).log.last_index
        self.run_until(lambda: self.raft(leader).log.synced > before)
        operation.is_done = True
        self.clients.waiting.remove(operation)

    def wait_for_voters(self, *names):
        self.run_until(lambda: self.referee.era.nodes.voters == names and not self.admins.are_busy)

    def reconnect(self, *groups):
        """Only nodes of the same group hear each other."""
        self.network.heal()
        for group in groups:
            self.isolate(*group)

    def cut_power_and_lose_ledger_since(self, name, batches):
        self[name].stop(power_cut=False)
        database = self[name].drive.database
        database.keep(database.batches[:batches])

    def journal(self, name):
        (file,) = self[name].drive.journal.files.values()
        return file

    def stays_leaderless(self, *names):
        terms = len(self.referee.leaders)
        self.world.run(10_000)
        return len(self.referee.leaders) == terms and not any(self.raft(name).leading for name in names)


@pytest.mark.parametrize("victim", ["n1", "n2"])
def test_power_fails_during_apply(victim):
    rollbacks = 0
    for operation in range(1, 13):
        sim = Stage(3, seed=operation)
        sim[victim].drive.light_fuse(operation)
        sim.write("n3", 3)
        assert sim.reached["crashes inside a job"] == 1
        sim.settle()
        rollbacks += sim.reached["ledger rollbacks"]
    assert rollbacks


@pytest.mark.parametrize("seed", range(5))
def test_one_node_loses_power_as_it_acknowledges(seed):
    sim = Stage(1, seed)
    sim["n1"].job_ms = 30
    receipt = sim.write("n1").proof
    sim["n1"].stop(power_cut=True)
    sim["n1"].start()
    assert sim["n1"].process.store.ledger.leaf(receipt.position) == receipt.leaf
    sim.settle()


def test_two_of_five_pause_a_third_loses_power_and_the_pair_swaps():
    sim = Stage(5)
    sim.isolate("n4", "n5")
    for name in ("n4", "n5"):
        sim[name].process.pause()
    receipt = sim.write("n1", 3).proof
    sim["n3"].stop(power_cut=True)
    for name in ("n1", "n2"):
        sim[name].process.pause()
    sim.reconnect(("n1", "n2"))
    for name in ("n4", "n5"):
        sim[name].process.resume()
    sim["n3"].start()
    assert sim.write("n4").proof.position > receipt.position
    assert sim.is_led_by("n3")
    sim.settle()


def test_a_node_with_a_flipped_bit_in_mid_log_neither_votes_nor_wins():
    sim = Stage(3)
    sim.isolate("n3")
    batches, start = len(sim["n2"].drive.database.batches), sim.journal("n2").size()
    sim.write("n1", 4)
    sim["n1"].stop(power_cut=True)
    sim["n2"].drive.flip_journal(sim.journal("n2").size() - start - 40)
    sim.cut_power_and_lose_ledger_since("n2", batches)
    sim["n2"].start()
    sim.reconnect()
    assert sim.raft("n2").ballot.amnesic
    assert sim.stays_leaderless("n2", "n3")
    sim.settle()
    assert sim.reached["repairs"] == 1


@pytest.mark.parametrize("survivor", ["the ledger", "only the signed checkpoint"])
def test_the_commit_index_survives_but_the_logs_tail_does_not(survivor):
    sim = Stage(3)
    sim.isolate("n3")
    batches, size = len(sim["n2"].drive.database.batches), sim.journal("n2").size()
    sim.write("n1", 3)
    sim.cut_power_and_lose_ledger_since("n2", None if survivor == "the ledger" else batches)
    sim.journal("n2").restore(sim.journal("n2").durable[:size])
    sim["n2"].drive.is_rotten = True
    sim["n2"].start()
    assert sim.raft("n2").ballot.amnesic
    sim.settle()
    assert sim.reached["repairs"] == 1


def test_a_torn_last_record_on_every_node_is_no_damage():
    torn = 0
    for seed in range(10):
        sim = Stage(3, seed)
        for machine in sim.machines.values():
            machine.drive.light_fuse(1, appends_only=True)
        sim.clients.write("n1", payload_bytes=3000)
        sim.world.run(100)
        sim.settle()
        assert sim.reached["crashes inside a job"] == 3
        torn += sim.reached["writes torn"]
    assert torn >= 10


@pytest.mark.parametrize("victim", ["n1", "n2"])
def test_a_restart_while_the_disk_is_still_full(victim):
    sim = Stage(3)
    sim[victim].drive.is_full = True
    sim.write("n3", 2)
    failures = sim.reached["reopenings"]
    sim[victim].stop(power_cut=True)
    sim[victim].start()
    sim.write("n3", 2)
    sim.world.run(2000)
    assert sim.reached["reopenings"] > failures > 0
    sim.settle()


def test_an_isolated_node_heals_as_the_leader_dies():
    """n3 has the lower term and n2 the longer log, so pre-vote must let each learn from the other."""
    sim = Stage(3)
    sim.isolate("n3")
    for name in ("n2", "n1", "n2", "n1"):
        sim.make_leader(name)
    sim.write("n1")
    assert sim.raft("n3").term + 4 == sim.raft("n2").term
    sim["n1"].stop(power_cut=True)
    sim.reconnect()
    sim.write("n3")
    assert sim.is_led_by("n2")
    sim.settle()


def lose_an_election_unheard(sim, name):
    """Leaves the node a term ahead of everyone else."""
    term = sim.raft(name).term
    sim.network.drops = lambda sender, _, message: sender == name and message.term > term
    sim.leader().step(sim.leader().replica.raft.leading.hand_over, name)
    sim.run_until(lambda: sim.raft(name).term > term)
    sim.isolate(name)
    sim.network.drops = None


def test_a_node_with_a_higher_term_and_a_shorter_log_heals_as_the_leader_dies():
    sim = Stage(3)
    lose_an_election_unheard(sim, "n3")
    sim.write("n1")
    assert sim.raft("n3").term > sim.raft("n2").term
    sim["n1"].stop(power_cut=True)
    sim.reconnect()
    sim.write("n3")
    sim.settle()


def test_a_node_returns_to_a_leader_that_joined_while_it_was_down():
    sim = Stage(3)
    sim["n3"].stop(power_cut=True)
    sim.admins.add()
    sim.wait_for_voters("n1", "n2", "n3", "n4")
    sim.make_leader("n4")
    sim["n3"].start()
    assert "n4" not in sim.raft("n3").voters
    sim.run_until(lambda: sim.raft("n3").leader == "n4")
    sim.settle()
    assert sim.is_led_by("n4")


def test_the_leader_of_two_removes_itself_and_the_commit_notice_is_lost():
    sim = Stage(2)
    sim.admins.remove("n1")

    def is_notice(sender, _, message):
        return sender == "n1" and isinstance(message, Append | Heartbeat) and knows_that_it_has_left()

    def knows_that_it_has_left():
        announcement = sim["n2"].process.store.ledger.announcement
        return announcement and sim.raft("n1").log.commit > announcement.height

    sim.network.drops = is_notice
    sim.wait_for_voters("n2")
    sim["n1"].stop(power_cut=False)
    sim["n1"].start()
    assert sim.raft("n2").voters == ("n1", "n2")
    sim.run_until(lambda: sim.is_led_by("n2"))
    sim["n1"].scrap()
    sim.settle()


def test_a_follower_holds_a_conflicting_entry_at_the_catch_up_point():
    sim = Stage(3, keep_entries=0)
    sim.isolate("n1")
    sim.propose_in_vain("n1")
    sim.write("n2", 5)
    assert sim.leader().replica.raft.log.base.index > sim.raft("n1").log.last_index
    sim.settle()
    assert sim.reached["truncations"] == 1


def test_compaction_does_not_outrun_a_slow_follower_under_steady_writes():
    sim = Stage(3, keep_entries=0)
    sim["n3"].stop(power_cut=True)
    sim.write("n1", 60)
    sim["n3"].job_ms = 5 * sim.build.job_ms
    sim["n3"].start()
    assert sim.raft("n1").log.base.index >= sim.raft("n3").log.last_index + 59
    lags = []
    for _ in range(150):
        sim.write("n1")
        lags.append(sim.raft("n1").log.commit - sim.raft("n3").log.applied)
    assert max(lags[50:]) < 30
    sim.settle()


def test_large_entries_on_a_slow_link_do_not_starve_heartbeats():
    sim = Stage(3)
    term, started_ms = sim.raft("n1").term, sim.world.now_ms
    sim.network.weather, sim.clients.patience_ms = Weather(bytes_per_ms=200), 60_000
    operation = sim.clients.write("n1", payload_bytes=1 << 20)
    sim.run_until(lambda: operation.is_done)
    assert sim.world.now_ms - started_ms > 5000
    assert [sim.raft(name).term for name in sim.machines] == [term] * 3
    assert sim.journal("n2").size() < 2 << 20, "the entry is not sent again while it is on its way"
    sim.settle()


def test_a_node_that_is_down_has_its_keys_rotated_and_signs_with_the_new_ones():
    sim = Stage(3)
    sim["n3"].stop(power_cut=True)
    sim.admins.rotate("n3")
    sim.wait_for_voters("n1", "n2", "n3")
    sim["n3"].start()
    sim["n2"].stop(power_cut=True)
    proved = sim.referee.trust.check_proof(cast.CHAIN, sim.write("n1").proof)
    assert sorted(proved.cosigned.times_s) == ["n1", "n3"]
    assert sim.referee.era.charter.node("n3") == cast.node_entry("n3", generation=1)
    sim.settle()


def test_a_leader_whose_clock_runs_far_ahead_is_replaced():
    sim = Stage(3)
    sim["n1"].set_skew(3_600_000)
    sim.write("n1")
    assert sim.reached["blocks refused"] and sim.is_led_by("n2", "n3")
    assert max(block.time_ms for block in sim.referee.blocks.values()) <= sim["n2"].clock_ms()
    sim.settle()


def test_a_leader_whose_disk_hangs_hands_over():
    """Its heartbeats need no disk, so no follower would ever stand against it."""
    sim = Stage(3)
    sim["n1"].job_ms = 1e12
    sim.write("n2")
    assert sim.reached["stalled stores"] and sim.is_led_by("n2", "n3")
    sim["n1"].stop(power_cut=True)
    sim.settle()


def test_the_organisations_recover_from_the_loss_of_a_quorum():
    sim = Stage(3)
    old_receipt = sim.write("n1", 3).proof
    sim.world.run(100)
    for name in ("n2", "n3"):
        sim[name].scrap()
    sim.propose_in_vain("n1")
    assert sim.stays_leaderless("n1")

    last = sim["n1"].process.replica.cosigning.receipted
    joining = [sim.add_machine().name for _ in range(2)]
    points = dict.fromkeys(CHAINS, RecoveryPoint(last.note.decode(), node_set=1, epoch=1))
    record = amend(sim.genesis, map(cast.node_entry, joining), ["n2", "n3"], recovery=points)
    sim.referee.begin_epoch(last.height, 1 << EPOCH_SHIFT)
    for process in sim.processes():
        machine, drive = process.machine, Drive(sim.world)
        machine.stop(power_cut=False)
        held = begin_epoch(process.store, drive.disk(1 << 20), sim.genesis, Recovery((cast.signed_by_all(record),)))
        assert held == (machine.name == "n1")
        machine.drive = drive
        drive.lose_power()
    sim.settle()

    trust = sim.referee.trust
    assert sim.referee.era.nodes.voters == ("n1", *joining)
    assert trust.check_proof(cast.CHAIN, sim.write("n5").proof).cosigned.checkpoint.origin.endswith("/1")
    assert trust.check_proof(cast.CHAIN, old_receipt).cosigned.checkpoint.origin.endswith("/0")


def test_a_second_restart_after_damage_does_not_execute_an_entry_that_was_replaced():
    """The lost frame had replaced n1's last entry, and n1 had signed a block of that height."""
    sim = Stage(3)
    sim.isolate("n1")
    sim.propose_in_vain("n1")
    batches, start = len(sim["n1"].drive.database.batches), sim.journal("n1").size()
    height = sim.raft("n1").log.last_index
    sim.run_until(lambda: sim.is_led_by("n2", "n3"))
    sim["n3" if sim.is_led_by("n2") else "n2"].stop(power_cut=True)
    sim.reconnect()
    sim.run_until(lambda: sim["n1"].process.store.pledges.signed.height == height)
    sim["n1"].drive.flip_journal(sim.journal("n1").size() - start - 10)
    sim.cut_power_and_lose_ledger_since("n1", batches)
    for _ in range(2):
        sim["n1"].stop(power_cut=False)
        sim["n1"].start()
        assert (sim.raft("n1").log.applied, sim.raft("n1").log.last_index) == (height - 1, height)
    sim.settle()


def test_a_node_that_becomes_an_archive_with_its_term_ahead_still_catches_up():
    sim = Stage(3)
    lose_an_election_unheard(sim, "n3")
    sim.admins.set_voting("n3", False)
    sim.wait_for_voters("n1", "n2")
    sim.world.run(200)
    assert sim.raft("n3").term > sim.raft("n1").term
    sim.settle()


def test_an_archive_cannot_keep_the_chain_electing():
    sim = Stage(3)
    sim.admins.set_voting("n3", False)
    sim.wait_for_voters("n1", "n2")
    sim.world.run(200)
    elections = sim.reached["elections"]
    for lead in (1 << EPOCH_SHIFT, *10 * [1]):
        leader = sim.leader()
        leader.step(leader.replica.receive, "n3", HeartbeatReply(leader.replica.raft.term + lead, 1, 0))
        sim.write("n1")
    assert sim.reached["elections"] - elections <= 2, "each voter may heed it once"
