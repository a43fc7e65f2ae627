"""When an entry is committed, how a follower catches up, and when a read may be served."""

from tests.consensus.group import Group
from wayseal_consensus.messages import Append, Appended, HeartbeatReply


def appends_to(name, group):
    return [each for _, to, each in group.delivered if to == name and isinstance(each, Append) and each.entries]


def test_an_entry_commits_when_a_majority_has_synced_it_even_if_the_leader_has_not():
    a, b, c = group = Group("abc")
    group.elect(a)
    a.is_syncing = b.is_syncing = c.is_syncing = False
    group.propose(a, "x")
    assert b.raft.log.last_index == 2

    for node, commit in ((b, 1), (c, 2)):
        node.is_syncing = True
        group.run()
        assert a.raft.log.commit == commit


def test_a_lone_node_commits_only_what_it_has_synced():
    (a,) = group = Group("a")
    group.elect(a)
    a.is_syncing = False
    group.propose(a, "x")
    assert a.raft.log.commit == 1

    a.is_syncing = True
    group.run()
    assert a.values == ["x"]


def test_an_earlier_terms_entry_is_not_committed_by_count():
    """Figure 8 of the Raft paper, with three nodes: a majority holds x, and it is still overwritten."""
    a, b, c = group = Group("abc", message_weight=1)
    group.elect(a)
    group.connect()
    group.propose(a, "x")

    group.connect("bc", unless=lambda message: isinstance(message, Append))
    group.elect(c)

    a.restart()
    group.connect("ab", unless=lambda message: any(entry.term == 3 for entry in getattr(message, "entries", ())))
    group.elect(a)
    group.beat(a)
    assert (a.disk[1].data, b.disk[1].data, a.raft.leading.followers["b"].match) == ("x", "x", 2)
    assert a.raft.log.commit < 2

    c.restart()
    group.connect("bc")
    group.elect(c)
    group.connect("abc")
    group.beat(c)
    group.beat(c)
    assert [entry.term for entry in a.applied] == [1, 2, 4]


def test_a_deposed_leaders_entries_give_way():
    a, b, _ = group = Group("abc")
    group.elect(a)
    group.connect("bc")
    group.propose(a, "lost", "lost too")
    group.elect(b)
    group.propose(b, "kept")

    group.connect("abc")
    group.beat(b)
    group.beat(b)
    assert a.values == ["kept"]
    assert a.disk == b.disk


def test_an_append_that_arrives_again_late_removes_nothing():
    a, b, _ = group = Group("abc")
    group.elect(a)
    group.connect("ab", unless=lambda message: isinstance(message, Appended))
    group.propose(a, "x")
    late = appends_to("b", group)[-1]
    group.propose(a, "y")
    b.raft.receive("a", late)
    group.run()
    assert [entry.data for entry in b.disk] == [None, "x", "y"]


def test_a_follower_far_behind_is_fed_from_the_ledger():
    a, _, c = group = Group("abc", keep_entries=2)
    group.elect(a)
    group.connect("ab")
    group.propose(a, *"stuvwxyz")
    assert a.raft.log.base.index > c.raft.log.last_index

    group.connect("abc")
    group.beat(a)
    assert c.values == list("stuvwxyz")


def test_a_follower_that_does_not_answer_is_sent_only_a_window():
    a, _, c = group = Group("abc", in_flight_messages=3)
    group.elect(a)
    c.is_syncing = False
    group.delivered.clear()
    for value in "stuvwxyz":
        group.propose(a, value)
    assert len(appends_to("c", group)) == 3

    c.is_syncing = True
    group.beat(a)
    assert c.values == list("stuvwxyz")


def test_a_learner_gets_the_log_but_counts_only_once_it_is_promoted():
    a, _, _, d = group = Group("abc", learners="d")
    group.elect(a)
    group.connect("ad")
    group.propose(a, "x")
    group.time_out(d)
    assert (d.disk[-1].data, d.raft.role, a.values) == ("x", "learner", [])

    group.set_members("abcd")
    assert a.values == []
    group.connect("abd")
    group.beat(a)
    assert a.values == ["x"]


def test_a_leader_that_is_removed_takes_no_more_proposals_and_hands_over():
    a, b, c = group = Group("abc")
    group.elect(a)
    group.set_members("bc")
    assert not a.raft.accepts_proposals
    group.tick(a)
    assert {b.raft.role, c.raft.role} == {"leader", "follower"}


def test_a_followers_read_covers_what_the_leader_has_committed():
    a, _, c = group = Group("abc")
    group.elect(a)
    group.connect("ab")
    group.propose(a, "x")
    group.connect("abc")
    c.raft.read(7)
    group.run()
    assert (c.reads, c.raft.log.last_index) == ([(7, 2)], 1)


def test_a_deposed_leader_serves_no_read():
    a, b, _ = group = Group("abc")
    group.elect(a)
    group.connect("bc")
    group.elect(b)
    group.propose(b, "x")

    a.raft.read(1)
    group.run()
    assert a.raft.leading and not a.reads
    group.connect("abc")
    group.beat(a)
    assert not a.raft.leading and not a.reads


def test_an_answer_to_an_earlier_heartbeat_confirms_no_read():
    a, *_ = group = Group("abc")
    group.elect(a)
    earlier = next(each for sender, _, each in group.delivered if sender == "b" and isinstance(each, HeartbeatReply))
    group.connect()
    a.raft.read(1)
    group.run()
    a.raft.receive("b", earlier)
    group.run()
    assert not a.reads


def test_a_new_leader_serves_no_read_before_it_has_committed_in_its_own_term():
    a, b, _ = group = Group("abc")
    group.elect(a)
    group.propose(a, "x")
    assert b.raft.log.commit < a.raft.log.commit

    group.connect("bc", unless=lambda message: isinstance(message, Appended))
    group.elect(b)
    b.raft.read(1)
    group.run()
    assert not b.reads

    group.connect("bc")
    group.beat(b)
    assert b.reads == [(1, 3)]
