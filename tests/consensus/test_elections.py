"""Who may lead, and who may not disturb a leader."""

from tests.consensus.group import Group
from wayseal_consensus.messages import Appended, Invite, Mark, VoteReply, VoteRequest


def test_the_first_to_time_out_leads_and_opens_its_term_with_a_blank_entry():
    a, b, c = group = Group("abc")
    group.time_out(a)
    assert [node.raft.role for node in group] == ["leader", "follower", "follower"]
    assert (b.raft.leader, c.ballot.vote) == ("a", "a")
    assert [(entry.term, entry.data) for entry in a.applied] == [(1, None)]


def test_half_is_not_a_majority():
    a, *_ = group = Group("abcd")
    group.connect("ab", "cd")
    group.time_out(a)
    assert not a.raft.leading


def test_a_vote_leaves_only_when_it_is_on_disk():
    a, b, _ = group = Group("abc")
    group.connect("ab")
    b.is_syncing = False
    group.tick(a, times=group.settings.haste_ticks)
    assert (a.raft.role, b.raft.ballot.vote, b.ballot.vote) == ("candidate", "a", None)

    b.is_syncing = True
    group.run()
    assert (a.raft.role, b.ballot.vote) == ("leader", "a")


def test_a_restarted_node_does_not_vote_again_in_the_same_term():
    a, b, _ = group = Group("abc")
    group.connect("ab")
    group.elect(a)
    b.restart()
    group.connect("bc")
    b.raft.receive("c", VoteRequest(1, Mark(1, 9), trial=False, invited=False))
    group.run()
    assert group.delivered[-1] == ("b", "c", VoteReply(1, False, False, Mark(0, 0)))


def test_a_node_that_lacks_a_committed_entry_cannot_win():
    a, b, c = group = Group("abc")
    group.connect("ab")
    group.elect(a)
    group.propose(a, "x")

    group.connect("bc")
    b.raft.suspect("a")
    group.time_out(c)
    assert not c.raft.leading

    group.elect(b)
    group.beat(b)
    assert c.values == ["x"]


def test_an_isolated_node_does_not_raise_its_term_or_unseat_the_leader():
    a, _, c = group = Group("abc")
    group.elect(a)
    group.connect("ab")
    group.tick(*group, times=200)
    assert c.raft.term == 1

    group.connect("abc")
    group.tick(*group, times=50)
    assert (a.raft.role, a.raft.term, c.raft.leader) == ("leader", 1, "a")


def test_a_node_that_only_the_leader_cannot_reach_gets_no_votes():
    a, _, c = group = Group("abc")
    group.elect(a)
    group.connect("ab", "bc")
    group.tick(*group, times=200)
    assert any(sender == "c" and isinstance(message, VoteRequest) for sender, _, message in group.delivered)
    assert (a.raft.role, c.raft.term) == ("leader", 1)


def test_a_leader_that_hears_no_majority_steps_down():
    a, *_ = group = Group("abc")
    group.elect(a)
    group.connect("bc")
    group.tick(a, times=group.settings.election_ticks)
    assert a.raft.leading
    group.tick(a)
    assert not a.raft.leading


def test_a_leader_hands_over_only_once_its_successor_has_the_whole_log():
    a, _, c = group = Group("abc")
    group.elect(a)
    group.connect("ab")
    group.propose(a, "x")
    a.raft.leading.hand_over("c")
    group.run()
    assert a.raft.leading and not a.raft.accepts_proposals

    group.connect("abc")
    group.beat(a)
    assert (c.raft.role, a.raft.leader, c.values) == ("leader", "c", ["x"])


def test_only_the_leader_can_invite_a_node_to_take_over():
    a, b, _ = group = Group("abc")
    group.elect(a)
    b.raft.receive("c", Invite(b.raft.term))
    group.run()
    assert a.raft.leading and b.raft.term == 1


def test_a_hand_over_that_gets_nowhere_is_given_up():
    a, *_ = group = Group("abc")
    group.elect(a)
    group.connect("ab")
    a.raft.leading.hand_over("c")
    group.tick(a, times=group.settings.election_ticks + 1)
    assert a.raft.accepts_proposals


def test_a_node_that_has_lost_entries_neither_votes_nor_stands_until_it_has_them_again():
    a, b, c = group = Group("abc")
    group.connect("ab")
    group.elect(a)
    group.propose(a, "x")
    b.restart(lose=2)

    group.connect("bc")
    group.time_out(b)
    group.time_out(c)
    assert not b.raft.leading and not c.raft.leading

    group.connect("ab", unless=lambda message: isinstance(message, Appended) or getattr(message, "entries", None))
    group.beat(a)
    assert b.ballot.amnesic, "hearing the leader is not enough"

    group.connect("ab")
    group.beat(a)
    group.beat(a)
    assert not b.ballot.amnesic
    group.connect("bc")
    group.elect(b)
    assert b.values == ["x"]
