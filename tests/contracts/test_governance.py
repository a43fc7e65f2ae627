import pytest
from msgspec.structs import replace

from tests.chains import ROLES, node_entry, signer
from wayseal_protocol.amendment import amend
from wayseal_protocol.charter import Organisation
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.trust import Trust


def draft(chains, **changes):
    return amend(chains.ledgers["key"].current_era.nodes.charter, **changes)


def vote(chains, proposal, *organisations):
    admins = [f"admin@{organisation}" for organisation in organisations]
    return [
        chains.call(each, "key", "governance.propose", proposal.text, proposal.sign(signer(each))) for each in admins
    ]


def enact(chains, **changes):
    assert vote(chains, draft(chains, **changes), *ROLES[:3]) == [False, False, True]


def voters(chains):
    return [len(ledger.current_era.nodes.voters) for ledger in chains.ledgers.values()]


def trust_of(chains):
    trust = Trust(chains.genesis)
    trust.learn({chain: ledger.transitions() for chain, ledger in chains.ledgers.items()})
    return trust


def test_a_new_node_is_a_learner_on_each_chain_until_it_says_that_it_is_ready(chains):
    enact(chains, add=[node_entry("node-5", 4), node_entry("archive", 5, voting=False)])
    assert voters(chains) == [4, 4]
    chains.call("node@node-5", "notary", "governance.ready")
    assert voters(chains) == [4, 5]
    with pytest.raises(Refused, match="not waiting for a vote"):
        chains.call("node@archive", "key", "governance.ready")
    chains.call("node@node-5", "key", "governance.ready")
    chains.open_order()
    assert [len(eras[-1].nodes.voters) for eras in trust_of(chains).eras.values()] == [5, 5]


def test_one_organisation_cannot_vote_twice_or_with_anothers_signature(chains):
    proposal = draft(chains, limits={"cosigners": 4})
    assert vote(chains, proposal, "platform", "platform", "insurer", "insurer") == [False] * 4
    with pytest.raises(Refused, match="not the admin's"):
        chains.call(
            "admin@regulator", "key", "governance.approve", 1, proposal.id, proposal.sign(signer("admin@insurer"))
        )
    with pytest.raises(Refused, match="takes admin"):
        chains.call("regulator", "key", "governance.approve", 1, proposal.id, proposal.sign(signer("admin@regulator")))


def test_a_proposal_lapses_when_another_passes(chains):
    stale = draft(chains, limits={"cosigners": 4})
    enact(chains, limits={"requests_per_s": 50})
    with pytest.raises(Refused, match="propose it again"):
        vote(chains, stale, "platform")


def test_voters_leave_one_at_a_time_and_neither_names_nor_keys_come_back(chains):
    with pytest.raises(Refused, match="one node at most"):
        enact(chains, remove_nodes=["node-3", "node-4"])
    enact(chains, remove_nodes=["node-4"])
    with pytest.raises(Refused, match="never used again"):
        enact(chains, add=[replace(node_entry("other", 3), name="node-4")])
    with pytest.raises(Refused, match="used before"):
        enact(chains, add=[replace(node_entry("node-4", 3), name="node-9")])


def test_a_removed_organisations_admin_and_members_are_shut_out(chains):
    order = chains.open_order()
    enact(chains, remove_nodes=["node-4"], remove_organisations=["insurer"])
    for chain in chains.ledgers:
        for who in ("admin@insurer", "insurer"):
            with pytest.raises(Refused, match=r"revoked|left the network"):
                chains.view(who, chain, "members.me")
    with pytest.raises(Refused, match="left the network"):
        chains.call("insurer", "key", "access.request", order, "claim", None)


def test_a_lost_admin_key_is_replaced_by_the_others(chains):
    enact(chains, add=[Organisation("insurer", "insurer", signer("new key").public_key)])
    assert chains.view("new key", "key", "members.me")[0] == "admin@insurer"
    with pytest.raises(Refused, match="revoked"):
        chains.view("admin@insurer", "key", "members.me")


def test_old_receipts_stay_valid_and_a_retired_set_cannot_sign_new_history(chains):
    old, first_era = chains.proof("key", 1), chains.ledgers["key"].current_era
    enact(chains, add=[replace(node_entry("new keys", 1), name="node-2")])
    (recorded,) = chains.block("key", [chains.sign("platform", "key", "members.revoke", "vehicle-1")]).transactions
    trust = trust_of(chains)
    assert trust.check_proof("key", old).proof == old
    chains.ledgers["key"].current_era = first_era
    by_the_retired = chains.proof("key", recorded.position)
    assert Trust(chains.genesis).check_proof("key", by_the_retired)
    with pytest.raises(Unproved, match="2 of the 3 cosignatures"):
        trust.check_proof("key", by_the_retired)


def test_nodes_alone_cannot_change_the_charter(chains, monkeypatch):
    """Every node lies, and records a charter that one organisation signed."""
    proposal = draft(chains, remove_nodes=["node-4"])
    with monkeypatch.context() as patch:
        patch.setattr(type(proposal.charter), "majority", lambda _: 1)
        assert vote(chains, proposal, "platform") == [True]
    with pytest.raises(Unproved, match="majority of organisations has not signed"):
        trust_of(chains)
